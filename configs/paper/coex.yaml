# Choi et al. 2019, "Contingency-Aware Exploration in Reinforcement Learning", arXiv:1811.01483.
# The environment and frame counts are the paper's. Its appendix could not be checked, so the learning rates and reward
# coefficients are this project's.
defaults: {policy: nature, bonus: coex}

paper:
  name: coex
  frames: 2_000_000_000
  num_envs: 128
  fewest_envs: 16
streams:
  extrinsic: {discount: 0.99, weight: 1.0}

variants:
  - when: {learner: ppo}
    learner:
      entropy_weight: 0.01
      shuffle: true
      normalize_advantages: true
      optimizer: {learning_rate: 1.0e-4, epsilon: 1.0e-5, max_gradient_norm: 0.5}
    streams:
      extrinsic: {game: 2.0}

  - when: {learner: a2c}
    paper: {frames: 400_000_000, num_envs: 16}

  # The notes on the paper mention sticky actions only for PPO. The no-op starts are recalled, and are unverified.
  - when: {learner: a2c, env: [freeway, frostbite, hero, montezuma, private_eye, qbert, seaquest, venture]}
    defaults: {protocol: noop_starts}

  # A2C does not normalize advantages, so with coefficients of 1 the intrinsic reward stays below the entropy term.
  # The coefficients for these games are recalled from the paper's appendix, and are unverified.
  - when: {learner: a2c, bonus: [coex, coex_oracle], env: [freeway, frostbite, montezuma, private_eye, venture]}
    streams:
      extrinsic: {game: 10.0, bonus: 10.0}
