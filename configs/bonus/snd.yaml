# SND-V, with the settings and the reward stream of its authors' logged runs.
bonus:
  name: snd
  pair_fraction: 0.125 # 64 pairs for a minibatch of 512
  keep_probability: 0.25 # the fraction of each minibatch that the networks train on
  channels: [32, 64, 64]
  features: 512
  optimizer: {name: adam, learning_rate: 1.0e-4, epsilon: 1.0e-8, square_decay: 0.999, max_gradient_norm: null}
warmup_steps: 6400
streams:
  intrinsic: {game: 0.0, bonus: 0.5, clip: 1.0, divide_by: null, discount: 0.99, episodic: true, weight: 1.0}
