# No randomness: the same actions always give the same episode.
name: deterministic
sticky: 0.0
skip: 4
min_noops: 0
max_noops: 0
max_frames: 400_000
height: 84
width: 84
color: false
pooled_frames: 2
stack: 4
fill_stack: false
cropped_rows: [0, 0]
one_level: false
