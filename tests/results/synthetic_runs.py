"""Run directories that are written without training."""

import csv
from dataclasses import replace
from functools import cache
from pathlib import Path

from repro.config import load_train_settings
from repro.runs.directory import RunDirectory


@cache
def resolve_settings(overrides):
    """Return the training settings for the space-separated `overrides`."""
    return load_train_settings([*overrides.split(), "out=unused"])


def write_synthetic_run(directory, overrides, scores, seed=0, frames_per_row=1_000_000, **changes):
    """Write a run with a row for each of `scores`, `frames_per_row` apart. `changes` replace fields of its settings."""
    run = RunDirectory(Path(directory))
    run.path.mkdir(parents=True)
    run.write_config(replace(resolve_settings(overrides), seed=seed, **changes).to_dict())
    with run.progress.open("w", newline="") as file:
        rows = [(row * frames_per_row, row * 60, row * 50, score, score, 1) for row, score in enumerate(scores, 1)]
        csv.writer(file).writerows([("frames", "seconds", "episodes", "score_mean", "score_best", "rooms"), *rows])
    return run.path
