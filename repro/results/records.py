"""Validated, in-memory records of a stored run: its settings, summary, curves and evaluations."""

import re
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from repro import paths
from repro.arrays import Float64Array
from repro.documents import read_json
from repro.emulators.games import resolve_env_name
from repro.envs.protocol import Protocol
from repro.errors import ReproError
from repro.runs.directory import RunDirectory
from repro.runs.episode_statistics import RECENT_EPISODES
from repro.runs.migrations.directories import migrate_evaluation
from repro.runs.progress_table import ProgressTable
from repro.runs.settings import ExploreSettings, TrainSettings
from repro.runs.stored_settings import read_settings
from repro.validation import validate

_COLUMNS = ("frames", "seconds", "episodes", "score_mean", "score_best", "rooms")
_MAX_MAGNITUDE = 1e18


@dataclass(frozen=True)
class Evaluation:
    """The episode scores of one evaluation of a policy that was trained for `trained_frames`."""

    game: str
    protocol: Protocol
    trained_frames: int
    scores: list[float]
    greedy: bool = False
    env_code_sha256: str | None = None


@dataclass(frozen=True)
class RunRecord:
    """The content of a run directory or a release."""

    path: Path
    settings: TrainSettings | ExploreSettings
    summary: dict[str, Any]
    curves: dict[str, Float64Array]
    """Columns of progress.csv. An empty cell is NaN."""
    released: bool
    evaluations: list[Evaluation] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The name of a release, or the path of any other run."""
        return self.path.name if self.released else str(self.path)

    @property
    def release_group(self) -> str | None:
        """The name that the releases of several seeds share, `NAME` for `NAME-seed1`. None for any other run."""
        return re.sub(r"-seed\d+$", "", self.path.name) if self.released else None

    @property
    def frames(self) -> int:
        """The frame count of the last logged row."""
        return int(self.curves["frames"][-1])

    @property
    def score_column(self) -> str:
        """The column of progress.csv that is reported as the score."""
        return _get_score_column(self.settings)

    def get_values_at(self, column: str, frames: ArrayLike, smoothing_frames: float = 0) -> Float64Array:
        """Return the last value of `column` logged at or before each of `frames`, or NaN before the first row.

        With `smoothing_frames`, a row's value is the mean of the values that were logged within that many frames
        up to it.
        """
        row_frames, values = self.curves["frames"], self.curves[column]
        if smoothing_frames >= 1:
            starts = np.searchsorted(row_frames, row_frames - smoothing_frames, side="right")
            sums, counts = (np.cumsum([0, *terms]) for terms in (np.nan_to_num(values), ~np.isnan(values)))
            with np.errstate(invalid="ignore"):  # a window without a value is NaN
                values = (sums[1:] - sums[starts]) / (counts[1:] - counts[starts])
        return np.concatenate([[np.nan], values])[np.searchsorted(row_frames, frames, side="right")]

    def compute_max_mean_score(self, frames: int) -> float:
        """Return the maximum of `score_mean` up to `frames`, or NaN.

        Only means over a full window of episodes count. Otherwise one high first score could be the maximum.
        """
        row_mask = (self.curves["frames"] <= frames) & (self.curves["episodes"] >= RECENT_EPISODES)
        means = list(self.curves["score_mean"][row_mask])
        if self.summary.get("frames", np.inf) <= frames and self.summary.get("score_mean_max") is not None:
            means.append(self.summary["score_mean_max"])  # it also covers the episodes between rows
        return float(max(means, default=np.nan))


def load_record(path: Path) -> RunRecord:
    """Load the run at `path`. Raise if it is not a training or exploration run."""
    if not (record := find_record(RunDirectory(path))):
        raise ReproError(f"{path} is not a training or exploration run.")
    return record


def _read_summary(directory: RunDirectory) -> dict[str, Any]:
    summary = dict(read_json(directory.summary)) if directory.summary.exists() else {}
    for name in ("frames", "score_mean_max"):
        if not isinstance(value := summary.get(name), int | float | None):
            raise ReproError(f"{name} in {directory.summary.name} is not a number")
        _require_in_range([value or 0], f"{name} in {directory.summary.name}")
    return summary


def find_record(directory: RunDirectory, extra_column: str | None = None) -> RunRecord | None:
    """Load the run in `directory`, or return None if it holds other output. Raise if a file is invalid.

    Its `curves` have the columns that every report reads, and `extra_column`.
    """
    summary = _read_summary(directory)
    if not (stored := read_settings(directory)):
        return None
    path, settings = directory.path, replace(stored[0], out=str(directory.path))
    resolve_env_name(settings.env)  # raises for an unknown game
    released = path.resolve().parent == paths.RELEASED.resolve()
    curves = _read_curves(directory.progress, summary.get("frames"), _get_score_column(settings), extra_column)
    record = RunRecord(path, settings, summary, curves, released)
    if isinstance(settings, TrainSettings):
        for file in sorted(path.glob("evaluation*.json"), key=lambda file: file.stem):
            document = migrate_evaluation(read_json(file), asdict(settings.protocol))
            record.evaluations.append(parse_evaluation(document, document["protocol_settings"]))
    return record


def parse_evaluation(summary: dict[str, Any], protocol: dict[str, Any]) -> Evaluation:
    """Validate the stored `summary` and `protocol` of an evaluation."""
    scores, trained_frames = [float(score) for score in summary["scores"]], int(summary["trained_frames"])
    if not scores:
        raise ReproError("an evaluation has no scores")
    _require_in_range([*scores, trained_frames], "scores or trained_frames")
    game, greedy = resolve_env_name(summary["env"]), bool(summary.get("greedy"))
    return Evaluation(
        game, validate(Protocol, protocol), trained_frames, scores, greedy, summary.get("env_code_sha256")
    )


def _get_score_column(settings: TrainSettings | ExploreSettings) -> str:
    return "score_mean" if isinstance(settings, TrainSettings) else "score_best"


def _read_curves(
    file: Path, saved_frames: int | None, score_column: str, extra_column: str | None
) -> dict[str, Float64Array]:
    table = ProgressTable.read(file, saved_frames)
    if not max(table.rows, default=0):
        raise ReproError(f"{file.name} has no rows yet")
    if table.find_column(score_column) is None:
        raise ReproError(f"{file.name} has no column `{score_column}`")
    if 0 in table.rows:
        raise ReproError(f"{file.name} has a row with frames=0")
    curves = {name: np.array(table.parse_column(name)) for name in filter(None, (*_COLUMNS, extra_column))}
    for name, values in curves.items():
        _require_in_range(values, f"{name} in {file.name}")
    return curves


def _require_in_range(values: ArrayLike, description: str) -> None:
    """Raise if `values` would overflow in the statistics or the axes. NaN, a missing value, is accepted."""
    if (np.abs(np.asarray(values, float)) > _MAX_MAGNITUDE).any():
        raise ReproError(f"{description} exceeds {_MAX_MAGNITUDE:g}")
