study: robot
seed: 0
runs: 2
steps: 10
