bonus:
  name: pixelcnn
  batch: 1 # images that are scored from the same weights; 1 is the paper's method
  gain_scale: 0.1 # the paper's c
  side: 42
  planes: 16
  blocks: 2
  head_width: 64
  learning_rate: 1.0e-3
  square_decay: 0.95
  momentum: 0.9
  epsilon: 1.0e-4
streams:
  extrinsic: {bonus: 1.0, clip: 1.0}
