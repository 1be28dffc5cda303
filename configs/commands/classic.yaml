# `repro classic`: one small study, written as a table, a figure and summary.json.
study: bandits
seed: 0
out: null # default: a directory under runs/, named after the settings

# A study accepts only the settings in its entry under `studies`, which gives their defaults.
runs: null # independent runs
steps: null # pulls, steps, decisions or iterations per run
arms: null
sigma: null # standard deviation of a bandit's rewards, or of the noise in the lock's observations
levels: null # of the lock
length: null # of the chain
episodes: null
env: pong
simulations: null # per decision
depth_frames: null # of a simulation
batch: null # simulations run in parallel; 1 is sequential UCT

# Each name is a module in repro/classic/experiments. Where the default is null, the study sweeps its paper's values.
studies:
  bandits: {runs: 1000, steps: 1000, arms: null, sigma: null} # twelve methods in Kuleshov and Precup's settings
  bernoulli: {runs: 10_000, steps: null} # Thompson sampling, Bayes-UCB and Gittins indices
  poker: {runs: 50, steps: null, arms: 1000} # POKER, with more arms than pulls
  robot: {runs: 1000, steps: 2000} # greedy against exploring Q-learning in a three-state MDP
  tabular: {runs: 100, steps: 5000} # bonuses, R-max, E3, MBIE and MBIE-EB on RiverSwim and SixArms
  chain: {runs: 500, steps: 1000} # BEB
  information: {steps: 2000} # Still and Precup's policy
  lock: {runs: 25, episodes: 100_000, levels: null, sigma: null} # PCID; without sigma the noise is random bits
  noise: {runs: 3, episodes: 2000, length: null} # parameter-space noise, in DQN and PPO, on a long chain
  soft: {runs: 3, steps: 20_000} # soft Q-learning and discrete SAC, against the exact soft values
  vime: {runs: 5, steps: 80_000} # VIME and Gaussian action noise on sparse MountainCar
  empowerment: {episodes: 500_000} # the variational estimate, against the exact value on two grids
  uct: {env: pong, runs: 1, steps: 200, simulations: 96, depth_frames: 300, batch: 16} # tree search over emulator snapshots
