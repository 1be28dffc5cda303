"""Results of the studies that measure the episodes needed to solve a task as a function of its size."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from repro.classic.result import Panel, StudyResult


def build_sample_complexity_result(
    title: str,
    size_name: str,
    sizes: Sequence[int],
    methods: Sequence[str],
    episode_counts: ArrayLike,
    max_episodes: int,
    notes: str,
) -> StudyResult:
    """Tabulate and plot the median episode count of each of `methods` against `sizes`.

    `episode_counts` is [sizes, runs, methods], with infinity where a run did not solve its task within `max_episodes`.
    """
    episode_counts = np.asarray(episode_counts)
    medians = np.quantile(episode_counts, 0.5, axis=1, method="lower")
    solved_counts = np.isfinite(episode_counts).sum(1)
    rows, summary_rows = [], []
    for size, row, counts in zip(sizes, medians, solved_counts.tolist(), strict=True):
        median = {name: int(value) if value < math.inf else None for name, value in zip(methods, row, strict=True)}
        count = dict(zip(methods, counts, strict=True))
        cells = {name: f"{f'{median[name]:,}' if median[name] else 'unsolved'} ({count[name]})" for name in methods}
        rows.append({size_name: size} | cells)
        summary_rows.append({size_name: size, "median_episodes": median, "runs_solved": count})
    curves = dict(zip(methods, medians.clip(max=max_episodes).T, strict=True))
    y_label = f"episodes, up to {max_episodes:,}"
    return StudyResult(
        {f"Episodes to solve {title}": rows},
        f"Medians of {episode_counts.shape[1]:,} runs. In parentheses: the number of runs that solved the task within "
        f"{max_episodes:,} episodes. {notes}",
        [Panel(title[0].upper() + title[1:], size_name, y_label, curves, x=sizes, y_scale="log")],
        {"races": summary_rows},
    )
