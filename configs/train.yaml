# `repro train`. A paper or a recipe may select other options than these, and the command line overrides all of them.
defaults: {protocol: standard, policy: cnn, learner: ppo, bonus: none, paper: rnd, recipe: paper, budget: quick}

env: montezuma # a game of `repro list`, a Gymnasium id, MODULE:ID or FILE.py
seed: 0
init: null # a run directory or released name whose weights initialize this run
warmup_steps: 0 # random steps per environment, for the normalizers of bonus and policy; not counted as frames
warmup_games: null # environments that take part in the warm-up; default: all
streams: # reward streams; `game` and `bonus` are the coefficients of the extrinsic and the intrinsic reward
  extrinsic: {game: 1.0, bonus: 0.0, clip: null, divide_by: null, discount: 0.999, episodic: true, weight: 2.0}
demos: null # for paper=robustify: comma-separated files, exploration runs or released names; default: the released one
backward: null # set by paper=robustify
fast: null # set by recipe=fast

# The settings below do not change the experiment, so they may differ when a run is resumed.
out: null # the run directory; default: under runs/, named after the settings above
frames: null # stop when the run has this many frames; `frames` or `minutes` replaces the budget's stop condition
minutes: null # stop when this command has trained for this long, excluding warm-up; in a sweep, the run's total
backend: auto # auto, stock (the reference emulator), or by name: ale or vcs for Atari, retro or nes for Mario
device: auto # auto, cpu, cuda or cuda:N
precision: auto # of the trunks: bfloat16 if the device supports it natively, else float32
deduplicate: true # on a CPU, evaluate each distinct receptive field once where that is faster; false is always dense
compile: auto # torch.compile; enabled with CUDA
cuda_graphs: auto # enabled with CUDA
groups: null # of environments that alternate emulation and inference; default: 2 with CUDA or 32+ Mario envs, else 1
threads: null # default: every core
checkpoint_minutes: 3.0
log_steps: 128 # between rows of progress.csv
