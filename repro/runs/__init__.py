"""A run's settings, output directory, checkpoints and logs, and the loop that trains or explores."""
