bonus:
  name: icm
  eta: 0.01
  beta: 0.2 # the weight of the forward loss; the inverse loss has 1 - beta
  channels: [32, 32, 32, 32]
  width: 256
  keep_probability: null # the fraction of each minibatch that the models train on; null is all of it
  # The official code clips the gradient norm at 40, after multiplying this loss by 200.
  optimizer:
    name: adam
    learning_rate: ${learner.optimizer.learning_rate}
    epsilon: 5.0e-11 # the official 1e-8, divided by the same factor
    square_decay: 0.999
    max_gradient_norm: 0.2
streams:
  extrinsic: {bonus: 1.0, clip: 1.0}

variants:
  - when: {env: mario, bonus: icm} # not for the bonuses that extend this file
    bonus: {eta: 0.2}
