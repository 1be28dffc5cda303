# This project's recipe for the mazes: small networks and high learning rates.
streams:
  extrinsic: {discount: 0.99}

variants:
  - when: {learner: ppo}
    learner:
      rollout_steps: 32
      epochs: 2
      minibatches: 4
      shuffle: true
      clip_range: 0.2
      entropy_weight: 0.01
      normalize_advantages: true
      optimizer: {learning_rate: 2.0e-3}

  - when: {bonus: [rnd, dynamics]}
    bonus: {channels: [8, 16, 16], features: 64, keep_probability: 0.5, optimizer: {learning_rate: 1.0e-3}}
    streams:
      extrinsic: {weight: 5.0}
      intrinsic: {discount: 0.95}

  # Every other bonus gets a reward stream like RND's: normalized, non-episodic, and with its own value head.
  - when:
      bonus: [coex, coex_oracle, cts, e3b, episodic_visits, icm, icm_pixels, inverse_features, inverse_loss,
              lifelong_visits, ngu, noveld, own, pixelcnn, pixels, random_features, ride, simhash, snd, vae,
              x_position]
    streams:
      extrinsic: {bonus: 0.0, clip: null, divide_by: null, weight: 5.0}
      intrinsic:
        {game: 0.0, bonus: 1.0, clip: null, divide_by: return_spread, discount: 0.95, episodic: false, weight: 1.0}

  - when: {bonus: coex}
    bonus:
      convolutions: [[8, 4, 4]]
      action_widths: [16]
      attention_widths: [16]
      scene_threshold: 0.03 # below the image difference caused by collecting the key
      background: shared # each position is a scene at that threshold, so a scene's mean would include the player
      optimizer: {learning_rate: 2.0e-3}

  - when: {bonus: cts}
    bonus: {side: 11}

  - when: {bonus: episodic_visits}
    # Collecting the key changes every image, so image counts would reward walking back more than reaching the door.
    bonus: {state: place}
    # The counts reset with each episode, so a non-episodic return would reward dying.
    streams:
      intrinsic: {episodic: true}

  - when: {bonus: [e3b, ngu, noveld, ride, snd]}
    bonus: {channels: [8, 16, 16], features: 32, keep_probability: 0.5, optimizer: {learning_rate: 1.0e-3}}
  - when: {bonus: [e3b, ngu, noveld, ride]}
    streams:
      intrinsic: {episodic: true}
  - when: {bonus: ngu}
    bonus: {memory_size: 100, rnd_features: 32}

  - when: {bonus: [icm, inverse_loss]}
    bonus: {channels: [8, 8, 8], width: 128, optimizer: {learning_rate: 1.0e-2, max_gradient_norm: null}}
  - when: {bonus: icm}
    bonus: {beta: 0.6}
  - when: {bonus: icm_pixels}
    bonus: {channels: [8, 8, 8], optimizer: {learning_rate: 6.0e-3, max_gradient_norm: null}}

  - when: {bonus: [pixels, random_features, vae, inverse_features]}
    bonus: {channels: [8, 16, 16], features: 64, optimizer: {learning_rate: 1.0e-3}}

  - when: {bonus: pixelcnn}
    # At the paper's learning rate an update overshoots on the newest images, whose prediction gain is then 0. The gain
    # of a rare cell is only a few times that of a common one, so the exponential needs a large c to separate them.
    bonus: {side: 11, batch: 32, learning_rate: 5.0e-4, gain_scale: 300.0}
    # The first intrinsic rewards are very large, and would dominate the return's standard deviation for the whole run.
    streams:
      intrinsic: {bonus: 0.1, clip: 1.0, divide_by: null, discount: 0.98}
