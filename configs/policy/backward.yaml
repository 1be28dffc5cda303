name: backward
channels: [64, 128, 128]
trunk_width: 800
core_width: 800
test_logit_scale: 2.0
