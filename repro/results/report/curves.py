"""The points of the learning curves: a statistic of the seeds with its bootstrap band, and the published results."""

from dataclasses import dataclass

import numpy as np

from repro.arrays import Float64Array
from repro.evaluation.statistics import STATISTICS, compute_band
from repro.results import published
from repro.results.report.experiments import Experiment
from repro.results.report.options import ReportOptions
from repro.results.report.panels import Panel

POINT_COUNT = 200
MAX_LINEAR_AXIS_RATIO = 5
"""The frame axis is logarithmic if the ratio of the longest to the shortest curve exceeds this."""
_LOG_AXIS_START_FRACTION = 0.02
"""A logarithmic axis starts at this fraction of the shortest curve. Otherwise the first episodes would dominate it."""


@dataclass(frozen=True)
class Curve:
    """One experiment's `center` [points] at `frames`, with the bounds of its 95% `band` if it has several runs."""

    experiment: Experiment
    frames: Float64Array
    center: Float64Array
    band: tuple[Float64Array, Float64Array] | None
    continuations: list[tuple[Float64Array, Float64Array]]
    """The frames and values of each run beyond the end of the shortest."""
    published_points: list[tuple[int, float]]


@dataclass(frozen=True)
class Plot:
    """The curves of one pair of axes."""

    title: str
    column: str
    metric_title: str
    curves: list[Curve]
    is_logarithmic: bool


def build_plot(panel: Panel, column: str, metric_title: str, options: ReportOptions) -> Plot:
    """Return the curve of `column` for each experiment of `panel`."""
    all_points = [_get_published_points(each, column) if options.published else [] for each in panel.experiments]
    lengths = [experiment.frames for experiment in panel.experiments]
    shortest, longest = min(lengths), max(lengths + [frames for points in all_points for frames, _ in points])
    is_logarithmic = longest > MAX_LINEAR_AXIS_RATIO * shortest
    make_grid = np.geomspace if is_logarithmic else np.linspace
    curves = []
    for experiment, points in zip(panel.experiments, all_points, strict=True):
        first_frames = min(run.curves["frames"][0] for run in experiment.runs)
        start_frames = max(first_frames, is_logarithmic * shortest * _LOG_AXIS_START_FRACTION)
        frames = np.unique(make_grid(start_frames, experiment.frames, POINT_COUNT).round())
        values = experiment.get_values_at(column, frames, options.smoothing)
        finite_mask = np.isfinite(values).all(axis=0)
        frames, values = frames[finite_mask], values[:, finite_mask]
        center = STATISTICS[options.statistic](values, axis=0)
        band = compute_band(values, options.statistic, options.seed) if len(values) > 1 and len(frames) else None
        continuations = []
        for run in experiment.runs:
            if run.frames > experiment.frames:
                extra_frames = make_grid(experiment.frames, run.frames, POINT_COUNT)
                continuations.append((extra_frames, run.get_values_at(column, extra_frames, options.smoothing)))
        curves.append(Curve(experiment, frames, center, band, continuations, points))
    return Plot(panel.title, column, metric_title, curves, is_logarithmic)


def _get_published_points(experiment: Experiment, column: str) -> list[tuple[int, float]]:
    result: published.Result = experiment.comparison["published"] or {}
    if column == "rooms":
        return [(frames, rooms) for frames, _, rooms in result.get("curve", []) if rooms]
    return list(published.get_score_curve(result).items()) if column == "score_mean" else []
