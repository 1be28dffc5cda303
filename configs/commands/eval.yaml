# `repro eval`
checkpoint: null # a run directory or released name; default: the latest run under runs/, or else the best released policy
episodes: 100
env: null # another level or task of the policy's game; required if training used MODULE:ID or FILE.py
protocol: null # default: the one that the policy was trained under
skip: null # frames per action; overrides the protocol's
greedy: false # take the most probable action; the standard evaluation, like the papers', samples it
video: false
seed: 0
out: null # the output directory; default: inside the run directory
num_envs: 128 # the maximum number of parallel environments
backend: stock # the reference emulator; auto uses the compiled ones, several times faster, and reports omit its scores
device: auto
threads: null
