# Burda et al. 2018 on Mario. The crop is rows 18 to 101 of the code's 110. The game's timer is the only time limit.
name: curiosity_mario
sticky: 0.0
skip: 4
min_noops: 0
max_noops: 0
max_frames: 1_000_000
height: 84
width: 84
color: false
pooled_frames: 1
stack: 4
fill_stack: true
cropped_rows: [37, 16]
one_level: false
