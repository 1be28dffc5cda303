budget:
  name: paper
  frames: ${paper.frames}
  minutes: null
num_envs: ${paper.num_envs}
