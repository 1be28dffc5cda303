"""`--multirun`: validate every job, run the jobs sequentially or through a launcher, and report on their runs."""

import gc
import sys
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from repro.cli.sweep_jobs import expand_sweep, get_sweep_directory
from repro.config import load_explore_settings, load_train_settings, resolve_config
from repro.config.overrides import index_overrides, is_launcher_override
from repro.errors import ReproError, SettingError
from repro.runs.outputs import OutputDirectory

_RESUMABLE_COMMANDS: dict[str, Callable[[Sequence[str]], Any]] = {
    "train": partial(load_train_settings, load_env=True),
    "explore": load_explore_settings,
}
_REUSABLE_COMMANDS = ("eval", "classic")
"""Commands that cannot resume, but whose finished results a sweep reuses."""
_REPORT_DIRECTORY = "report"
_SIGNAL_EXIT_BASE = 128
"""A job that a signal stops has this exit status plus the signal's number."""


def run_sweep(command: str, run_command: Callable[..., int], overrides: Sequence[str]) -> int:
    """Call `run_command` with each job that `overrides` expand to. Return the exit status, or raise if a job failed."""
    launcher_overrides = [override for override in overrides if is_launcher_override(override)]
    overrides = [override for override in overrides if override not in launcher_overrides]
    jobs, sweep_directory = expand_sweep(overrides), get_sweep_directory(command, overrides)
    if not jobs:
        raise SettingError(f"`{' '.join(overrides)}` has no combination to run.")
    # Every job is resolved here, so that an invalid override in the last one is reported before the first starts.
    if command in _RESUMABLE_COMMANDS:
        job_directories = _assign_directories(command, jobs, sweep_directory)
        # Repeating a sweep must not add the same minutes to every finished run.
        run_command = partial(run_command, total_minutes=True)
    else:
        job_directories = [resolve_config(command, job)["out"] for job in jobs]
    if command in _REUSABLE_COMMANDS:
        from repro.runs.directory import walk_directories

        run_command = partial(run_command, reuse_from=list(walk_directories(sweep_directory)))
    # Without an explicit `out=`, a requeued job would restart in a new directory if its custom bonus had been edited.
    jobs = [
        [*(override for override in job if not override.startswith("out=")), f"out={directory}"] if directory else job
        for job, directory in zip(jobs, job_directories, strict=True)
    ]
    if launcher_overrides and "hydra/launcher=basic" not in launcher_overrides:
        from repro.cli.launcher import launch_jobs

        if shared := [path for path in job_directories if path and job_directories.count(path) > 1]:
            raise SettingError(f"Several jobs would write to {shared[0]} at once. Set out= to give each a directory.")
        results = launch_jobs(launcher_overrides, [partial(run_command, job) for job in jobs], sweep_directory)
    else:
        results = _run_sequentially(command, run_command, jobs)
        if isinstance(results[-1], int) and results[-1] > _SIGNAL_EXIT_BASE:
            return results[-1]
    finished_directories = [path for path, result in zip(job_directories, results, strict=True) if not result]
    if command in _RESUMABLE_COMMANDS and finished_directories:
        _write_report(finished_directories, sweep_directory / _REPORT_DIRECTORY)
    if sweep_directory.is_dir():
        OutputDirectory(sweep_directory, "sweep").store_kind()
    if failures := [
        f"\n  repro {command} {' '.join(job)}\n    {result if isinstance(result, str) else f'Exit status {result}.'}"
        for job, result in zip(jobs, results, strict=True)
        if result
    ]:
        raise ReproError(f"{len(failures)} of {len(jobs)} jobs failed:{''.join(failures)}")
    return 0


def _assign_directories(command: str, jobs: Sequence[Sequence[str]], sweep_directory: Path) -> list[str]:
    """Validate the settings of `jobs` and the report's directory. Return the run directory of each job."""
    settings = [_RESUMABLE_COMMANDS[command](job) for job in jobs]
    from repro.cli.sweep_directories import assign_directories
    from repro.results.report import open_output_directory

    open_output_directory(sweep_directory / _REPORT_DIRECTORY)
    return assign_directories(jobs, settings, sweep_directory if "out" in index_overrides(jobs[0]) else None)


def _run_sequentially(
    command: str, run_command: Callable[[Sequence[str]], int], jobs: list[list[str]]
) -> list[int | str]:
    """Return the exit status or error message of each job, up to the first that a signal stops."""
    results: list[int | str] = []
    for job in jobs:
        print(f"repro {command} {' '.join(job)}", flush=True)
        gc.collect()  # the previous job's trainer has reference cycles, and may hold gigabytes
        try:
            results.append(exit_status := run_command(job))
        except Exception as error:
            from repro.distributed import DistributedContext

            if DistributedContext.from_environment().world_size > 1:
                raise  # the other ranks are still running this job
            message = str(error) if isinstance(error, ReproError | OSError) else traceback.format_exc()
            print(f"Failed: {message}", file=sys.stderr)
            results.append(message)
        else:
            if exit_status > _SIGNAL_EXIT_BASE:
                break
    return results


def _write_report(run_directories: Sequence[str], output_directory: Path) -> None:
    from repro.distributed import DistributedContext
    from repro.results.report import write

    if DistributedContext.from_environment().rank == 0:
        print(write([Path(path) for path in dict.fromkeys(run_directories)], output_directory, released=False))
