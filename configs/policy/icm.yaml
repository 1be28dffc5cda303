name: icm
channels: [32, 32, 32, 32]
trunk_width: 0
core_width: 256
test_logit_scale: 1.0
