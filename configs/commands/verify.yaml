# `repro verify`: compare the compiled Atari or NES with the reference emulator, frame by frame, from reset to deep states.
env: montezuma # mario is all 32 levels; a name such as mario_1_2 is one level
frames: 1_000_000
seed: 0
out: null # a directory for the JSON report
