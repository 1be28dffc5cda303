# The reward coefficient is this project's.
bonus:
  name: lifelong_visits
  state: picture # picture: count images; place: count player positions, read from RAM
  exponent: 0.5
streams:
  extrinsic: {bonus: 0.05, clip: null}
