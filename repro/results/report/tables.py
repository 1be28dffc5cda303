"""The tables and notes of the report, as rows of formatted cells, and the unrounded results in them."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from repro.evaluation import statistics
from repro.results import published
from repro.results.formatting import (
    MISSING,
    describe_result,
    format_percent,
    format_published_score,
    get_room_label,
    list_caveats,
)
from repro.results.report.experiments import Experiment
from repro.results.report.labels import build_labels
from repro.results.report.names import get_game_title, make_printable
from repro.results.report.options import ReportOptions
from repro.results.report.panels import Panel, describe_protocol
from repro.runs.display import format_count, format_duration, format_score
from repro.runs.settings import ExploreSettings, TrainSettings

Row = dict[str, str]
MIN_INTERQUARTILE_COUNT = 4
TRAINING, EVALUATION, GREEDY_EVALUATION, AGGREGATE = "training", "evaluation", "greedy evaluation", "across games"
_MAX_LISTED_SETTINGS = 4


class Estimate(NamedTuple):
    """A statistic, with the bounds of its 95% bootstrap interval if there are several samples."""

    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Result:
    """The statistics of `count` runs at `frames`, or of `count` episodes if `kind` is an evaluation."""

    kind: str
    game: str
    protocol: str
    label: str
    metric: str
    frames: int
    count: int
    mean: Estimate | None
    iqm: Estimate | None


@dataclass(frozen=True)
class Section:
    """One section of the report. `tables` are rendered as HTML and Markdown, and `results` as CSV and LaTeX."""

    title: str
    subtitle: str
    tables: list[list[Row]]
    notes: list[str]
    results: list[Result]


def build_section(panel: Panel, options: ReportOptions) -> Section:
    """Return the tables of runs and evaluations in `panel`, with their notes."""
    entries = [_build_run_entry(panel, experiment, options.seed) for experiment in panel.experiments]
    entries += [entry for experiment in panel.experiments for entry in _build_evaluation_entries(experiment, options)]
    tables = [
        [row for row, result in entries if result.kind == kind] for kind in (TRAINING, EVALUATION, GREEDY_EVALUATION)
    ]
    notes = {note for experiment in panel.experiments for note in _list_notes(experiment)}
    subtitle = panel.subtitle if panel.experiments[0].reports_score else f"{panel.metric_title}: {panel.subtitle}"
    tables = [_drop_empty_columns(rows) for rows in tables if rows]
    return Section(panel.title, subtitle, tables, sorted(notes), [result for _, result in entries])


def build_cross_game_section(panels: Sequence[Panel], options: ReportOptions) -> Section | None:
    """Return a section with the interquartile mean of each configuration that ran on several games, if there is one."""
    groups: dict[str, list[Experiment]] = defaultdict(list)
    for experiment in (experiment for panel in panels if not panel.is_exploration for experiment in panel.experiments):
        can_normalize = experiment.reports_score and published.normalize_score(experiment.settings.env, 0) is not None
        if not experiment.is_released and (can_normalize or not options.normalize):
            values = experiment.group_values if options.group_by else experiment.identity
            groups[json.dumps([values, describe_protocol(experiment.protocol)], sort_keys=True)].append(experiment)
    members = [group for group in groups.values() if len(group) > 1]
    if not members:
        return None
    metric = (
        "Human-normalized score" if options.normalize else next(p for p in panels if not p.is_exploration).metric_title
    )
    results = []
    for experiments, default_label in zip(members, build_labels([group[0] for group in members]), strict=True):
        frames, first = min(experiment.frames for experiment in experiments), experiments[0]
        strata: list[list[Any]] = [
            [
                published.normalize_score(experiment.settings.env, value) if options.normalize else value
                for value in experiment.get_values_at(experiment.column, frames)
            ]
            for experiment in experiments
        ]
        if iqm := _estimate_interquartile_mean(strata, options.seed):
            games = ", ".join(_get_game_title(experiment.settings.env, options) for experiment in experiments)
            label = next((each.label for each in experiments if each.custom_rank is not None), default_label)
            count = sum(map(len, strata))
            results.append(
                Result(AGGREGATE, games, describe_protocol(first.protocol), label, metric, frames, count, None, iqm)
            )
    format_value = "{:.1%}".format if options.normalize else format_score
    rows = [
        {
            "Run": result.label,
            "Protocol": result.protocol,
            "Games": result.game,
            "Runs": str(result.count),
            "Frames": format_count(result.frames),
            "Interquartile mean": _format_value(result.iqm, format_value),
            "95% interval": _format_interval(result.iqm, format_value),
        }
        for result in results
    ]
    subtitle = "Final means, human-normalized: 0% is a random policy and 100% a human tester."
    subtitle = subtitle if options.normalize else f"{metric}: final values, not normalized."
    notes = ["The interval is a percentile bootstrap over runs, stratified by game."]
    return Section("Across games", subtitle, [_drop_empty_columns(rows)], notes, results) if rows else None


def _build_run_entry(panel: Panel, experiment: Experiment, seed: int) -> tuple[Row, Result]:
    frames, paper_frames, protocol = experiment.frames, experiment.paper_frames, describe_protocol(experiment.protocol)
    values = experiment.get_values_at(experiment.column, frames).tolist()
    estimates = _estimate_mean(values, seed), _estimate_interquartile_mean([values], seed)
    result = Result(
        TRAINING, panel.title, protocol, experiment.label, panel.metric_title, frames, len(values), *estimates
    )
    seconds = experiment.get_values_at("seconds", frames).mean()
    is_trajectory = panel.is_exploration and experiment.reports_score
    row = {
        "Run": experiment.label,
        "Seeds": str(len(experiment.runs)),
        "Frames": format_count(frames),
        "Of the paper's": format_percent(frames / paper_frames) if paper_frames else MISSING,
        "Time": format_duration(seconds) if np.isfinite(seconds) else MISSING,
        **_build_statistics_cells("Best trajectory" if is_trajectory else "Final mean", result),
        "Maximum over training": MISSING,
    }
    if not experiment.reports_score:
        return row, result
    if (experiment.comparison["published"] or {}).get("statistic") == published.TRAINING_MAXIMUM:
        row["Maximum over training"] = _format_mean([run.compute_max_mean_score(frames) for run in experiment.runs])
    if room_label := get_room_label(experiment.settings.env):
        row[room_label] = _format_mean(experiment.get_values_at("rooms", frames).tolist())
    if isinstance(experiment.settings, ExploreSettings):
        paper_result = None if experiment.mixed_names else published.find_exploration_result(experiment.settings)
        return row | {"Paper": (paper_result or {}).get("statement", MISSING)}, result
    return row | _build_paper_cells(experiment.comparison, frames), result


def _build_evaluation_entries(experiment: Experiment, options: ReportOptions) -> Iterable[tuple[Row, Result]]:
    for run in experiment.runs if experiment.reports_score else []:
        for evaluation in run.evaluations:
            assert isinstance(run.settings, TrainSettings)
            scores, frames, protocol = (
                evaluation.scores,
                evaluation.trained_frames,
                describe_protocol(evaluation.protocol),
            )
            kind, game = (
                GREEDY_EVALUATION if evaluation.greedy else EVALUATION,
                _get_game_title(evaluation.game, options),
            )
            is_other_code = evaluation.env_code_sha256 not in (None, run.settings.env_code_sha256)
            is_edited = is_other_code and evaluation.game == run.settings.env
            game += " (edited)" * is_edited
            is_as_trained = (evaluation.game, evaluation.protocol) == (run.settings.env, run.settings.protocol)
            label = experiment.label + f", seed {run.settings.seed}" * (len(experiment.runs) > 1)
            label += f", {protocol}" * (evaluation.protocol != run.settings.protocol)
            estimates = _estimate_mean(scores, options.seed), _estimate_interquartile_mean([scores], options.seed)
            result = Result(kind, game, protocol, label, "Score", frames, len(scores), *estimates)
            row = {
                f"{kind.capitalize()} of": experiment.label,
                "Seed": str(run.settings.seed),
                "Frames": format_count(frames),
                "Game and protocol": "as in training" if is_as_trained and not is_edited else f"{game}, {protocol}",
                "Episodes": str(len(scores)),
                **_build_statistics_cells("Mean", result),
            }
            if not evaluation.greedy:  # the papers' evaluations sample their actions
                row |= _build_paper_cells(
                    published.compare_with_paper(run.settings, evaluation.game, evaluation.protocol), frames
                )
            yield row, result


def _get_game_title(game: str, options: ReportOptions) -> str:
    return make_printable(options.labels.get(game, get_game_title(game)))


def _build_paper_cells(comparison: Mapping[str, Any], frames: int) -> Row:
    result = comparison["published"]
    if not result or "score" not in result:
        placeholder = "none for these settings" if comparison["unpublished_settings"] else MISSING
        return {"Paper at equal frames": MISSING, "Paper": "see the note" if result else placeholder}
    qualifiers = [result["statistic"]] * (result["statistic"] != published.FINAL_MEAN)
    qualifiers += [f"learner={result['other_learner']}"] if "other_learner" in result else []
    qualifiers += [f"evaluated with {override}" for override in published.get_evaluation_overrides(result)]
    qualifiers += ["second-hand"] * ("second_hand" in result)
    paper_score = published.interpolate_score(result, frames) if "curve" in result else None
    return {
        "Paper at equal frames": MISSING if paper_score is None else f"about {format_score(paper_score)}",
        "Paper": f"{format_published_score(result)} at {format_count(result['frames'])}"
        + f" ({', '.join(qualifiers)})" * bool(qualifiers),
    }


def _list_notes(experiment: Experiment) -> Iterable[str]:
    if names := experiment.mixed_names:
        omitted_count = len(names) - _MAX_LISTED_SETTINGS
        listed = ", ".join(names[:_MAX_LISTED_SETTINGS]) + f" and {omitted_count} more" * (omitted_count > 0)
        yield f"{experiment.label} pools runs that differ in {listed}."
    if experiment.reports_score and (result := experiment.comparison["published"]):
        yield " ".join(
            [f"Paper: {describe_result(result).rstrip('.')}. Source: {result['source']}.", *list_caveats(result)]
        )
    if max(run.frames for run in experiment.runs) > experiment.frames * published.EQUAL_FRAMES_RATIO:
        yield "Seeds of unequal length are compared at the frame count of the shortest."
    if experiment.name_fields.get("budget") == "smoke":
        yield "budget=smoke is a smoke test, and matches no paper's settings."
    if recipe := experiment.name_fields.get("recipe"):
        yield f"recipe={recipe} is our method, not the paper's."
    if isinstance(experiment.settings, ExploreSettings):
        yield "A trajectory is a deterministic action sequence. Its score is not a policy's."


def _format_mean(values: Sequence[float]) -> str:
    return format_score(float(np.mean(values))) if np.isfinite(values).all() else MISSING


def _estimate_mean(values: Sequence[float], seed: int) -> Estimate | None:
    if not np.isfinite(values).all():
        return None
    return Estimate(float(np.mean(values)), *(statistics.compute_mean_interval(values, seed) or ()))


def _estimate_interquartile_mean(strata: Sequence[Sequence[float]], seed: int) -> Estimate | None:
    pooled = [value for stratum in strata for value in stratum]
    if len(pooled) < MIN_INTERQUARTILE_COUNT or not np.isfinite(pooled).all():
        return None
    interval = statistics.compute_interquartile_interval(strata, seed)
    return Estimate(statistics.compute_interquartile_mean(pooled), *(interval or ()))


def _build_statistics_cells(mean_column: str, result: Result) -> Row:
    return {
        mean_column: _format_value(result.mean),
        "95% interval": _format_interval(result.mean),
        "Interquartile mean": _format_value(result.iqm),
        "IQM's 95% interval": _format_interval(result.iqm),
    }


def _format_value(estimate: Estimate | None, format_number: Callable[..., str] = format_score) -> str:
    return format_number(estimate.value) if estimate else MISSING


def _format_interval(estimate: Estimate | None, format_number: Callable[..., str] = format_score) -> str:
    return " to ".join(map(format_number, estimate[1:])) if estimate and estimate.low is not None else MISSING


def _drop_empty_columns(rows: list[Row]) -> list[Row]:
    """Return `rows` without the columns that have no value, except the score column."""
    column_names = [name for name in rows[0] if name == "Final mean" or any(row[name] != MISSING for row in rows)]
    return [{name: row[name] for name in column_names} for row in rows]
