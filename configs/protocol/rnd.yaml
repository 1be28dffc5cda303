# Burda et al. 2018, as in the official code.
name: rnd
sticky: 0.25
skip: 4
min_noops: 0
max_noops: 0
max_frames: 18_000
height: 84
width: 84
color: false
pooled_frames: 2
stack: 4
fill_stack: false
cropped_rows: [0, 0]
one_level: false
