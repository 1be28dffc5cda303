# The learner without a bonus, under the standard protocol, with the usual Atari budget.
paper:
  name: none
  frames: 200_000_000
  num_envs: 128
  fewest_envs: 32
