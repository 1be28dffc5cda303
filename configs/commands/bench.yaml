# `repro bench`
parts: [emulation, training, deduplication, bonuses, counts, exploration]
games: [montezuma, pitfall, mario, doom] # or all: every supported game. Training uses the first Atari game.
sizes: [32, 128, 1024] # environment counts, for emulation
training_envs: 32
workloads: # overrides for `repro train`, timed on a CPU with and without deduplication
  - paper=rnd policy=gru
  - paper=coex learner=a2c
  - paper=pixelcnn learner=ppo
  - paper=pixelcnn learner=dqn learner.policy_start_frames=0 protocol.max_frames=2000
  - paper=curiosity env=mario
  - paper=rnd recipe=small
  - paper=robustify recipe=fast
deep_workloads: [paper=rnd env=pitfall] # the same, with each rollout starting in rooms throughout an Atari game
bonuses: null # default: all
bonus_rollout_steps: 8 # short, because the slowest bonus takes minutes per full rollout on a CPU; use 128 on a GPU
key_counts: [10_000, 10_000_000] # sizes of the count table
archive_sizes: [10_000, 1_000_000] # cells, for exploration
seconds: 1.5 # for each emulator; deduplication and exploration get twice and training five times as long
device: auto
threads: null # default: every core
seed: 0 # has no effect: the workload is fixed
out: runs/bench
