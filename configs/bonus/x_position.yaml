# An oracle that reads RAM. The reward coefficient is this project's: running gives Mario about 1 per 12 frames.
bonus:
  name: x_position
  longest_move: 64 # pixels per step; a larger displacement is a pipe or a respawn, and has no reward
streams:
  extrinsic: {bonus: 0.03, clip: null}
