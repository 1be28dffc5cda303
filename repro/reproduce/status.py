"""The progress of planned runs, compared with the papers' curves at equal frames."""

from collections.abc import Collection, Sequence

import numpy as np

from repro.config.overrides import index_overrides
from repro.errors import ReproError, SettingError
from repro.reproduce.locks import is_run_active
from repro.results import markdown, published
from repro.results.plan import PlannedRun
from repro.results.records import RunRecord, load_record
from repro.runs.display import format_count, format_duration, format_score
from repro.runs.settings import ExploreSettings

FLAG_SCORE_FRACTION = 0.5
FLAG_WINDOW_FRACTION = 0.2
"""A run is flagged if it scored below `FLAG_SCORE_FRACTION` of the paper over this last fraction of its frames."""
RATE_ROW_COUNT = 20
"""The rate is measured over this many of the last rows of progress.csv, since a run may move to other hardware."""
_READ_ERRORS = (ReproError, OSError, ValueError, KeyError, TypeError)


def is_finished(run: PlannedRun) -> bool:
    """Return whether the directory of `run` holds the planned experiment, checkpointed at its stop condition."""
    try:
        record = _read_record(run)
    except _READ_ERRORS:
        return False
    return record is not None and _has_reached_stop(run, record)


def is_below_curve(record: RunRecord, result: published.Result) -> bool:
    """Return whether every score in the flag window is below the flag fraction of a positive value of the curve."""
    frames, scores = record.curves["frames"], record.curves["score_mean"]
    first_row = np.searchsorted(frames, (1 - FLAG_WINDOW_FRACTION) * record.frames, side="right") - 1
    return bool(first_row >= 0) and all(
        (expected := published.interpolate_score(result, int(row_frames)) or 0) > 0
        and score < FLAG_SCORE_FRACTION * expected
        for row_frames, score in zip(frames[first_row:], scores[first_row:], strict=True)
    )


def format_status(runs: Sequence[PlannedRun], failed_names: Collection[str] = ()) -> str:
    """Return a Markdown table with one row for each of `runs`, followed by the warnings about them."""
    rows, warnings = [], []
    for run in runs:
        row, warning = _build_row(run)
        rows.append(row | {"State": "failed"} if run.name in failed_names else row)
        warnings += [f"{run.name}: {warning}"] if warning else []
    return "\n".join([markdown.format_table(rows, padded=True), *dict.fromkeys(warnings)])


def _build_row(run: PlannedRun) -> tuple[dict[str, str], str | None]:
    """Return the table row of `run`, and a warning if it is flagged or cannot be read."""
    planned_frames, is_active = run.entry.frames, is_run_active(run.directory)
    row = {
        "Run": run.name,
        "State": "running" if is_active else "pending",
        "Frames": f"0 of {format_count(planned_frames)}",
    }
    row |= dict.fromkeys(("Score", "Paper", "Frames/s", "Time left"), "-")
    try:
        record, result = _read_record(run), _find_published_result(run)
    except _READ_ERRORS as error:
        return row | {"State": "error"}, str(error)
    if result:
        row["Paper"] = _format_paper_score(result, min(record.frames, planned_frames) if record else planned_frames)
    if record is None:
        return row, None
    rate = _measure_rate(record)
    row["Frames"] = f"{format_count(record.frames)} of {format_count(planned_frames)}"
    row["Score"] = _format_score(record, result, planned_frames)
    row["Frames/s"] = format_count(rate) if rate else "-"
    if _has_reached_stop(run, record):
        row["State"] = "finished"
    else:
        row["State"] = "running" if is_active else "stopped"
        row["Time left"] = format_duration(max(planned_frames - record.frames, 0) / rate) if rate else "-"
    if result and is_below_curve(record, result):
        row["State"] += ", flagged"
        window = f"{FLAG_WINDOW_FRACTION:.0%}"
        return (
            row,
            f"below half of the paper's curve over the last {window} of its {format_count(record.frames)} frames.",
        )
    return row, None


def _read_record(run: PlannedRun) -> RunRecord | None:
    """Return None if the run has logged no row. Raise if its directory holds another experiment."""
    progress_path = run.directory / "progress.csv"
    if not progress_path.exists() or progress_path.read_bytes().count(b"\n") < 2:
        return None
    record = load_record(run.directory)
    if differences := run.settings.find_differences(record.settings):
        raise SettingError(f"{run.directory} differs from the plan in {', '.join(list(differences)[:5])}.")
    return record


def _has_reached_stop(run: PlannedRun, record: RunRecord) -> bool:
    """Uses summary.json, which describes the last checkpoint. progress.csv can be ahead of it."""
    levels = run.settings.levels if isinstance(run.settings, ExploreSettings) else None
    if levels and (record.summary.get("levels_finished") or 0) >= levels:
        return True
    return bool(record.summary.get("frames", 0) >= run.entry.frames)


def _find_published_result(run: PlannedRun) -> published.Result | None:
    """Return the paper's result for the bonus and environment of `run`. This project's own recipes have none."""
    if index_overrides(run.entry.arguments).get("recipe", "paper") != "paper":
        return None
    if isinstance(run.settings, ExploreSettings):
        return published.find_exploration_result(run.settings)
    result, differing_names = published.find_closest_result(run.settings)
    return None if "bonus.name" in differing_names else result


def _format_paper_score(result: published.Result, frames: int) -> str:
    """Format the paper's score at `frames`, or at the nearest point of its curve if `frames` is outside the curve."""
    if "score" not in result:
        return str(result.get("brief") or result["statement"])
    score = published.interpolate_score(result, frames)
    if score is None:
        frames, score = min(published.get_score_curve(result).items(), key=lambda point: abs(point[0] - frames))
    qualifier = {published.TRAINING_MAXIMUM: "maximum", published.EVALUATION_MEAN: "evaluation"}.get(
        result["statistic"]
    )
    qualifiers = ", ".join(filter(None, [qualifier, result.get("other_learner", "").upper()]))
    return f"{format_score(score)} at {format_count(frames)}" + (f" ({qualifiers})" if qualifiers else "")


def _format_score(record: RunRecord, result: published.Result | None, planned_frames: int) -> str:
    frames = record.frames if record.frames <= planned_frames * published.EQUAL_FRAMES_RATIO else planned_frames
    column = "score_best" if isinstance(record.settings, ExploreSettings) else "score_mean"
    score, room_count = (float(record.get_values_at(name, frames)) for name in (column, "rooms"))
    text = format_score(score if np.isfinite(score) else None)
    if (
        result
        and result.get("statistic") == published.TRAINING_MAXIMUM
        and np.isfinite(maximum := record.compute_max_mean_score(frames))
    ):
        text += f", maximum {format_score(maximum)}"
    return text + (f" (rooms: {room_count:.0f})" if np.isfinite(room_count) else "")


def _measure_rate(record: RunRecord) -> float | None:
    """Return the frames per second over the last `RATE_ROW_COUNT` rows."""
    frames, seconds = (np.append(0, record.curves[name])[-RATE_ROW_COUNT - 1 :] for name in ("frames", "seconds"))
    return float((frames[-1] - frames[0]) / (seconds[-1] - seconds[0])) if seconds[-1] > seconds[0] else None
