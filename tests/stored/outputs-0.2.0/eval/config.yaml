checkpoint: base
episodes: 2
env: null
protocol:
  name: standard
  sticky: 0.25
  skip: 4
  min_noops: 0
  max_noops: 0
  max_frames: 40
  height: 44
  width: 44
  color: false
  pooled_frames: 2
  stack: 1
  fill_stack: false
  cropped_rows:
  - 0
  - 0
  one_level: false
skip: null
video: true
seed: 0
out: null
num_envs: 128
backend: stock
device: auto
threads: null
