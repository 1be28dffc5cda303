name: nature
channels: [32, 64, 64]
trunk_width: 512
core_width: 0
test_logit_scale: 1.0
