name: student
channels: [16, 32, 32]
trunk_width: 256
core_width: 64
test_logit_scale: 2.0
cropped_rows: [0, 0] # of an observation, ignored at the top and the bottom
