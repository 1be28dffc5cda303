name: gru
channels: [32, 64, 64]
trunk_width: 256
core_width: 256
test_logit_scale: 1.0
