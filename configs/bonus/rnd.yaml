bonus:
  name: rnd
  update_statistics: true # false freezes the pixel statistics after warm-up
  discount: ${streams.intrinsic.discount} # of the return whose standard deviation normalizes the intrinsic reward
  keep_probability: null # the paper's rule: 32 / num_envs, at most 1
  channels: [32, 64, 64]
  features: 512
  hidden_width: null # of the predictor; the paper's rule: equal to features
  optimizer: {name: adam, learning_rate: 1.0e-4, epsilon: 1.0e-8, square_decay: 0.999, max_gradient_norm: null}
warmup_steps: 6400
streams:
  intrinsic: {game: 0.0, bonus: 1.0, clip: null, divide_by: null, discount: 0.99, episodic: false, weight: 1.0}
