# The reward coefficient is this project's.
bonus:
  name: episodic_visits
  state: picture # picture: count images; place: count player positions, read from RAM
streams:
  extrinsic: {bonus: 0.05, clip: null}
