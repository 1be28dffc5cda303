# Pathak, Agrawal, Efros and Darrell 2017, "Curiosity-driven Exploration by Self-supervised Prediction",
# arXiv:1705.05363. The curiosity module's own settings are in bonus/icm.yaml, because any paper can use that bonus.
defaults: {protocol: icm, policy: icm, learner: a2c, bonus: icm}

paper:
  name: icm
  frames: 36_000_000 # the paper's 9M steps of Doom
  num_envs: 20
  fewest_envs: 20
streams:
  extrinsic: {discount: 0.99, weight: 1.0}

variants:
  # A2C replaces the paper's A3C. As there, each environment's rollout makes its own update. The official gradient clip
  # of 40 and Adam epsilon apply to a loss that is 20 times this one.
  - when: {learner: a2c}
    learner:
      rollout_steps: 20
      minibatches: ${num_envs}
      value_weight: 0.25
      optimizer: {name: adam, learning_rate: 1.0e-4, epsilon: 5.0e-10, square_decay: 0.999, max_gradient_norm: 2.0}

  # This project's settings: the paper did not use PPO.
  - when: {learner: ppo}
    learner:
      entropy_weight: 0.01
      normalize_advantages: rollout
      optimizer: {learning_rate: 2.5e-4, max_gradient_norm: 0.5}

  - when: {env: mario}
    defaults: {protocol: icm_mario}
    paper: {frames: 18_000_000}
    streams:
      extrinsic: {game: 0.0}
  - when: {env: mario, learner: [a2c, ppo]}
    learner: {entropy_weight: 0.0005}

  - when: {env: doom}
    defaults: {protocol: icm_doom}
  - when: {env: doom_very_sparse}
    paper: {frames: 40_000_000}
  - when: {env: doom_sparse_noisy}
    paper: {frames: 80_000_000}
