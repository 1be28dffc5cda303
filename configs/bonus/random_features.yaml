bonus:
  name: random_features
  channels: [32, 64, 64]
  features: 512
  optimizer: {name: adam, learning_rate: 1.0e-4, epsilon: 1.0e-8, square_decay: 0.999, max_gradient_norm: null}
warmup_steps: 10_000
warmup_games: 1
streams:
  extrinsic: {bonus: 1.0, divide_by: return_spread}
