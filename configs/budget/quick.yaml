# The paper's method for five minutes, with the smallest number of environments that the paper used.
budget:
  name: quick
  frames: null
  minutes: 5.0
num_envs: ${paper.fewest_envs}
