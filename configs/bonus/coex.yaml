# The paper's count key and losses. All numeric values are this project's.
bonus:
  name: coex
  key: [x, y, scene, score]
  convolutions: [[8, 4, 2], [16, 3, 2], [16, 3, 2]] # channels, kernel, stride: 9 x 9 cells at 84 x 84
  action_widths: [64, 64]
  attention_widths: [64, 64]
  cell_weight: 1.0
  entropy_weight: 0.001
  scene_dimensions: 128
  scene_threshold: 0.09 # approximately the RMS difference of two images with pixel values in [0, 1]
  background: per_scene # the mean image that is subtracted from the model's input: per_scene or shared
  keep_probability: 1.0 # the fraction of each minibatch that the model trains on
  optimizer: {name: adam, learning_rate: 1.0e-3, epsilon: 1.0e-8, square_decay: 0.999, max_gradient_norm: null}
streams:
  extrinsic: {bonus: 1.0, clip: null}

variants:
  # Mario's score is the scroll distance in pixels, which would leak his position into the count key.
  - when: {env: mario}
    bonus: {key: [x, y, scene]}
