"""Throughput of complete CPU training iterations with deduplicated and with dense networks."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from repro.arrays import Uint8Array
from repro.bench.emulation import find_deep_states
from repro.bench.timing import Workload, measure_throughput
from repro.config import load_train_settings
from repro.demonstrations import demonstration
from repro.learners.dqn import DqnLearner
from repro.runs import builders
from repro.runs.settings import TrainSettings


def benchmark_deduplication(
    workloads: Sequence[str], deep_workloads: Sequence[str], threads: int, seconds: float
) -> list[dict[str, Any]]:
    """Return one row for each workload, which is a string of overrides for `repro train`.

    Each rollout of `deep_workloads` starts from states sampled from the rooms of an Atari game.
    """
    cases = [(workload, False) for workload in workloads] + [(workload, True) for workload in deep_workloads]
    rows = []
    for workload, is_deep in cases:
        overrides = [*workload.split(), "device=cpu", f"threads={threads}"]
        dense, deduplicated = (load_train_settings([*overrides, f"deduplicate={enabled}"]) for enabled in (False, True))
        states = find_deep_states(dense.env) if is_deep else None
        with ExitStack() as resources:
            variants = {"dense": dense, "deduplicated": deduplicated}
            throughputs = measure_throughput(
                {name: _build_workload(settings, states, resources) for name, settings in variants.items()}, seconds
            )
        ratio = throughputs["deduplicated"] / throughputs["dense"]
        rows.append(
            {"workload": workload, "start": "deep" if is_deep else "reset", **throughputs, "dense_ratio": ratio}
        )
    return rows


def _build_workload(settings: TrainSettings, start_states: Uint8Array | None, resources: ExitStack) -> Workload:
    """Return a function that runs one iteration in which every network trains, from `start_states` if given."""
    demos = demonstration.find_demonstrations(settings.demos, settings.env) if settings.takes_demonstrations else []
    trainer = builders.build_trainer(settings, builders.make_accelerator(settings), "auto", demos, resources)
    frames, rng = settings.learner.policy_start_frames, np.random.default_rng(0)
    if settings.warmup_steps and settings.supports_warmup:
        trainer.warm_up()
    while isinstance(learner := trainer.learner, DqnLearner) and (
        not len(learner.replay) or learner.replay.steps_added * settings.protocol.skip < frames
    ):
        trainer.run_iteration(frames)

    def run_iteration() -> int:
        nonlocal frames
        if start_states is not None:
            trainer.emulator.restore(np.arange(settings.num_envs), rng.choice(start_states, settings.num_envs))
        iteration = trainer.run_iteration(frames)
        frames += iteration.frames
        return iteration.frames

    return run_iteration
