# Pathak et al. 2017. A frame is a tic.
name: icm_doom
sticky: 0.0
skip: 4
min_noops: 0
max_noops: 0
max_frames: 2100
height: 42
width: 42
color: false
pooled_frames: 2
stack: 4
fill_stack: false
cropped_rows: [0, 0]
one_level: false
