env: maze
seed: 0
out: run
frames: 96
minutes: null
backend: auto
threads: 1
checkpoint_minutes: 3.0
init: null
num_envs: 4
warmup_steps: 6
protocol:
  name: standard
  sticky: 0.25
  skip: 4
  min_noops: 0
  max_noops: 0
  max_frames: 400
  height: 44
  width: 44
  color: false
  pooled_frames: 2
  stack: 1
  fill_stack: false
  cropped_rows:
  - 0
  - 0
  one_level: false
policy:
  name: cnn
  channels:
  - 2
  - 2
  - 2
  trunk_width: 4
  core_width: 4
  test_logit_scale: 1.0
learner:
  name: a2c
  rollout_steps: 6
  epochs: 1
  minibatches: 1
  shuffle: false
  gae_lambda: 1.0
  clip_range: null
  clip_values: false
  entropy_weight: 0.01
  value_weight: 0.5
  normalize_advantages: false
  clip_rewards: true
  end_at_life_loss: false
  at_time_limit: end
  policy_start_frames: 0
  optimizer:
    name: rmsprop
    learning_rate: 0.0007
    epsilon: 0.0032
    square_decay: 0.99
    max_gradient_norm: 0.5
    l2_weight: 0.0
streams:
  extrinsic:
    game: 1.0
    bonus: 0.0
    discount: 0.999
    episodic: true
    weight: 2.0
    clip: null
    divide_by: null
bonus: null
demos: null
backward: null
fast: null
paper:
  name: none
  frames: 200000000
  num_envs: 128
  fewest_envs: 32
budget:
  name: smoke
  frames: 16384
  minutes: null
device: auto
precision: auto
compile: auto
cuda_graphs: auto
groups: null
log_steps: 32
warmup_games: null
deduplicate: false
