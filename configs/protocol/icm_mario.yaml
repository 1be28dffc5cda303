# Pathak et al. 2017. A step is 6 calls of an environment that itself emulates 2 frames.
name: icm_mario
sticky: 0.0
skip: 12
min_noops: 0
max_noops: 0
max_frames: 120_000
height: 42
width: 42
color: false
pooled_frames: 1
stack: 4
fill_stack: false
cropped_rows: [24, 12]
one_level: true
