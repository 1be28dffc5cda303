# RIDE. The loss weights and the learning rate are the official code's; the rest is this project's.
bonus:
  name: ride
  forward_weight: 10.0
  inverse_weight: 0.1
  keep_probability: 0.25 # the fraction of each minibatch that the networks train on
  channels: [32, 64, 64]
  features: 128
  optimizer: {name: adam, learning_rate: 1.0e-4, epsilon: 1.0e-8, square_decay: 0.999, max_gradient_norm: null}
streams:
  # The episodic state resets with each episode, so a non-episodic return would reward dying.
  intrinsic: {game: 0.0, bonus: 1.0, clip: null, divide_by: return_spread, discount: 0.99, episodic: true, weight: 1.0}
