# NovelD. alpha is the official code's; the networks and the reward stream are this project's.
bonus:
  name: noveld
  alpha: 0.5
  keep_probability: 0.25 # the fraction of each minibatch that the networks train on
  channels: [32, 64, 64]
  features: 512
  optimizer: {name: adam, learning_rate: 1.0e-4, epsilon: 1.0e-8, square_decay: 0.999, max_gradient_norm: null}
warmup_steps: 6400
streams:
  # The episodic state resets with each episode, so a non-episodic return would reward dying.
  intrinsic: {game: 0.0, bonus: 1.0, clip: null, divide_by: return_spread, discount: 0.99, episodic: true, weight: 1.0}
