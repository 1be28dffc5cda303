env: montezuma
seed: 0
out: runs/robustify-montezuma
frames: null
minutes: null
backend: auto
threads: 1
checkpoint_minutes: 3.0
init: null
num_envs: 256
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
  stack: 2
  fill_stack: false
  cropped_rows:
  - 0
  - 0
  one_level: false
policy:
  name: student
  channels:
  - 16
  - 32
  - 32
  trunk_width: 256
  core_width: 64
  test_logit_scale: 2.0
  cropped_rows:
  - 10
  - 6
learner:
  name: ppo
  rollout_steps: 16
  epochs: 1
  minibatches: 8
  shuffle: false
  gae_lambda: 0.9
  clip_range: 0.1
  clip_values: false
  entropy_weight: 0.0
  value_weight: 0.0
  normalize_advantages: true
  clip_rewards: false
  end_at_life_loss: true
  at_time_limit: ignore
  policy_start_frames: 40000000
  optimizer:
    name: soap
    learning_rate: 0.002
    epsilon: 1.0e-06
    square_decay: 0.99
    max_gradient_norm: 1.0
    l2_weight: 0.0
streams:
  extrinsic:
    game: 1.0
    bonus: 0.0
    discount: 0.995
    episodic: true
    weight: 1.0
    clip: null
    divide_by: null
bonus: null
demos: robustify-montezuma
backward: null
fast:
  reinforcement_weight: 0.3
  facts_weight: 3.0
  decay_frames: 135000000
  teacher_rollouts: 1
  teacher_width: 256
  teacher:
    name: ppo
    rollout_steps: 16
    epochs: 1
    minibatches: 4
    shuffle: true
    gae_lambda: 0.8
    clip_range: 0.2
    clip_values: false
    entropy_weight: 0.03
    value_weight: 0.25
    normalize_advantages: true
    clip_rewards: false
    end_at_life_loss: true
    at_time_limit: ignore
    policy_start_frames: 0
    optimizer:
      name: soap
      learning_rate: 0.003
      epsilon: 1.0e-06
      square_decay: 0.99
      max_gradient_norm: 1.0
      l2_weight: 0.0
  practice:
    waypoint_reward: 0.1
    point_reward: 0.01
    failure_penalty: 1.0
    span_waypoints: 32
    patience_steps: 80
    whole_game_share: 0.125
    respawn_probability: 0.25
    retry_probability: 0.7
    phase_shift_probability: 0.4
    prune_route: true
    coarse_cell: null
    states_per_waypoint: 16
paper:
  name: robustify
  frames: 135000000
  num_envs: 256
  fewest_envs: 256
budget:
  name: paper
  frames: 135000000
  minutes: null
device: auto
precision: auto
compile: auto
cuda_graphs: auto
groups: null
log_steps: 128
warmup_games: null
deduplicate: true
