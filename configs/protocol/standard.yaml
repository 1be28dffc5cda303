# Sticky actions and episodes that end at game over (Machado et al. 2018), truncated at 30 minutes.
name: standard
sticky: 0.25
skip: 4
min_noops: 0
max_noops: 0
max_frames: 108_000
height: 84
width: 84
color: false
pooled_frames: 2
stack: 4
fill_stack: false
cropped_rows: [0, 0]
one_level: false
