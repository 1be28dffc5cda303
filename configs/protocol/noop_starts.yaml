# Up to 30 no-op starts and no sticky actions (Mnih et al. 2015), with episodes that end at game over.
name: noop_starts
sticky: 0.0
skip: 4
min_noops: 1
max_noops: 30
max_frames: 108_000
height: 84
width: 84
color: false
pooled_frames: 2
stack: 4
fill_stack: false
cropped_rows: [0, 0]
one_level: false
