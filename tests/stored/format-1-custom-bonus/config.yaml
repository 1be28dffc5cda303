env: maze
seed: 0
out: format-1-custom-bonus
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
  name: cnn
  channels:
  - 2
  - 2
  - 2
  trunk_width: 4
  core_width: 4
  test_logit_scale: 1.0
learner:
  name: ppo
  rollout_steps: 6
  epochs: 4
  minibatches: 4
  shuffle: false
  gae_lambda: 0.95
  clip_range: 0.1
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
    learning_rate: 0.0001
    epsilon: 1.0e-08
    square_decay: 0.999
    max_gradient_norm: null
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
  intrinsic:
    game: 0.0
    bonus: 1.0
    discount: 0.99
    episodic: false
    weight: 1.0
    clip: null
    divide_by: return_spread
bonus:
  name: own
  file: disagreement.py
  code_sha256: 05c35fe7ce6bfaa0c5a9bf6b01d588795d42acf89f6f758e9ab7dbeb4312962b
  options:
    members: 2
    width: 4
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
