env: mario
seed: 0
out: runs/curiosity-mario
frames: 50000000
minutes: null
backend: auto
threads: 7
checkpoint_minutes: 2.0
init: null
num_envs: 128
warmup_steps: 10000
protocol:
  name: curiosity_mario
  sticky: 0.0
  skip: 4
  min_noops: 0
  max_noops: 0
  max_frames: 1000000
  height: 84
  width: 84
  color: false
  pooled_frames: 1
  stack: 4
  fill_stack: true
  cropped_rows:
  - 37
  - 16
  one_level: false
policy:
  name: curiosity
  channels:
  - 32
  - 64
  - 64
  trunk_width: 512
  core_width: 512
  test_logit_scale: 1.0
  cropped_rows:
  - 0
  - 0
learner:
  name: ppo
  rollout_steps: 128
  epochs: 3
  minibatches: 8
  shuffle: games
  gae_lambda: 0.95
  clip_range: 0.1
  clip_values: false
  entropy_weight: 0.001
  value_weight: 0.5
  normalize_advantages: rollout
  clip_rewards: true
  end_at_life_loss: false
  at_time_limit: end
  policy_start_frames: 0
  optimizer:
    name: adam
    learning_rate: 0.0001
    epsilon: 1.0e-08
    square_decay: 0.999
    max_gradient_norm: null
    l2_weight: 0.0
streams:
  extrinsic:
    game: 0.0
    bonus: 1.0
    discount: 0.99
    episodic: false
    weight: 1.0
    clip: null
    divide_by: return_spread
bonus:
  name: random_features
  channels:
  - 32
  - 64
  - 64
  features: 512
  optimizer:
    name: adam
    learning_rate: 0.0001
    epsilon: 1.0e-08
    square_decay: 0.999
    max_gradient_norm: null
    l2_weight: 0.0
demos: null
backward: null
fast: null
paper:
  name: curiosity
  frames: 400000000
  num_envs: 128
  fewest_envs: 32
budget:
  name: paper
  frames: 400000000
  minutes: null
device: auto
precision: auto
compile: auto
cuda_graphs: auto
groups: null
log_steps: 128
warmup_games: 1
deduplicate: true
