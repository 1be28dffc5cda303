# `repro demo`: replay a list of actions from reset on the reference emulator, and store it as a demonstration.
actions: null # indices into the game's actions: a .npy array, a flat list as text, or CSV with an `action` column
env: montezuma
skip: 4 # frames for which each action is repeated; 1 for a list with one action per frame
video: false
seed: 0 # no effect: the replay is deterministic
out: null # the output directory; default: under runs/, named after the file
