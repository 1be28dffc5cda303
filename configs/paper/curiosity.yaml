# Burda, Edwards, Pathak, Storkey, Darrell and Efros 2018, "Large-Scale Study of Curiosity-Driven Learning",
# arXiv:1808.04355: no extrinsic reward, and no end-of-episode signal.
defaults: {protocol: curiosity, policy: curiosity, bonus: random_features}

paper:
  name: curiosity
  frames: 400_000_000
  num_envs: 128
  fewest_envs: 32
warmup_steps: 10_000
warmup_games: 1
streams:
  extrinsic: {game: 0.0, discount: 0.99, episodic: false, weight: 1.0}

variants:
  - when: {learner: ppo}
    learner: {epochs: 3, minibatches: 8, shuffle: games, normalize_advantages: rollout}

  - when: {env: mario}
    defaults: {protocol: curiosity_mario}

  # `make curiosity` trains four feature spaces, two of which predict whole images.
  - when: {budget: smoke}
    budget: {frames: 4096}
