# A smoke test. These are not the settings of any paper.
budget:
  name: smoke
  frames: 16_384
  minutes: null
num_envs: 16
warmup_steps: 64
learner:
  rollout_steps: 32
  policy_start_frames: 0
log_steps: 32
