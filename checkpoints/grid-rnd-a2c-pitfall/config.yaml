env: pitfall
seed: 0
out: runs/grid-rnd-a2c-pitfall
frames: 10000000
minutes: null
backend: auto
threads: 1
checkpoint_minutes: 3.0
init: null
num_envs: 32
warmup_steps: 256
protocol:
  name: rnd
  sticky: 0.25
  skip: 4
  min_noops: 0
  max_noops: 0
  max_frames: 18000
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
  name: bounded
  channels:
  - 16
  - 32
  - 32
  trunk_width: 128
  core_width: 128
  test_logit_scale: 1.0
  cropped_rows:
  - 0
  - 0
learner:
  name: a2c
  rollout_steps: 16
  epochs: 1
  minibatches: 1
  shuffle: false
  gae_lambda: 0.95
  clip_range: null
  clip_values: false
  entropy_weight: 0.001
  value_weight: 0.5
  normalize_advantages: false
  clip_rewards: true
  end_at_life_loss: false
  at_time_limit: end
  policy_start_frames: 0
  optimizer:
    name: adam
    learning_rate: 0.00025
    epsilon: 1.0e-08
    square_decay: 0.999
    max_gradient_norm: 0.5
    l2_weight: 0.0
streams:
  extrinsic:
    game: 4.0
    bonus: 0.0
    discount: 0.999
    episodic: true
    weight: 1.0
    clip: null
    divide_by: null
  intrinsic:
    game: 0.0
    bonus: 1.0
    discount: 0.99
    episodic: false
    weight: 1.0
    clip: 0.1
    divide_by: null
bonus:
  name: rnd
  update_statistics: true
  discount: 0.99
  keep_probability: 0.25
  channels:
  - 16
  - 32
  - 32
  features: 16
  optimizer:
    name: soap
    learning_rate: 0.001
    epsilon: 1.0e-08
    square_decay: 0.99
    max_gradient_norm: null
    l2_weight: 0.0
  hidden_width: 128
demos: null
backward: null
fast: null
paper:
  name: none
  frames: 200000000
  num_envs: 128
  fewest_envs: 32
budget:
  name: paper
  frames: 200000000
  minutes: null
device: auto
precision: auto
compile: auto
cuda_graphs: auto
groups: null
log_steps: 128
warmup_games: null
deduplicate: true
