"""Pooling of runs into experiments, each of which is one curve and one table row."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from numpy import stack
from numpy.typing import ArrayLike

from repro.arrays import Float64Array
from repro.envs.protocol import Protocol
from repro.errors import make_unknown_name_error
from repro.results import published
from repro.results.records import RunRecord
from repro.results.report.options import ReportOptions
from repro.runs.settings import ExploreSettings, TrainSettings
from repro.validation import flatten

_DIGEST_LENGTH = 12


class EnvKey(NamedTuple):
    """Identifies a game by its name, and an environment file by its name and code instead of its path."""

    name: str
    code_hash: str


@dataclass
class Experiment:
    """Runs that differ only in their seed, or that have equal `group_values` for the settings in `group_by`."""

    runs: list[RunRecord]
    column: str
    """The column of progress.csv that is reported."""
    group_values: dict[str, Any]
    label: str = ""
    custom_rank: int | None = None
    """The index of the user's label for the experiment, if it has one."""

    @property
    def settings(self) -> TrainSettings | ExploreSettings:
        """The settings of the first seed."""
        return self.runs[0].settings

    @property
    def env_key(self) -> EnvKey:
        return _get_env_key(self.runs[0])

    @property
    def protocol(self) -> Protocol | None:
        """The protocol of training, or None for an exploration."""
        return _get_protocol(self.runs[0])

    @property
    def is_released(self) -> bool:
        return self.runs[0].released

    @property
    def reports_score(self) -> bool:
        """Whether `column` is the score."""
        return self.column == self.runs[0].score_column

    @property
    def frames(self) -> int:
        """The frame count of the shortest run, at which the seeds are compared."""
        return min(run.frames for run in self.runs)

    def get_values_at(self, column: str, frames: ArrayLike, smoothing_frames: float = 0) -> Float64Array:
        """Return `RunRecord.get_values_at` of each run, as [seeds, *frames.shape]."""
        return stack([run.get_values_at(column, frames, smoothing_frames) for run in self.runs])

    @cached_property
    def comparison(self) -> dict[str, Any]:
        """The result of `published.compare_with_paper`. Runs with different settings match no paper."""
        if isinstance(self.settings, TrainSettings) and not self.mixed_names:
            return published.compare_with_paper(self.settings)
        return {"published": None, "unpublished_settings": []}

    @property
    def paper_frames(self) -> int | None:
        """The frame count of the closest published result, or None if there is none."""
        if isinstance(self.settings, ExploreSettings):
            return self.settings.paper_frames if published.find_exploration_result(self.settings) else None
        result, _ = published.find_closest_result(self.settings)
        return result["frames"] if result else None

    @cached_property
    def name_fields(self) -> dict[str, str]:
        """The main settings that all runs share, from which the label is built."""
        return _intersect_items([_get_name_fields(run) for run in self.runs])

    @cached_property
    def identity(self) -> dict[str, Any]:
        """The settings that all runs share, by dotted name, apart from the game and the seed."""
        return _intersect_items(self._run_identities)

    @cached_property
    def mixed_names(self) -> list[str]:
        """The settings in which the runs differ, apart from the seed. Only `group_by` pools such runs."""
        return [
            name for name in dict.fromkeys(n for run in self._run_identities for n in run) if name not in self.identity
        ]

    @cached_property
    def _run_identities(self) -> list[dict[str, Any]]:
        return [_get_identity(run) for run in self.runs]


def group_into_experiments(
    records: Sequence[RunRecord], options: ReportOptions
) -> tuple[list[Experiment], dict[str, str]]:
    """Return the experiments, with the user's before the releases, and the reason for each skipped duplicate."""
    group_by = [options.group_by] if isinstance(options.group_by, str) else options.group_by or []
    longest_runs: dict[str, RunRecord] = {}
    runs_by_key: dict[tuple[EnvKey, Protocol | None, str], list[RunRecord]] = defaultdict(list)
    duplicates, known_names = {}, {"directory", "recipe"}
    for record in sorted(records, key=lambda record: -record.frames):
        identity, group_values = _get_identity(record), _select_group_values(record, group_by)
        run_key = json.dumps([_get_env_key(record), identity, group_values, record.release_group], sort_keys=True)
        if (longest := longest_runs.setdefault(f"{run_key} {record.settings.seed}", record)) is not record:
            duplicates[record.name] = f"repeats the settings and seed of {longest.name}"
            continue
        key = json.dumps(group_values) if group_by and not record.released else run_key
        runs_by_key[_get_env_key(record), _get_protocol(record), key].append(record)
        known_names.update(_get_groupable_values(record) if group_by else ())
    if records and (unknown_names := set(group_by) - known_names):
        raise make_unknown_name_error("group_by setting", min(unknown_names), known_names, "repro train --help")
    experiments = []
    for runs in runs_by_key.values():
        runs.sort(key=lambda run: (run.settings.seed, run.name))
        experiments.append(
            Experiment(runs, options.metric or runs[0].score_column, _select_group_values(runs[0], group_by))
        )
    return sorted(experiments, key=lambda item: (item.is_released, item.settings.env, item.runs[0].name)), duplicates


def _get_env_key(record: RunRecord) -> EnvKey:
    code_hash = getattr(record.settings, "env_code_sha256", None)
    return EnvKey(Path(record.settings.env).name if code_hash else record.settings.env, code_hash or "")


def _get_protocol(record: RunRecord) -> Protocol | None:
    return record.settings.protocol if isinstance(record.settings, TrainSettings) else None


def _get_identity(record: RunRecord) -> dict[str, Any]:
    """Return the run's identity without game and seed. A custom bonus is identified by file name and code, not path."""
    excluded_names = ("env", "env_code_sha256", "seed")
    identity = {name: value for name, value in record.settings.get_identity().items() if name not in excluded_names}
    if "bonus.file" in identity:
        identity["bonus.file"] = Path(identity["bonus.file"]).name
        identity["bonus.code_sha256"] = identity["bonus.code_sha256"][:_DIGEST_LENGTH]
    return identity


def _get_name_fields(record: RunRecord) -> dict[str, str]:
    settings = record.settings
    if isinstance(settings, ExploreSettings):
        return {"cells": settings.cells}
    return {
        "paper": settings.paper.name,
        **({"recipe": recipe} if (recipe := published.find_unpublished_recipe(settings)) else {}),
        "bonus": Path(getattr(settings.bonus, "file", "")).name or (settings.bonus.name if settings.bonus else "none"),
        "learner": settings.learner.name,
        "policy": settings.policy.name,
        **({"budget": "smoke"} if settings.budget.name == "smoke" else {}),
    }


def _get_groupable_values(record: RunRecord) -> dict[str, Any]:
    """Return every value that `group_by` can name. `directory` is the one that contains the run's."""
    return flatten(record.settings.to_dict()) | _get_name_fields(record) | {"directory": str(record.path.parent)}


def _select_group_values(record: RunRecord, group_by: Sequence[str]) -> dict[str, Any]:
    values = _get_groupable_values(record) if group_by else {}
    return {name: values[name] for name in group_by if name in values}


def _intersect_items(mappings: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    first, *others = mappings
    return {key: value for key, value in first.items() if all(key in other and other[key] == value for other in others)}
