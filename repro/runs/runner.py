"""The loop that training and exploration share: start or resume, then iterate, log and save until the run stops."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from time import perf_counter
from typing import Any, ClassVar, Generic, TypeVar

import torch
from torch import Tensor

from repro import paths
from repro.documents import read_json
from repro.emulators.backends import REFERENCE_BACKENDS, compute_rom_hash, count_usable_cores
from repro.errors import SettingError
from repro.runs import checkpoint
from repro.runs.checkpoint import Checkpoint
from repro.runs.directory import RunDirectory
from repro.runs.display import format_count, log_info, open_progress_bar
from repro.runs.interrupts import StopRequest, defer_interrupts
from repro.runs.logger import MetricLogger
from repro.runs.outputs import OutputDirectory
from repro.runs.settings import RunSettings
from repro.runs.stored_settings import update_config
from repro.validation import validate

SettingsT = TypeVar("SettingsT", bound=RunSettings)


@dataclass
class Progress:
    """A run's totals. `frames` and `seconds` exclude the warm-up."""

    frames: int = 0
    seconds: float = 0.0
    warmup_frames: int = 0
    warmup_seconds: float = 0.0


class Runner(ABC, Generic[SettingsT]):
    """Locks the directory `settings.out` until `resources` closes, and runs one command in it.

    After this constructor, a subclass builds its components, restores them from the checkpoint `resumed_from` if there
    is one, and calls `start_logging`.
    """

    command: ClassVar[str]
    activity: ClassVar[str]
    """The title of the progress bar."""
    backend: str
    components: dict[str, Any]
    """The objects with `state_dict` and `load_state_dict`, by the name of their checkpoint file."""

    def __init__(self, settings: SettingsT, resources: ExitStack) -> None:
        self.settings, self.resources = settings, resources
        self.directory = RunDirectory(Path(settings.out))
        self.outputs = OutputDirectory(self.directory.path, self.command)
        self.outputs.require_writable()
        resources.enter_context(self.directory.acquire_lock())
        self.resumed_from = self.directory.find_checkpoint_to_resume()
        self.progress = Progress()
        if self.resumed_from:
            self._reject_other_experiment(self.resumed_from.metadata)
            self.progress = Progress(**self.resumed_from.metadata["progress"])
        self._commit = self.resumed_from.metadata["commit"] if self.resumed_from else paths.get_commit()
        """The commit of the code that started the run."""
        self._overrides = self.resumed_from.metadata["overrides"] if self.resumed_from else None
        """The command-line overrides that resolved to `settings`, `recipe=` included. None if they are unknown."""
        self._start_seconds = self.progress.seconds
        """The value of `progress.seconds` from which `minutes=` counts."""
        self._previous_hardware: list[str] = []
        """The result of `describe_hardware` in each earlier command that added to `progress`."""
        self._command_frames_per_second: float | None = None
        """The throughput of this command's iterations. Earlier commands may have run on other hardware."""
        self._last_save_time = perf_counter()
        self._saved_versions: dict[str, tuple[int, Checkpoint]] = {}

    @classmethod
    def execute(
        cls, settings: SettingsT, total_minutes: bool = False, overrides: Sequence[str] | None = None
    ) -> dict[str, Any]:
        """Run the command and return its summary, with two keys that describe only this command.

        `stopped_by_signal` is a signal number or None. `command_frames_per_second` is None if no iteration ran.
        With `total_minutes`, `minutes=` includes the time of earlier commands, as `frames=` includes their frames.
        `overrides` are the command-line overrides that resolved to `settings`. Each checkpoint stores them.
        """
        with ExitStack() as resources:
            runner = cls(settings, resources)
            if overrides is not None:
                runner._overrides = list(overrides)
            if total_minutes:
                runner._start_seconds = 0.0
            with defer_interrupts() as stop:
                runner.run_loop(stop)
            return runner.build_summary() | {
                "stopped_by_signal": stop.signal_number,
                "command_frames_per_second": runner._command_frames_per_second,
            }

    @property
    def requested_backend(self) -> str:
        """`settings.backend`, except that `auto` stays on a reference emulator, whose snapshots no other can load."""
        was_reference = self.resumed_from and self.resumed_from.metadata["backend"] in REFERENCE_BACKENDS
        return "stock" if was_reference and self.settings.backend == "auto" else self.settings.backend

    def start_logging(self, description: str) -> None:
        """Save a new run's first checkpoint, write config.yaml, open the logger and print `description`."""
        if not self.resumed_from:
            self.save_checkpoint()
        summary = self._read_summary()  # rejects an invalid file before the first iteration
        if self.progress.frames and "hardware" in summary:
            self._previous_hardware = str(summary["hardware"]).split("; ")
        update_config(self.outputs, self.settings, self.resumed_from)
        self.logger = MetricLogger(self.outputs, self.progress.frames)
        self.resources.callback(self.logger.close)
        self.logger.add_hyperparameters(self.settings.get_identity())
        verb = "Resuming" if self.resumed_from else "Starting"
        log_info(f"{verb} {self.directory.path} at {format_count(self.progress.frames)} frames: {description}.")

    def run_loop(self, stop: StopRequest) -> None:
        """Iterate until the stop condition, the goal or `stop`. Save periodically and at the end."""
        settings, progress = self.settings, self.progress
        max_frames, minutes = settings.stop_condition
        start_frames, start_seconds, fraction_done = progress.frames, progress.seconds, 0.0
        if max_frames and start_frames >= max_frames:
            log_info(
                f"{settings.out} already has its {format_count(max_frames)} frames. Extend it with frames= or minutes=."
            )
            return
        remaining_seconds = 60 * minutes - (start_seconds - self._start_seconds) if minutes else None
        if remaining_seconds is not None and remaining_seconds <= 0:
            log_info(f"{settings.out} already has its {minutes:g} minutes. Raise minutes=, or set frames=.")
            return
        initial_fraction = start_frames / max_frames if max_frames and not minutes else 0.0
        # `progress.seconds` excludes compilation, which would inflate the time left.
        bar = open_progress_bar(self.activity, initial_fraction=initial_fraction, clock=lambda: progress.seconds)
        with bar as update_progress:
            while fraction_done < 1 and not stop and not self.has_reached_goal():
                self.run_iteration()
                frames, seconds = progress.frames - start_frames, progress.seconds - start_seconds
                fraction_done = max(
                    frames / (max_frames - start_frames) if max_frames else 0.0,
                    seconds / remaining_seconds if remaining_seconds else 0.0,
                )
                self._command_frames_per_second = rate = frames / seconds if seconds else 0.0
                throughput = f"{format_count(progress.frames)} frames  {format_count(rate)}/s"
                update_progress(fraction_done, f"{throughput}  {self.format_status()}")
                if fraction_done < 1 and self.is_checkpoint_due():
                    self._save_and_log()
            self._save_and_log()  # before the bar closes, which fails if the terminal has hung up

    def is_checkpoint_due(self) -> bool:
        """Return whether `checkpoint_minutes` have passed since the last save."""
        return perf_counter() - self._last_save_time > 60 * self.settings.checkpoint_minutes

    @property
    def frames_per_second(self) -> float | None:
        """The mean throughput after warm-up, or None before the first iteration."""
        return self.progress.frames / self.progress.seconds if self.progress.seconds else None

    def build_summary(self) -> dict[str, Any]:
        """Return the content of summary.json."""
        setup = {"env": self.settings.env, "budget": self.settings.resolved_budget.name, "backend": self.backend}
        origin = {
            "rom_sha256": compute_rom_hash(self.settings.env),
            "commit": self._commit,
            "hardware": "; ".join(dict.fromkeys([*self._previous_hardware, self.describe_hardware()])),
        }
        return {**asdict(self.progress), "frames_per_second": self.frames_per_second, **setup, **origin}

    def describe_hardware(self) -> str:
        """Return this command's entry in the `hardware` field of the summary."""
        return f"{torch.cpu.get_capabilities()['cpu_name']}, threads={self.settings.threads or count_usable_cores()}"

    def save_checkpoint(self) -> None:
        """Write a checkpoint and summary.json."""
        versions = self.get_versions()
        unchanged = {
            name: saved for name, (version, saved) in self._saved_versions.items() if versions[name] == version
        }
        path = checkpoint.save_checkpoint(
            self.directory.checkpoints, self.build_metadata(), self.gather_states(), unchanged
        )
        self.record_saved_versions(Checkpoint.open(path))
        self.update_summary()
        self._last_save_time = perf_counter()

    def update_summary(self) -> None:
        """Write summary.json, preserving any keys that a user has added."""
        self.directory.write_summary(self._read_summary() | self.build_summary())

    def record_saved_versions(self, saved: Checkpoint) -> None:
        """Record that `saved` holds the current version of every versioned component."""
        self._saved_versions = {name: (version, saved) for name, version in self.get_versions().items()}

    def get_versions(self) -> dict[str, int]:
        """Return the version of each large component, which is written only when its version has changed."""
        return {}

    def build_metadata(self) -> dict[str, Any]:
        """Return the metadata of a checkpoint's manifest."""
        return {
            "command": self.command,
            "settings": self.settings.to_dict(),
            "overrides": self._overrides,
            "progress": asdict(self.progress),
            "backend": self.backend,
            "commit": self._commit,
        }

    def gather_states(self) -> dict[str, dict[str, Tensor]]:
        """Return the state dict of each component, by name."""
        return {name: component.state_dict() for name, component in self.components.items()}

    def has_reached_goal(self) -> bool:
        """Return whether the run should stop before its frames or minutes are used up."""
        return False

    @abstractmethod
    def run_iteration(self) -> None:
        """Run one iteration, add it to `progress`, and call `log_metrics` if a row is due."""

    @abstractmethod
    def log_metrics(self) -> None:
        """Log a row for the iterations since the previous row, if there were any."""

    @abstractmethod
    def format_status(self) -> str:
        """Return the metrics that the progress bar shows."""

    @abstractmethod
    def log_images(self) -> None:
        """Log the visitation map and the episode clip, where the run has them."""

    def _read_summary(self) -> dict[str, Any]:
        remedy = "Move it, and the run writes a new one."
        try:
            summary = read_json(self.directory.summary) if self.directory.summary.exists() else {}
        except SettingError as error:
            raise SettingError(f"{error} {remedy}") from None
        if not isinstance(summary, dict):
            raise SettingError(f"{self.directory.summary} is not a JSON object. {remedy}")
        return summary

    def _save_and_log(self) -> None:
        self.log_metrics()
        self.logger.flush()
        self.save_checkpoint()
        self.log_images()

    def _reject_other_experiment(self, metadata: Mapping[str, Any]) -> None:
        out = self.settings.out
        if metadata["command"] != self.command:
            raise SettingError(f"{out} holds a run of `repro {metadata['command']}`. Choose another out=.")
        differences = self.settings.find_differences(validate(type(self.settings), metadata["settings"]))
        differences.pop("demos", None)  # compared by content, wherever the files are
        if differences:
            changes = "".join(f"\n  {name}: was {old}, is now {new}" for name, (new, old) in differences.items())
            raise SettingError(
                f"{out} holds a run with other settings. Repeat them to resume it, or choose another out=.{changes}"
            )
