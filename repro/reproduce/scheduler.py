"""Runs the planned runs in priority order, each in a subprocess, so that a crash or an OOM kill ends only that run."""

import ctypes
import math
import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path
from time import monotonic

from repro import paths
from repro.distributed import DistributedContext
from repro.errors import ReproError, SettingError
from repro.nn.devices import select_device
from repro.reproduce.locks import claim_run, is_run_active
from repro.reproduce.status import format_status, is_finished
from repro.results.plan import DEFAULT_PLAN, Hardware, PlannedRun, load_plan, select_runs
from repro.runs.display import log_info
from repro.runs.interrupts import StopRequest, defer_interrupts
from repro.validation import PositiveFloat, Seed, ThreadCount

STATUS_INTERVAL_SECONDS = 600.0
_POLL_SECONDS = 0.2
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class ReproduceSettings:
    """The fields are documented in configs/commands/reproduce.yaml."""

    name: str | None
    seed: Seed | None
    minutes: PositiveFloat | None
    status: bool
    out: str | None
    plan: str | None
    device: str
    threads: ThreadCount | None


def run_plan(settings: ReproduceSettings, start_time: float) -> int:
    """Run or report the plan, and return the exit status. `minutes` counts from `start_time`, a `monotonic()` value."""
    if DistributedContext.from_environment().world_size > 1:
        raise SettingError("`repro reproduce` does not run under torchrun. Start it once per GPU, with device=cuda:N.")
    entries = load_plan(Path(settings.plan or DEFAULT_PLAN))
    hardware, output_directory = _detect_hardware(settings), Path(settings.out or paths.RUNS / "reproduce")
    runs = select_runs(entries, hardware, output_directory, settings.name, settings.seed)
    print(f"The plan for a {hardware.upper()}, in {output_directory}:\n{format_status(runs)}", flush=True)
    if settings.status:
        return 0
    if settings.device == "auto":  # a run of the GPU plan must fail, and not fall back to the CPU
        settings = replace(settings, device="cuda" if hardware == "gpu" else "cpu")
    deadline = start_time + 60 * settings.minutes if settings.minutes else math.inf
    with defer_interrupts() as stop:
        scheduler = _Scheduler(settings, deadline, stop)
        while scheduler.execute_next_run(runs):
            pass
    if executed_runs := scheduler.executed_runs:
        print(format_status(executed_runs, scheduler.failures), flush=True)
    remaining_runs = {run.directory for run in runs if not is_finished(run)}
    active_count = sum(map(is_run_active, remaining_runs))
    print(
        f"Unfinished runs: {len(remaining_runs)}, of which {active_count} in other processes. The same command resumes."
        if remaining_runs
        else "Every run is finished."
    )
    if scheduler.failures:
        details = "".join(f"\n  {name}: {cause}" for name, cause in scheduler.failures.items())
        raise ReproError(f"{len(scheduler.failures)} of {len(executed_runs)} runs failed:{details}")
    return 128 + stop.signal_number if stop.signal_number else 0


def _detect_hardware(settings: ReproduceSettings) -> Hardware:
    """With `status`, an explicit `device` need not exist, so that any host can show the runs of a GPU."""
    if settings.status and re.fullmatch(r"cuda(:\d+)?", settings.device):
        return "gpu"
    if settings.device == "cpu":
        return "cpu"
    # A CUDA context in this process would occupy GPU memory, and in exclusive compute mode lock out every run.
    with ProcessPoolExecutor(1, get_context("fork")) as executor:
        return "gpu" if executor.submit(select_device, settings.device).result().type == "cuda" else "cpu"


class _Scheduler:
    def __init__(self, settings: ReproduceSettings, deadline: float, stop: StopRequest) -> None:
        self._settings, self._deadline, self._stop = settings, deadline, stop
        self.executed_runs: list[PlannedRun] = []
        self.failures: dict[str, str] = {}
        """The cause of each failure, by run name."""

    def execute_next_run(self, runs: Sequence[PlannedRun]) -> bool:
        """Execute the first of `runs` that is unfinished and not in use. Return False if none was executed."""
        for run in runs:
            if self._should_stop():
                break
            if run in self.executed_runs or run.name in self.failures or is_finished(run):
                continue
            with claim_run(run.directory) as is_claimed:
                if is_claimed:
                    self.executed_runs.append(run)
                    self._execute_run(run)
                    return True
        return False

    def _should_stop(self) -> bool:
        return bool(self._stop) or monotonic() >= self._deadline

    def _execute_run(self, run: PlannedRun) -> None:
        arguments = run.arguments
        arguments += [f"threads={self._settings.threads}"] if self._settings.threads else []
        arguments += [f"device={self._settings.device}"] if arguments[0] == "train" else []
        command = shlex.join(["repro", *arguments])
        print(command, flush=True)
        with _start_subprocess(arguments) as process:
            try:
                exit_status = self._wait_for_exit(process, run)
            finally:
                process.kill()  # has an effect only after an exception, such as a second Ctrl-C
        stop_signals = {signal.SIGTERM, self._stop.signal_number or signal.SIGTERM} if self._should_stop() else set()
        if exit_status and not any(exit_status in (-number, 128 + number) for number in stop_signals):
            cause = f"exit status {exit_status}" if exit_status > 0 else f"killed by signal {-exit_status}"
            self.failures[run.name] = f"{cause} from `{command}`"
            log_info(f"{run.name} failed: {cause}.")

    def _wait_for_exit(self, process: subprocess.Popen[bytes], run: PlannedRun) -> int:
        """Print the status of `run` periodically. At the deadline or on a signal, make it checkpoint and exit."""
        next_status_time = monotonic() + STATUS_INTERVAL_SECONDS
        while not self._should_stop():
            with suppress(subprocess.TimeoutExpired):
                return process.wait(_POLL_SECONDS)
            if monotonic() >= next_status_time:
                print(format_status([run]), flush=True)
                next_status_time = monotonic() + STATUS_INTERVAL_SECONDS
        # Not SIGINT: a terminal has already sent one to the subprocess, and a second would skip the checkpoint.
        process.terminate()
        return process.wait()


def _start_subprocess(arguments: Sequence[str]) -> subprocess.Popen[bytes]:
    """Start `repro` from this process's `sys.path`, whatever the working directory holds.

    The subprocess receives SIGTERM if this process dies. It ignores SIGINT until its run installs a handler, because a
    Ctrl-C during its imports would print a traceback; this process then terminates it.
    """
    prctl = ctypes.CDLL(None).prctl

    def configure_signals() -> None:
        prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))
        signal.signal(signal.SIGINT, signal.SIG_IGN)

    return subprocess.Popen(
        [sys.executable, "-P", "-m", "repro", *arguments],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        preexec_fn=configure_signals,
    )
