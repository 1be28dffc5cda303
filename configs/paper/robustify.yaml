# The backward algorithm (Salimans and Chen 2018, arXiv:1812.03381) with the settings of Go-Explore's Nature paper.
defaults: {protocol: robustify, policy: backward}

paper:
  name: robustify
  frames: 10_000_000_000
  num_envs: 272
  fewest_envs: 34 # the environments on each of the paper's eight GPUs
streams:
  extrinsic: {discount: 0.999, weight: 1.0}
learner:
  minibatches: 1
  entropy_weight: 1.0e-5
  value_weight: 0.25 # 0.5 on half the squared error
  normalize_advantages: true
  clip_rewards: false
  at_time_limit: ignore
  optimizer: {epsilon: 1.0e-6, l2_weight: 1.0e-7}
backward:
  window_frames: 160
  success_threshold: 0.1
  update_steps: 200 # between updates of each demonstration's start window
  window_start_probability: 0.8 # otherwise an episode starts at any later frame
  lag_frames: 50
  score_deficit: 0
  extra_frames_exponent: 7.0
  hot_frames: 100 # logits are halved until this many frames after the start state
  virtual_demonstration: true # some episodes start from reset
  mean_return: 10.0 # rewards are scaled to give the demonstrations this mean absolute return
  burn_in_steps: 64
  imitation:
    game_share: 0.0588 # the fraction of environments that replay a demonstration: 2 in 34
    weight: 0.1
    value_weight: 0.01
    entropy_weight: 1.0e-5
    from_reset_share: 0.3 # the fraction of the replayed steps that come from replays started at reset

variants:
  - when: {learner: ppo}
    learner: {clip_values: true}
