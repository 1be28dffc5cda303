"""Bootstrap confidence intervals and the interquartile mean of scores."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import bootstrap, trim_mean

_TRIM_FRACTION = 0.25
STATISTICS: dict[str, Callable[..., Any]] = {"mean": np.mean, "iqm": partial(trim_mean, proportiontocut=_TRIM_FRACTION)}
"""Functions of an array and an `axis`, by name."""


def compute_mean_interval(scores: Sequence[float], seed: int = 0) -> tuple[float, float] | None:
    """Return the 95% percentile-bootstrap interval of the mean of `scores`, or None for fewer than two scores."""
    if len(scores) < 2:
        return None
    low, high = _bootstrap_interval([scores], np.mean, seed)
    return float(low), float(high)


def compute_band(
    curves: NDArray[np.float64], statistic: str, seed: int = 0
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the two 95% bounds [points] of `statistic` of `curves` [runs, points], resampling whole runs."""
    return _bootstrap_interval([curves], STATISTICS[statistic], seed, resample_count=1000)


def compute_interquartile_mean(scores: Sequence[float]) -> float:
    """Return the mean of `scores` without the lowest and highest quarter, each rounded down (Agarwal et al. 2021)."""
    return float(trim_mean(scores, _TRIM_FRACTION))


def compute_interquartile_interval(
    scores_by_game: Sequence[Sequence[float]], seed: int = 0
) -> tuple[float, float] | None:
    """Return the 95% interval of the interquartile mean over all games, by a bootstrap stratified by game.

    Return None if a game has fewer than two scores.
    """
    if min(map(len, scores_by_game)) < 2:
        return None
    low, high = _bootstrap_interval(
        scores_by_game, lambda *games, axis: trim_mean(np.concatenate(games, axis), _TRIM_FRACTION, axis), seed
    )
    return float(low), float(high)


def _bootstrap_interval(
    samples: Sequence[Any], statistic: Callable[..., Any], seed: int, resample_count: int = 9999
) -> Any:
    rng = np.random.default_rng(seed)
    result = bootstrap(samples, statistic, n_resamples=resample_count, method="percentile", batch=500, rng=rng)
    return result.confidence_interval
