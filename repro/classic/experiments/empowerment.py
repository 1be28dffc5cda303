"""The variational estimate of empowerment against its exact value, on a one-room and a two-room grid."""

import math

import numpy as np
from numpy.random import Generator

from repro.arrays import Float64Array
from repro.classic.deep import builders, empowerment
from repro.classic.deep.networks import predict_outputs
from repro.classic.deep.task_emulator import make_observations
from repro.classic.deep.tasks import Grid
from repro.classic.resources import track_progress
from repro.classic.result import Panel, StudyResult

_WALL_ROWS = ["." * 9 + "#" + "." * 9] * 4
GRIDS = {"one_room": Grid(["." * 11] * 11), "two_rooms": Grid([*_WALL_ROWS, "." * 19, *_WALL_ROWS])}
PUBLISHED_R_SQUARED = {"two_rooms": 0.90}
HORIZON, NUM_ENVS, HIDDEN_SIZES = 5, 1024, (128, 128)


def estimate_empowerment(grid: Grid, episodes: int, rng: Generator) -> Float64Array:
    """Train on `episodes` action sequences, and return the estimated empowerment [S] of each cell of `grid`."""
    task, rollout_count = empowerment.ActionSequenceTask(grid, HORIZON), math.ceil(episodes / NUM_ENVS)
    settings = builders.make_ppo_settings(
        rollout_steps=HORIZON, minibatches=8, optimizer=builders.make_adam_settings(3e-3)
    )
    with builders.seed_torch(rng):
        network = empowerment.EmpowermentNetwork(task, HIDDEN_SIZES)
        trainer = builders.build_trainer(
            empowerment.EmpowermentLearner, settings, builders.make_stream(1.0), network, task, NUM_ENVS
        )
    assert isinstance(trainer.learner, empowerment.EmpowermentLearner)
    for completed_count, _ in enumerate(builders.iterate_rollouts(trainer, rollout_count), 1):
        trainer.learner.descent.scale_learning_rate(1 - completed_count / rollout_count)
        trainer.learner.uniform_weight = max(0.5 - 0.7 * completed_count / rollout_count, 0)
    _, values = predict_outputs(network, make_observations(task, task.make_start_states(grid.states)))
    return values[:, 0].double().numpy()


def run_experiment(rng: Generator, episodes: int) -> StudyResult:
    """Compare the estimate from `episodes` action sequences with the exact value, on each of `GRIDS`."""
    rows, panels = [], []
    for name, grid in track_progress(GRIDS.items()):
        exact, learned = empowerment.compute_exact_empowerment(grid, HORIZON), estimate_empowerment(grid, episodes, rng)
        rows.append(
            {
                "grid": name,
                "r_squared": float(np.corrcoef(exact, learned)[0, 1] ** 2),
                "published": PUBLISHED_R_SQUARED.get(name),
                "mean_error": float((learned - exact).mean()),
                "exact_peak": float(exact.max()),
                "learned_peak": float(learned.max()),
                "peak_cell": tuple(grid.cells[learned.argmax()].tolist()),
                "exact_at_rest": float(exact[empowerment.ascend_greedily(grid, learned)].mean()),
            }
        )
        middle_row_mask = grid.cells[:, 0] == grid.cells[:, 0].max() // 2
        curves = {"exact": exact[middle_row_mask], "learned": learned[middle_row_mask]}
        panels.append(Panel(f"The middle row of {name}", "column", "nats", curves, x=grid.cells[middle_row_mask, 1]))
    return StudyResult(
        {f"Empowerment over {HORIZON} steps, learned from {episodes:,} action sequences": rows},
        "One run on each grid, in nats. r_squared is the squared correlation with the exact value over the cells. "
        "peak_cell is the row and column of the largest estimate. exact_at_rest is the mean exact value of the cells "
        "where greedy ascent on the estimate ends. Published: Mohamed and Rezende 2015, on their own grid.",
        panels,
        {"grids": rows},
    )
