# Ecoffet et al. 2021, as in the official code: sticky actions and no-ops together, in colour.
name: robustify
sticky: 0.25
skip: 4
min_noops: 0
max_noops: 30
max_frames: 400_000
height: 80
width: 105
color: true
pooled_frames: 2
stack: 4
fill_stack: false
cropped_rows: [0, 0]
one_level: false
