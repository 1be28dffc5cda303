"""The run directory of each job: the stored run with the job's settings, or else a new directory."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from itertools import chain
from pathlib import Path
from typing import TypeVar

from repro import paths
from repro.config.overrides import index_overrides
from repro.errors import ReproError
from repro.runs.checkpoint import FORMAT
from repro.runs.directory import RunDirectory, walk_directories
from repro.runs.migrations.changed_defaults import reject_changed_defaults
from repro.runs.settings import RunSettings, TrainSettings
from repro.runs.stored_settings import read_settings

S = TypeVar("S", bound=RunSettings)
_MAX_COMPONENT_LENGTH, _MAX_NAME_BYTES = 48, 200


@dataclass(frozen=True)
class _StoredRun:
    path: Path
    settings: RunSettings
    frames: int
    format_version: int


def locate_run(settings: S, arguments: Sequence[str]) -> S:
    """Return the `settings` of a single command, with the directory of its stored run if that has another name.

    A default name encodes the differences from the defaults, so it changes with them. A renamed run is not matched.
    """
    if _has_output_override(arguments) or Path(settings.out).exists():
        return settings
    stored_runs = _index_runs(sorted(paths.RUNS.glob(f"*-{settings.resolved_budget.name}-seed{settings.seed}*/")))
    for runs in stored_runs.values():
        runs[:] = [run for run in runs if Path(run.settings.out).name == run.path.name]
    return replace(settings, out=_find_default_directory(settings, index_overrides(arguments), stored_runs))


def assign_directories(jobs: Sequence[Sequence[str]], settings: Sequence[RunSettings], root: Path | None) -> list[str]:
    """Return a directory for each of `jobs`, given their `settings`. `root` is the sweep's `out=`, if it has one."""
    if root is None:
        stored_runs = _index_runs(sorted(paths.RUNS.glob("*/")))
        return [
            _find_default_directory(job, index_overrides(arguments), stored_runs)
            for job, arguments in zip(settings, jobs, strict=True)
        ]
    stored_runs, overrides = _index_runs(walk_directories(root)), [index_overrides(job) for job in jobs]
    swept_keys = [key for key in sorted(overrides[0]) if len({job[key] for job in overrides}) > 1]
    used_paths = {run.path for runs in stored_runs.values() for run in runs}
    assigned: dict[str, Path] = {}
    # Jobs of one experiment that differ in a setting such as `precision` or `frames` are separate runs.
    same_experiment: dict[str, list[RunSettings]] = defaultdict(list)
    for job in settings:
        same_experiment[_encode_identity(job)].append(job)
    for job, job_overrides in zip(settings, overrides, strict=True):
        identity = _encode_identity(job)
        swept_fields = {name for other in same_experiment[identity] for name in _list_changed_fields(job, other)}
        matches = [run for run in stored_runs[identity] if not swept_fields & _list_changed_fields(job, run.settings)]
        if (key := _encode_settings(job)) in assigned:
            continue
        if not matches:
            _reject_retraining(job, job_overrides, chain(*stored_runs.values()))
        if matches:
            path = _choose_closest_run(job, matches)
        elif len(jobs) == 1 and not used_paths:
            path = root
        elif (path := root / _build_name(job, {name: job_overrides[name] for name in swept_keys})) in used_paths:
            path = path.with_name(f"{path.name}-{hashlib.sha256(key.encode()).hexdigest()[:8]}")
        assigned[key] = path
        used_paths.add(path)
    return [str(assigned[_encode_settings(job)]) for job in settings]


def _index_runs(directories: Iterable[Path]) -> dict[str, list[_StoredRun]]:
    """Return the runs in `directories` by identity."""
    runs = defaultdict(list)
    for path in directories:
        with suppress(Exception):  # an unreadable directory matches no job, and a job with its name reports the error
            if stored := read_settings(RunDirectory(path)):
                runs[_encode_identity(stored[0])].append(_StoredRun(path, *stored, _read_format_version(path)))
    return runs


def _read_format_version(path: Path) -> int:
    with suppress(ReproError):
        if saved := RunDirectory(path).find_latest_checkpoint():
            return saved.format_version
    return FORMAT


def _has_output_override(arguments: Sequence[str]) -> bool:
    return index_overrides(arguments).get("out", "") not in ("", "null")


def _reject_retraining(job: RunSettings, overrides: Mapping[str, str], runs: Iterable[_StoredRun]) -> None:
    for run in runs:
        reject_changed_defaults(job, overrides, run.settings, run.format_version, run.path)


def _find_default_directory(
    job: RunSettings, overrides: Mapping[str, str], stored_runs: Mapping[str, list[_StoredRun]]
) -> str:
    """Return the job's default directory, unless it is absent and the run is in another one."""
    if Path(job.out).exists():
        return job.out
    budget_name = job.resolved_budget.name
    same_identity = stored_runs[_encode_identity(job)]
    if matches := [run for run in same_identity if run.settings.resolved_budget.name == budget_name]:
        return str(_choose_closest_run(job, matches))
    runs = (run for run in chain(*stored_runs.values()) if run.settings.resolved_budget.name == budget_name)
    _reject_retraining(job, overrides, runs)
    return job.out


def _choose_closest_run(job: RunSettings, runs: Sequence[_StoredRun]) -> Path:
    return min(runs, key=lambda run: (not run.frames, len(_list_changed_fields(job, run.settings)), -run.frames)).path


def _list_changed_fields(first: RunSettings, second: RunSettings) -> set[str]:
    names = (field.name for field in fields(first) if field.name != "out")
    return {name for name in names if getattr(first, name) != getattr(second, name)}


def _encode_identity(settings: RunSettings) -> str:
    return json.dumps(settings.get_identity(), sort_keys=True)


def _encode_settings(settings: RunSettings) -> str:
    return json.dumps(settings.to_dict() | {"out": None}, sort_keys=True)


def _build_name(settings: RunSettings, swept: Mapping[str, str]) -> str:
    """Return a name with the seed, the bonus and the other `swept` overrides, such as seed_0-bonus_rnd-env_pong."""
    values = {"seed": str(settings.seed)}
    if isinstance(settings, TrainSettings):
        identity = settings.get_identity()
        is_custom = "bonus.file" in identity
        values["bonus"] = Path(identity["bonus.file"]).stem if is_custom else identity.get("bonus.name", "none")
    values |= {key: value for key, value in swept.items() if key not in (*values, "out")}
    components = (re.sub(r"[^\w.-]+", "_", f"{key}={value}").strip("_") for key, value in values.items())
    name = "-".join(component[:_MAX_COMPONENT_LENGTH] for component in components)
    return name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
