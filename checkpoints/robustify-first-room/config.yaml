env: montezuma
seed: 0
out: runs/robustify-first-room
frames: 12000000
minutes: null
backend: auto
threads: 1
checkpoint_minutes: 3.0
init: null
num_envs: 136
warmup_steps: 0
protocol:
  name: robustify
  sticky: 0.25
  skip: 4
  min_noops: 0
  max_noops: 30
  max_frames: 400000
  height: 60
  width: 60
  color: false
  pooled_frames: 2
  stack: 2
  fill_stack: false
  cropped_rows:
  - 0
  - 0
  one_level: false
policy:
  name: nature
  channels:
  - 16
  - 32
  - 32
  trunk_width: 128
  core_width: 0
  test_logit_scale: 2.0
  cropped_rows:
  - 0
  - 0
learner:
  name: ppo
  rollout_steps: 64
  epochs: 2
  minibatches: 8
  shuffle: true
  gae_lambda: 0.95
  clip_range: 0.1
  clip_values: true
  entropy_weight: 1.0e-05
  value_weight: 0.25
  normalize_advantages: true
  clip_rewards: false
  end_at_life_loss: false
  at_time_limit: ignore
  policy_start_frames: 0
  optimizer:
    name: soap
    learning_rate: 0.0005
    epsilon: 1.0e-06
    square_decay: 0.99
    max_gradient_norm: null
    l2_weight: 1.0e-07
streams:
  extrinsic:
    game: 1.0
    bonus: 0.0
    discount: 0.999
    episodic: true
    weight: 1.0
    clip: null
    divide_by: null
bonus: null
demos: robustify-first-room
backward:
  window_frames: 160
  success_threshold: 0.1
  update_steps: 200
  window_start_probability: 0.8
  lag_frames: 50
  score_deficit: 0
  extra_frames_exponent: 7.0
  hot_frames: 100
  virtual_demonstration: true
  mean_return: 10.0
  burn_in_steps: 64
  imitation:
    game_share: 0.0588
    weight: 0.1
    value_weight: 0.01
    entropy_weight: 1.0e-05
    from_reset_share: 0.3
fast: null
paper:
  name: robustify
  frames: 10000000000
  num_envs: 272
  fewest_envs: 34
budget:
  name: paper
  frames: 10000000000
  minutes: null
device: auto
precision: auto
compile: auto
cuda_graphs: auto
groups: null
log_steps: 128
warmup_games: null
deduplicate: true
