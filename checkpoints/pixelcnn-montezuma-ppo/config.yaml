env: montezuma
seed: 0
out: runs/pixelcnn-montezuma-ppo
frames: 100000000
minutes: null
backend: auto
threads: 1
checkpoint_minutes: 3.0
init: null
num_envs: 32
warmup_steps: 0
protocol:
  name: standard
  sticky: 0.25
  skip: 4
  min_noops: 0
  max_noops: 0
  max_frames: 108000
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
  name: ppo
  rollout_steps: 128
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
    learning_rate: 0.00025
    epsilon: 1.0e-05
    square_decay: 0.999
    max_gradient_norm: 0.5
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
  side: 42
  planes: 16
  blocks: 2
  head_width: 64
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
  num_envs: 32
  fewest_envs: 16
budget:
  name: paper
  frames: 150000000
  minutes: null
device: auto
precision: auto
compile: auto
cuda_graphs: auto
groups: null
log_steps: 128
warmup_games: null
deduplicate: true
