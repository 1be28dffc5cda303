"""Selection of the benchmarks, and output of their tables."""

import json
import os
import platform
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

from rich import box
from rich.console import Console
from rich.table import Table

from repro.allocation import require_memory
from repro.bench.bonuses import benchmark_bonuses, benchmark_counts
from repro.bench.deduplication import benchmark_deduplication
from repro.bench.emulation import benchmark_emulation, list_benchmark_games, resolve_benchmark_game
from repro.bench.exploration import benchmark_exploration
from repro.bench.training import benchmark_training
from repro.emulators.backends import count_usable_cores
from repro.emulators.games import is_atari
from repro.errors import SettingError, require_extra
from repro.papers.go_explore.cells import DOMAIN_CELLS
from repro.runs.display import log_info
from repro.runs.outputs import OutputDirectory
from repro.validation import PositiveFloat, PositiveInt, Seed, ThreadCount

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class BenchSettings:
    """The settings of `repro bench`, which its bench.yaml describes."""

    parts: list[Literal["emulation", "training", "deduplication", "bonuses", "counts", "exploration"]]
    games: list[str] | Literal["all"]
    sizes: list[PositiveInt]
    training_envs: PositiveInt
    workloads: list[str]
    deep_workloads: list[str]
    bonuses: list[str] | None
    bonus_rollout_steps: PositiveInt
    key_counts: list[PositiveInt]
    archive_sizes: list[PositiveInt]
    seconds: PositiveFloat
    device: str
    threads: ThreadCount | None
    seed: Seed
    out: str


def run_benchmarks(settings: BenchSettings) -> dict[str, Rows]:
    """Run the benchmarks in `settings.parts`, print their tables, write summary.json and return the rows by part."""
    games = list_benchmark_games() if settings.games == "all" else list(map(resolve_benchmark_game, settings.games))
    atari_games = list(filter(is_atari, games))
    if not atari_games and (atari_parts := set(settings.parts) & {"training", "bonuses", "exploration"}):
        raise SettingError(
            f"The {min(atari_parts)} benchmark needs an Atari game in games=. Add one, or use parts=[emulation]."
        )
    threads, seconds = settings.threads or count_usable_cores(), settings.seconds
    if "training" in settings.parts:
        require_extra("sb3", "stable-baselines3", "The training benchmark")
    largest_allocations = {
        "counts": {f"key_counts={settings.key_counts}": 50 * max(settings.key_counts, default=0)},
        "exploration": {f"archive_sizes={settings.archive_sizes}": 1000 * sum(settings.archive_sizes)},
        "emulation": {f"sizes={settings.sizes}": 1_000_000 * max(settings.sizes, default=0)},
    }
    for part in settings.parts:
        require_memory(largest_allocations.get(part, {}))
    outputs = OutputDirectory(Path(settings.out), "bench")
    outputs.require_writable("summary.json")
    measurements = {
        "emulation": lambda: [
            row for game in games for row in benchmark_emulation(game, settings.sizes, threads, seconds)
        ],
        "training": lambda: [
            row
            for game in atari_games[:1]
            for row in benchmark_training(game, settings.training_envs, settings.device, threads, 5 * seconds)
        ],
        "deduplication": lambda: benchmark_deduplication(
            settings.workloads, settings.deep_workloads, threads, 2 * seconds
        ),
        "bonuses": lambda: benchmark_bonuses(
            atari_games[0],
            settings.bonuses,
            settings.training_envs,
            settings.bonus_rollout_steps,
            settings.device,
            threads,
            seconds,
        ),
        "counts": lambda: benchmark_counts(settings.key_counts, seconds),
        "exploration": lambda: [
            row
            for game in atari_games
            if game in DOMAIN_CELLS and settings.archive_sizes
            for row in benchmark_exploration(game, settings.archive_sizes, threads, 2 * seconds)
        ],
    }
    host = f"{threads} of {os.cpu_count()} cores, {platform.machine()}"
    log_info(f"Timing on {host}. Throughput is in emulator frames per second. Other load will distort it.")
    results: dict[str, Rows] = {}
    for part in settings.parts:
        results[part] = measurements[part]()
        for _, table_rows in groupby(results[part], lambda row: "backend" in row):
            Console(width=160).print(_build_table(part, list(table_rows)))
    outputs.write("summary.json", (json.dumps({"machine": host, **results}, indent=1) + "\n").encode())
    return results


def _build_table(title: str, rows: Rows) -> Table:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD)
    for index, name in enumerate(columns):
        table.add_column(name.replace("_", " "), justify="right" if index else "left")
    for row in rows:
        table.add_row(*(_format_cell(name, row.get(name)) for name in columns))
    return table


def _format_cell(name: str, value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:.2f}x" if name.endswith("ratio") else f"{value:,.0f}"
