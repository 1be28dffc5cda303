"""Submission of a sweep's jobs to submitit, configured by the settings of Hydra's submitit launchers."""

import os
import re
import signal
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from hydra import compose, initialize
from hydra.errors import ConfigCompositionException
from omegaconf import DictConfig, OmegaConf

from repro.config.overrides import index_overrides, quote_value, translate_hydra_errors
from repro.errors import ReproError, SettingError, make_unknown_name_error, require_extra

_LAUNCHER_DEFAULTS = {
    # One year. With Hydra's default of one hour and submitit's three requeues, a job would fail after four hours.
    "submitit_local": ["hydra.launcher.timeout_min=525600"],
    # By default Hydra does not requeue after a timeout, because most programs cannot resume.
    # Slurm requeues a preempted job itself, but on a cluster with JobRequeue=0 only if the job requests it.
    "submitit_slurm": ["hydra.launcher.max_num_timeout=1000", "+hydra.launcher.additional_parameters.requeue=true"],
}


def launch_jobs(overrides: Sequence[str], jobs: Sequence[Callable[[], int]], log_directory: Path) -> list[int | str]:
    """Run `jobs` with the launcher that `overrides` configure. Return the exit status or error message of each."""
    config = compose_launcher_config(overrides, log_directory)
    cluster = index_overrides(overrides)["hydra/launcher"].removeprefix("submitit_")
    if cluster == "local":
        jobs = _distribute_gpus(jobs, config.hydra.launcher.gpus_per_node)
    print(f"Launching {len(jobs)} jobs. Their logs are in {config.hydra.launcher.submitit_folder}.", flush=True)
    try:
        submitted = _submit_array(cluster, config, [_RequeueableJob(job) for job in jobs])
    except RuntimeError as error:  # the base class of submitit's exceptions
        raise ReproError(f"The launcher failed: {error}") from None
    return [_wait_for_result(job) for job in submitted]


def _submit_array(cluster: str, config: DictConfig, jobs: Sequence["_RequeueableJob"]) -> list[Any]:
    """Submit `jobs` as one array. Hydra's `launch` would discard all results at the first job that is killed."""
    import submitit
    from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf

    values: Any = OmegaConf.to_container(config.hydra.launcher, resolve=True)
    del values["_target_"]
    common_names = BaseQueueConf.__dataclass_fields__
    parameters = {name if name in common_names else f"{cluster}_{name}": value for name, value in values.items()}
    options = {name: parameters.pop(name) for name in parameters.keys() & {"slurm_max_num_timeout"}}
    executor = submitit.AutoExecutor(parameters.pop("submitit_folder"), cluster, **options)
    executor.update_parameters(**parameters)
    return executor.submit_array(jobs)


def _wait_for_result(job: Any) -> int | str:
    try:
        return job.result()
    except RuntimeError:
        return f"Job {job.job_id} ended without a result, in the state {job.state}. Its log is {job.paths.stderr}."


def compose_launcher_config(overrides: Sequence[str], log_directory: Path) -> DictConfig:
    """Return a config with only the `hydra` node. Each job resolves its own settings when it starts."""
    name = index_overrides(overrides).get("hydra/launcher")
    if name is None:
        raise SettingError(f"{overrides[0]} needs a launcher, such as hydra/launcher=submitit_slurm.")
    if name not in _LAUNCHER_DEFAULTS:
        raise make_unknown_name_error("hydra/launcher", name, _LAUNCHER_DEFAULTS)
    require_extra("slurm", "hydra-submitit-launcher", f"hydra/launcher={name}", module="submitit")
    defaults = ["hydra.job.name=repro", f"hydra.sweep.dir={quote_value(str(log_directory))}", *_LAUNCHER_DEFAULTS[name]]
    with initialize(version_base="1.3"), translate_hydra_errors(overrides):
        try:
            config = compose(overrides=[*defaults, *overrides], return_hydra_config=True)
        except ConfigCompositionException as error:
            if unknown_key := re.match(r"Could not override '(.+?)'", str(error)):
                raise SettingError(f"Unknown setting '{unknown_key[1]}' for hydra/launcher={name}.") from None
            raise
    if config.hydra.launcher.nodes * config.hydra.launcher.tasks_per_node > 1:
        raise SettingError("hydra.launcher.nodes and tasks_per_node must be 1. To distribute a run, use torchrun.")
    return config


def _distribute_gpus(jobs: Sequence[Callable[[], int]], gpus_per_job: int | None) -> list[Callable[[], int]]:
    """Override submitit's local executor, which gives every job the first `gpus_per_node` GPUs, by default none."""
    from repro.nn.devices import assign_gpus

    assignments = assign_gpus(len(jobs), 1 if gpus_per_job is None else gpus_per_job)
    return [partial(_run_on_gpus, job, gpus) for job, gpus in zip(jobs, assignments, strict=True)]


def _run_on_gpus(job: Callable[[], int], visible_devices: str) -> int:
    os.environ["CUDA_VISIBLE_DEVICES"] = visible_devices
    return job()


@dataclass
class _RequeueableJob:
    function: Callable[[], int]

    def __call__(self) -> int | str:
        """Run the job, and return its exit status or error message.

        A run defers signals until its checkpoint is written. They are then raised again for submitit, which requeues on
        SIGUSR2 and ignores SIGTERM. After SIGTERM the run resumes, because Slurm would record a job that exits during a
        preemption's grace time as completed.
        """
        try:
            while (exit_status := self.function()) - 128 in (signal.SIGUSR2, signal.SIGTERM):
                signal.raise_signal(exit_status - 128)
        except (ReproError, OSError) as error:
            return str(error)
        except Exception:
            return traceback.format_exc()
        return exit_status

    def checkpoint(self) -> Any:
        """Called by submitit, which requeues only a callable that has this method."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)
