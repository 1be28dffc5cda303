# This project's recipe for a CPU: smaller images and networks, and more and larger gradient steps per frame.
# Every bonus has the same protocol, policy and learner, whatever `paper` is. The exception is the curiosity study's
# own comparison of feature spaces, which by definition has no extrinsic reward.
requires:
  - {learner: [ppo, a2c], paper: [none, rnd, icm, curiosity, coex, pixelcnn]}

policy: {channels: [16, 32, 32], trunk_width: 128, core_width: 128}

variants:
  - when: {budget: [quick, paper]}
    num_envs: 32

  # The exception.
  - when: &curiosity_paper
      {learner: ppo, paper: curiosity, bonus: &feature_spaces [pixels, random_features, vae, inverse_features]}
    protocol: {height: 48, width: 48}
    learner:
      rollout_steps: 32
      epochs: 2
      minibatches: 4
      clip_range: 0.2
      entropy_weight: 0.01
      optimizer: {learning_rate: 5.0e-4}

  # The protocol and the learner. This also sets each value that some paper's file changes.
  - when: {}
    unless: [*curiosity_paper]
    defaults: {protocol: rnd, policy: bounded}
    warmup_steps: 256
    warmup_games: null
    protocol: {stack: 2, height: 60, width: 60} # at 48, the second convolution ignores the last 4 rows and columns
    learner:
      gae_lambda: 0.95
      value_weight: 0.5
      normalize_advantages: false # as in RND's paper, so that a rare reward outweighs the usual noise
      entropy_weight: 0.001
      optimizer: {name: adam, learning_rate: 2.5e-4, epsilon: 1.0e-8, square_decay: 0.999, max_gradient_norm: 0.5}
    # Scaling the extrinsic reward, instead of its advantage, raises its share of the value loss too.
    streams:
      extrinsic: {game: 4.0, bonus: 0.0, clip: null, divide_by: null, discount: 0.999, episodic: true, weight: 1.0}
  - when: {learner: ppo}
    unless: [*curiosity_paper]
    learner: {epochs: 2, minibatches: 8, shuffle: true, clip_range: 0.2}
  - when: {learner: a2c}
    learner: {rollout_steps: 16, minibatches: 1} # a gradient step has 512 samples, as with PPO

  # The intrinsic reward is always positive, so an episodic return would reward standing still. In a new room it is up
  # to 100 times its usual size, and without the clip its value loss destroys the policy that reached the room.
  - when: {}
    unless: [*curiosity_paper, {bonus: none}]
    streams:
      intrinsic:
        game: 0.0
        bonus: 1.0
        clip: 0.1
        divide_by: unclipped_return_spread
        discount: 0.99
        episodic: false
        weight: 1.0
  # RND normalizes its own reward, and the rewards of CoEX and PixelCNN were tuned at their own scale.
  - when: {bonus: [rnd, dynamics, coex, coex_oracle, pixelcnn]}
    streams:
      intrinsic: {divide_by: null}
  # The state of these bonuses resets with each episode, so a non-episodic return would reward dying.
  - when: {bonus: [e3b, episodic_visits, ngu, noveld, ride]}
    streams:
      intrinsic: {episodic: true}

  - when: {bonus: [rnd, dynamics, e3b, ngu, noveld, ride, snd]}
    bonus: {channels: [16, 32, 32], keep_probability: 0.25, optimizer: {learning_rate: 2.5e-4}}
  - when: {bonus: [dynamics, e3b, noveld, ride, snd]}
    bonus: {features: 128}
  # A predictor whose layers are only as wide as its output has an error floor, which hides how rare a position is.
  - when: {bonus: rnd}
    bonus: {features: 16, hidden_width: 128, optimizer: {name: soap, learning_rate: 1.0e-3, square_decay: 0.99}}

  - when: {bonus: coex}
    bonus:
      convolutions: [[16, 12, 6]] # 9 x 9 cells at 60 x 60
      action_widths: [32, 32]
      attention_widths: [32]
      scene_dimensions: 64
      scene_threshold: 0.07
      keep_probability: 0.25

  # Under a random policy, 16 x 16 separated rare from common positions better than 12 x 12 or 24 x 24.
  - when: {bonus: pixelcnn}
    bonus: {batch: 128, side: 16, blocks: 1, head_width: 32}
  - when: {bonus: cts}
    bonus: {side: 16}

  - when: {bonus: [icm, icm_pixels, inverse_loss]}
    bonus: {channels: [8, 16, 16, 16], keep_probability: 0.25}
  - when: {bonus: [icm, inverse_loss]}
    bonus: {width: 128}

  - when: {bonus: *feature_spaces}
    bonus: {channels: [8, 16, 16], features: 128, optimizer: {learning_rate: 5.0e-4}}
