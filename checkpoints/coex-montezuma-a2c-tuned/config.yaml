env: montezuma
seed: 0
out: runs/coex-montezuma-a2c-tuned
frames: 100000000
minutes: null
backend: auto
threads: 1
checkpoint_minutes: 3.0
init: null
num_envs: 16
warmup_steps: 0
protocol:
  name: noop_starts
  sticky: 0.0
  skip: 4
  min_noops: 1
  max_noops: 30
  max_frames: 18000
  height: 84
  width: 84
  color: false
  pooled_frames: 2
  stack: 4
  fill_stack: false
  cropped_rows:
  - 0
  - 0
  one_level: false
policy:
  name: nature
  channels:
  - 32
  - 64
  - 64
  trunk_width: 512
  core_width: 0
  test_logit_scale: 1.0
  cropped_rows:
  - 0
  - 0
learner:
  name: a2c
  rollout_steps: 5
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
    learning_rate: 0.0002
    epsilon: 1.0e-05
    square_decay: 0.99
    max_gradient_norm: 0.5
    l2_weight: 0.0
streams:
  extrinsic:
    game: 10.0
    bonus: 10.0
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
  - - 8
    - 4
    - 2
  - - 16
    - 3
    - 2
  - - 16
    - 3
    - 2
  action_widths:
  - 64
  - 64
  attention_widths:
  - 64
  - 64
  cell_weight: 1.0
  entropy_weight: 0.001
  scene_dimensions: 128
  scene_threshold: 0.09
  optimizer:
    name: adam
    learning_rate: 0.001
    epsilon: 1.0e-08
    square_decay: 0.999
    max_gradient_norm: null
    l2_weight: 0.0
  keep_probability: 1.0
  background: per_scene
demos: null
backward: null
fast: null
paper:
  name: coex
  frames: 400000000
  num_envs: 16
  fewest_envs: 16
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
warmup_games: null
deduplicate: true
