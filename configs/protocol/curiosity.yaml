# Burda et al. 2018 on Atari, as in the official code: no-op starts, and no sticky actions.
name: curiosity
sticky: 0.0
skip: 4
min_noops: 1
max_noops: 30
max_frames: 18_004
height: 84
width: 84
color: false
pooled_frames: 2
stack: 4
fill_stack: true
cropped_rows: [0, 0]
one_level: false
