# This project's protocol for the games that ICM's paper did not use: the standard one with that paper's image size.
name: icm
sticky: 0.25
skip: 4
min_noops: 0
max_noops: 0
max_frames: 108_000
height: 42
width: 42
color: false
pooled_frames: 2
stack: 4
fill_stack: false
cropped_rows: [0, 0]
one_level: false
