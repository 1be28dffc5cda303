"""Throughput of PPO with each bonus, under one protocol and policy, and of the count table."""

import torch

from repro import paths
from repro.bench.timing import measure_throughput
from repro.bench.training import measure_phases
from repro.bonuses.counting import Counts
from repro.config import load_train_settings

VISITS_PER_CALL = 16_384


def benchmark_bonuses(
    game: str, names: list[str] | None, num_envs: int, rollout_steps: int, device: str, threads: int, seconds: float
) -> list[dict[str, float | str]]:
    """Return one row for `bonus=none` and one for each of `names` (default: all), each timed for `seconds`."""
    common_overrides = f"paper=none recipe=grid env={game} num_envs={num_envs} device={device} threads={threads}"
    common_overrides += f" learner.rollout_steps={rollout_steps} learner.minibatches=1"
    default_names = [name for name in paths.list_config_names("bonus") if name not in ("none", "own")]
    selected_names = names or sorted([*default_names, f"pixelcnn bonus.batch={num_envs}"])
    rows_by_bonus = {}
    for bonus in ["none", *selected_names]:
        settings = load_train_settings(f"{common_overrides} bonus={bonus}".split())
        rows_by_bonus[bonus] = measure_phases(settings, "auto", seconds)[1]
    return [
        {
            "bonus": bonus,
            "frames_per_second": row["frames_per_second"],
            "bare_learner_ratio": row["frames_per_second"] / rows_by_bonus["none"]["frames_per_second"],
            "bonus_percent": row["bonus_percent"],
        }
        for bonus, row in rows_by_bonus.items()
    ]


def benchmark_counts(sizes: list[int], seconds: float) -> list[dict[str, float | str]]:
    """Return the visits per second for tables of `sizes` keys. Keys are sampled uniformly, the cache's worst case."""
    rows: list[dict[str, float | str]] = []
    for size in sizes:
        counts, keys = Counts(), torch.randint(2**62, (size,))
        for chunk in keys.split(VISITS_PER_CALL):
            counts.visit(chunk)

        def visit_keys(counts: Counts = counts, keys: torch.Tensor = keys) -> int:
            return len(counts.visit(keys[torch.randint(len(keys), (VISITS_PER_CALL,))]))

        rows.append({"keys": size, "visits_per_second": measure_throughput({"counts": visit_keys}, seconds)["counts"]})
    return rows
