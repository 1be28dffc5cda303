"""Recursive search for the runs and evaluations that a report covers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from repro import paths
from repro.documents import read_json
from repro.emulators.backends import COMPILED_BACKENDS
from repro.errors import make_unknown_name_error
from repro.results.records import Evaluation, RunRecord, find_record, parse_evaluation
from repro.runs.directory import RunDirectory, walk_directories
from repro.runs.outputs import read_kind
from repro.runs.progress_table import ProgressTable
from repro.runs.settings import TrainSettings
from repro.runs.stored_settings import read_config


def collect_records(
    directories: Sequence[Path], released: bool, metric: str | None = None
) -> tuple[list[RunRecord], dict[str, str]]:
    """Return the runs under `directories`, and the reason for each skipped directory.

    `released` adds the releases. With `metric`, only the runs that have logged that column are returned.
    """
    records: dict[Path, RunRecord] = {}
    evaluations: dict[Path, tuple[Path, Evaluation]] = {}
    skipped: dict[str, str] = {}
    for root in [*directories, *([paths.RELEASED] if released and paths.RELEASED.exists() else [])]:
        is_empty = True
        for path in walk_directories(root) if root.is_dir() else []:
            try:
                directory, file_names = RunDirectory(path), {file.name for file in path.iterdir()}
                if not file_names & {directory.config.name, directory.summary.name}:
                    continue
                if read_kind(path) != "eval":
                    if record := find_record(directory, metric):
                        records.setdefault(path.resolve(), record)
                    else:
                        skipped[str(path)] = "is not a training or exploration run"
                elif (summary := read_json(directory.summary))["backend"] in COMPILED_BACKENDS:
                    skipped[str(path)] = "was not evaluated on a reference emulator"
                else:
                    evaluation = parse_evaluation(summary, read_config(directory)["protocol"])
                    evaluations[path] = Path(summary["checkpoint"]).resolve(), evaluation
            except Exception as error:  # the files are arbitrary input, and must not block the other runs
                cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).partition("\n")[0]
                skipped[str(path)] = f"cannot be read: {cause}"
            is_empty = False
        if is_empty:
            skipped[str(root)] = "contains no run" if root.is_dir() else "is not a directory"
    for path, (checkpoint_path, evaluation) in evaluations.items():
        # The stored checkpoint path is stale if the run was moved, together with its evaluations.
        candidate_directories = (path.resolve().parent, checkpoint_path, checkpoint_path.parent.parent)
        record = next((records[candidate] for candidate in candidate_directories if candidate in records), None)
        if not record or not isinstance(record.settings, TrainSettings):
            skipped[str(path)] = "is an evaluation of a run that is not in the report"
        elif evaluation not in record.evaluations:
            record.evaluations.append(evaluation)
    if not metric or not records:
        return list(records.values()), skipped
    selected = [record for record in records.values() if not np.isnan(record.curves[metric]).all()]
    without_metric = [record for record in records.values() if np.isnan(record.curves[metric]).all()]
    if not selected:
        headers = (ProgressTable.read(RunDirectory(record.path).progress).header for record in without_metric)
        if metric not in (columns := {column for header in headers for column in header}):
            raise make_unknown_name_error("metric", metric, columns)
    return selected, skipped | {
        record.name: f"has no value of {metric}" for record in without_metric if not record.released
    }
