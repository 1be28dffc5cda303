env: maze
seed: 0
out: format-1-coex
frames: 192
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
  name: nature
  channels:
  - 2
  - 2
  - 2
  trunk_width: 4
  core_width: 64
  test_logit_scale: 1.0
learner:
  name: ppo
  rollout_steps: 6
  epochs: 4
  minibatches: 4
  shuffle: true
  gae_lambda: 0.95
  clip_range: 0.1
  clip_values: false
  entropy_weight: 0.01
  value_weight: 0.5
  normalize_advantages: true
  clip_rewards: true
  end_at_life_loss: false
  at_time_limit: end
  policy_start_frames: 0
  optimizer:
    name: adam
    learning_rate: 0.0001
    epsilon: 1.0e-05
    square_decay: 0.999
    max_gradient_norm: 0.5
    l2_weight: 0.0
streams:
  extrinsic:
    game: 2.0
    bonus: 1.0
    discount: 0.99
    episodic: true
    weight: 1.0
    clip: null
    divide_by: null
bonus:
  name: coex
  key:
  - x
  - y
  - scene
  - score
  convolutions:
  - - 2
    - 4
    - 4
  action_widths:
  - 4
  attention_widths:
  - 4
  cell_weight: 1.0
  entropy_weight: 0.001
  scene_dimensions: 4
  scene_threshold: 0.07
  optimizer:
    name: adam
    learning_rate: 0.001
    epsilon: 1.0e-08
    square_decay: 0.999
    max_gradient_norm: null
    l2_weight: 0.0
  keep_probability: 1.0
demos: null
backward: null
fast: null
paper:
  name: coex
  frames: 2000000000
  num_envs: 128
  fewest_envs: 16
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
