# A Gymnasium environment keeps its own dynamics, so the protocol adds only a time limit. See docs/environments.md.
# `repro train` also sets `protocol.skip` and the image format from the environment, and selects `env_type`: `atari`,
# `small_image` (too small for the Nature CNN) or `image`.
protocol:
  name: gymnasium
  sticky: 0.0
  skip: 1
  min_noops: 0
  max_noops: 0
  max_frames: 108_000
  pooled_frames: 1
  cropped_rows: [0, 0]

variants:
  - when: {learner: [a2c, ppo]}
    learner: {at_time_limit: bootstrap}

  # The papers' reward clipping and long warm-ups are for Atari.
  - when: {env_type: [image, small_image]}
    learner: {clip_rewards: false}
    warmup_steps: 128
    warmup_games: null

  - when: {env_type: small_image, bonus: coex}
    bonus: {convolutions: [[16, 3, 1]]}
  - when: {env_type: small_image, bonus: [cts, pixelcnn]}
    bonus: {side: "${protocol.height}"}

  # There is no RAM from which to read a position, which recipe=maze would select.
  - when: {bonus: episodic_visits}
    bonus: {state: picture}
