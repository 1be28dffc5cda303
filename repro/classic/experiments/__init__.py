"""One module per study. Its `run_experiment` takes a random generator and the study's settings from classic.yaml."""
