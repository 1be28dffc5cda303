# Ostrovski, Bellemare, van den Oord and Munos 2017, "Count-Based Exploration with Neural Density Models",
# arXiv:1703.01310. The paper's learner is learner=dqn.
defaults: {policy: nature, bonus: pixelcnn}

paper:
  name: pixelcnn
  frames: 150_000_000
  num_envs: 32
  fewest_envs: 16
streams:
  extrinsic: {discount: 0.99, weight: 1.0}

variants:
  - when: {learner: dqn}
    paper: {num_envs: 1, fewest_envs: 1}
    learner: {rollout_steps: 4}

  # This project's settings: the paper did not use PPO.
  - when: {learner: ppo}
    learner:
      entropy_weight: 0.01
      shuffle: true
      normalize_advantages: true
      optimizer: {learning_rate: 2.5e-4, epsilon: 1.0e-5, max_gradient_norm: 0.5}
