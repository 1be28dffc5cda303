# The paper's reward coefficient is 0.01 * 256 / bits.
bonus:
  name: simhash
  bits: 256
streams:
  extrinsic: {bonus: 0.01, clip: null}
