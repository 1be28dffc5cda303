# `repro reproduce [NAME]`: run the plan in priority order. The same command resumes it.
name: null # only this entry (icm-mario), run (icm-mario-seed1) or glob ('baseline-*')
seed: null # replaces the seeds of each entry
minutes: null # wall-clock limit of the whole command; default: until every run is finished
status: false # print the status and exit
out: null # the parent of the run directories; default: runs/reproduce
plan: null # a plan file; default: repro/results/plan.yaml
device: auto # auto, cpu, cuda or cuda:N; selects the plan's CPU or GPU entries
threads: null # of each run; default: every core
