# `repro explore`: Go-Explore's exploration phase, with the settings of the Nature paper's launch scripts.
env: montezuma
seed: 0
cells: null # domain or downscaled; default: domain, in the games that have them
refit: null # of downscaled cells; false keeps the 2019 paper's 11 x 8 pixels of 8 levels; default: true at budget=paper
weights: nature # of cell selection: nature, 2019, or sweep, which is our own for Pitfall
search:
  batch: 100 # cells sampled per iteration
  rollout_steps: 100
  repeat_probability: 0.95
  skip: 4
  max_frames: 400_000 # of one trajectory
refitting:
  first_steps: 10_000
  every_steps: 10_000_000
  max_cells: 50_000 # a larger archive is refitted immediately
  sample_probability: 0.01
  sample_size: 10_000
  proposals: 3000

# The settings below do not change the experiment, so they may differ when a run is resumed.
budget: quick # smoke (400,000 frames), quick (5 minutes) or paper (1B frames with domain cells, else 2B)
out: null # the run directory; default: under runs/, named after the settings above
frames: null # stop when the run has this many frames; `frames` or `minutes` replaces the budget's stop condition
minutes: null # stop when this command has explored for this long; in a sweep, the run's total
levels: null # also stop when a trajectory completes this many levels of Montezuma, or of Mario from its start level
demo_max_frames: null # export the best trajectory of at most this length; a short one robustifies faster
video: true # of the best trajectory
backend: auto # auto, stock (the reference emulator), or by name: ale or vcs for Atari, retro or nes for Mario
threads: null # default: every core
checkpoint_minutes: 3.0
log_frames: 500_000 # between rows of progress.csv
