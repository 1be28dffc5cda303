env: doom
seed: 0
out: runs/icm-doom-12m
frames: 12000000
minutes: null
backend: auto
threads: 1
checkpoint_minutes: 3.0
init: null
num_envs: 20
warmup_steps: 0
protocol:
  name: icm_doom
  sticky: 0.0
  skip: 4
  min_noops: 0
  max_noops: 0
  max_frames: 2100
  height: 42
  width: 42
  color: false
  pooled_frames: 2
  stack: 4
  fill_stack: false
  cropped_rows:
  - 0
  - 0
  one_level: false
policy:
  name: icm
  channels:
  - 32
  - 32
  - 32
  - 32
  trunk_width: 0
  core_width: 256
  test_logit_scale: 1.0
  cropped_rows:
  - 0
  - 0
learner:
  name: a2c
  rollout_steps: 20
  epochs: 1
  minibatches: 20
  shuffle: false
  gae_lambda: 1.0
  clip_range: null
  clip_values: false
  entropy_weight: 0.01
  value_weight: 0.25
  normalize_advantages: false
  clip_rewards: true
  end_at_life_loss: false
  at_time_limit: end
  policy_start_frames: 0
  optimizer:
    name: adam
    learning_rate: 0.0001
    epsilon: 5.0e-10
    square_decay: 0.999
    max_gradient_norm: 2.0
    l2_weight: 0.0
streams:
  extrinsic:
    game: 1.0
    bonus: 1.0
    discount: 0.99
    episodic: true
    weight: 1.0
    clip: 1.0
    divide_by: null
bonus:
  name: icm
  eta: 0.01
  channels:
  - 32
  - 32
  - 32
  - 32
  optimizer:
    name: adam
    learning_rate: 0.0001
    epsilon: 5.0e-11
    square_decay: 0.999
    max_gradient_norm: 0.2
    l2_weight: 0.0
  width: 256
  beta: 0.2
demos: null
backward: null
fast: null
paper:
  name: icm
  frames: 36000000
  num_envs: 20
  fewest_envs: 20
budget:
  name: paper
  frames: 36000000
  minutes: null
device: auto
precision: auto
compile: auto
cuda_graphs: auto
groups: null
log_steps: 128
warmup_games: null
deduplicate: true
