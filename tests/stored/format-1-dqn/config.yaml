env: maze
seed: 0
out: format-1-dqn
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
  max_frames: 40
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
  name: dqn
  rollout_steps: 6
  batch_size: 4
  steps_per_update: 4
  steps_per_target_copy: 10000
  replay_steps: 48
  policy_start_frames: 0
  final_epsilon: 0.01
  epsilon_decay_steps: 1000000
  test_epsilon: 0.001
  monte_carlo_weight: 0.1
  double: false
  clip_rewards: true
  end_at_life_loss: false
  optimizer:
    name: centered_rmsprop
    learning_rate: 0.00025
    epsilon: 0.0032
    square_decay: 0.95
    max_gradient_norm: null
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
  name: pixelcnn
  batch: 1
  gain_scale: 0.1
  side: 8
  planes: 2
  blocks: 1
  head_width: 4
  learning_rate: 0.001
  square_decay: 0.95
  momentum: 0.9
  epsilon: 0.0001
demos: null
backward: null
fast: null
paper:
  name: pixelcnn
  frames: 150000000
  num_envs: 1
  fewest_envs: 1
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
