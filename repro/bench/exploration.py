"""Throughput of Go-Explore's complete loop against raw emulator stepping, by archive size."""

from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import torch

from repro.bench.timing import Workload, measure_throughput
from repro.config import load_explore_settings
from repro.papers.go_explore.cells import DomainCell
from repro.papers.go_explore.explorer import Explorer
from repro.papers.go_explore.rollouts import sample_random_actions
from repro.runs.exploring import make_explorer

_WARMUP_FRAMES = 1_000_000


def benchmark_exploration(game: str, archive_sizes: list[int], threads: int, seconds: float) -> list[dict[str, Any]]:
    """Return one row for each of `archive_sizes`, timing `game` with domain cells for `seconds`."""
    settings = load_explore_settings([f"env={game}", "cells=domain", f"threads={threads}"])
    with ExitStack() as resources:
        explorers = {size: resources.enter_context(closing(make_explorer(settings, "auto"))) for size in archive_sizes}
        for size, explorer in explorers.items():
            frames = 0
            while frames < _WARMUP_FRAMES:
                frames += explorer.run_iteration()
            pad_archive(explorer, size)
        workloads = {str(size): explorer.run_iteration for size, explorer in explorers.items()}
        throughputs = measure_throughput(workloads | {"raw": _make_raw_workload(explorers[archive_sizes[0]])}, seconds)
    return [
        {
            "game": game,
            "cells": size,
            "archive_MB": explorer.archive.nbytes / 1e6,
            "frames_per_second": throughputs[str(size)],
            "raw_stepping": throughputs["raw"],
            "raw_ratio": throughputs[str(size)] / throughputs["raw"],
        }
        for size, explorer in explorers.items()
    ]


def pad_archive(explorer: Explorer, size: int) -> None:
    """Grow the archive to at least `size` cells with copies of its cells, each under a synthetic `keys_held` value."""
    archive = explorer.archive
    real_rows = archive.take(archive["key"] >= 0)
    cells, copy_count = DomainCell.unpack(real_rows.pop("key")), 0
    while len(archive) < size:
        copy_count += 1
        rows = archive.get_or_add_rows(cells._replace(keys_held=32**3 + copy_count).pack())
        for name, column in real_rows.items():
            archive[name][rows] = column
        explorer.sampler.update(rows)


def _make_raw_workload(explorer: Explorer) -> Workload:
    """Return a workload of the same random rollouts from the same cells, without recording or idle environments."""
    emulator, settings = explorer.emulator, explorer.settings

    def roll_out() -> int:
        rows = explorer.sampler.sample_rows(settings.batch, explorer.generator)
        emulator.restore(np.arange(len(rows)), explorer.archive["snapshot"][rows])
        actions = sample_random_actions(
            explorer.generator, settings.rollout_steps, len(rows), emulator.num_actions, settings.repeat_probability
        )
        step_count, game_over = 0, emulator.buffers.game_over.numpy()
        for frames in torch.from_numpy(actions)[..., None].expand(-1, -1, settings.skip):
            step_count += len(rows) - int(game_over.sum())
            emulator.step(frames)
        return step_count * settings.skip

    return roll_out
