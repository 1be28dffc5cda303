# This project's recipe for paper=robustify on one host: a teacher that observes RAM is distilled into a small student
# policy that observes pixels.
defaults: {protocol: standard, policy: student}

paper: {frames: 80_000_000, num_envs: 256, fewest_envs: 256}
backward: null
protocol: {stack: 2} # the policy is recurrent, and each stacked image adds computation
streams:
  extrinsic: {discount: 0.995, weight: 1.0}
learner:
  rollout_steps: 16
  epochs: 1
  minibatches: 8
  gae_lambda: 0.9
  clip_values: false
  entropy_weight: 0.0
  value_weight: 0.0 # the student uses the teacher's value function
  normalize_advantages: true
  end_at_life_loss: true
  policy_start_frames: 24_000_000 # until then, only the teacher collects rollouts
  optimizer: {name: soap, learning_rate: 2.0e-3, epsilon: 1.0e-6, square_decay: 0.99, max_gradient_norm: 1.0, l2_weight: 0.0}
fast:
  reinforcement_weight: 0.3 # of the student's PPO loss, added to its KL divergence from the teacher
  facts_weight: 3.0 # of the auxiliary loss that predicts the privileged features
  decay_frames: ${paper.frames} # the duration of the learning rate decay
  teacher_rollouts: 1 # per student rollout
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
    entropy_weight: 0.02
    value_weight: 0.25
    normalize_advantages: true
    clip_rewards: false
    end_at_life_loss: true
    at_time_limit: ignore
    policy_start_frames: 0
    optimizer: {name: soap, learning_rate: 3.0e-3, epsilon: 1.0e-6, square_decay: 0.99, max_gradient_norm: 1.0}
  practice:
    waypoint_reward: 0.1
    point_reward: 0.01 # per point of score; clipped to [-1, 1] per step
    failure_penalty: 1.0 # for a lost life, a stall or leaving the demonstration's path
    span_waypoints: 32 # an episode succeeds after advancing this many waypoints
    patience_steps: 80 # the stall timeout: an episode fails after this many steps without progress
    whole_game_share: 0.125 # the fraction of environments that run full episodes from reset
    respawn_probability: 0.25 # that an episode continues after a lost life
    retry_probability: 0.7 # that an episode starts just before a recent failure
    phase_shift_probability: 0.0 # that a restored episode's first step has 1 to protocol.skip frames, uniformly
    prune_route: true # Montezuma: omit stale positions, and all but the shortest pass through the repeating level
    coarse_cell: null # the width and height of a waypoint, in place of the game's square cell
    states_per_waypoint: 16

variants: # The crops remove the score, lives and clock, on which a policy could depend only in trained situations.
  - when: {env: montezuma}
    paper: {frames: 135_000_000}
    policy: {cropped_rows: [10, 6]}
    learner: {policy_start_frames: 40_000_000}
    fast:
      teacher: {entropy_weight: 0.03}
      practice: {phase_shift_probability: 0.4}
  - when: {env: pitfall}
    paper: {frames: 100_000_000}
    protocol: {cropped_rows: [50, 22], height: 52, width: 116}
    learner: {policy_start_frames: 30_000_000}
    fast: # A cell includes the height of a jump, so the demonstration's random jumps do not affect the reward.
      practice: {coarse_cell: [12, 64], span_waypoints: 20}
  - when: {env: mario}
    paper: {frames: 28_000_000}
    policy: {cropped_rows: [12, 4]}
    learner: {policy_start_frames: 12_000_000}
    fast: # Emulation is slower, so each rollout is used twice. A new life starts where other episodes start anyway.
      teacher: {epochs: 2}
      practice: {respawn_probability: 0.0}
