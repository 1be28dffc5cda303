"""The runner of `repro train`: warm-up, training iterations, logging and checkpoints."""

import math
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import Any

import torch
from numba.core.event import install_listener
from torch import Tensor

from repro.bonuses.custom import CustomBonusSettings
from repro.components import Requirement
from repro.demonstrations.demonstration import Demonstration
from repro.distributed import DistributedContext
from repro.emulators.backends import REFERENCE_BACKENDS
from repro.envs.replay import Episode
from repro.errors import ReproError
from repro.runs import builders, images
from repro.runs.checkpoint import Checkpoint
from repro.runs.compilation import CompilationTimer
from repro.runs.directory import USED_BONUS, USED_ENV, find_checkpoint
from repro.runs.display import format_count, format_score, log_info, open_progress_bar
from repro.runs.episode_statistics import EpisodeStatistics
from repro.runs.initial_weights import load_initial_weights
from repro.runs.interrupts import StopRequest
from repro.runs.rendering import render_episode
from repro.runs.runner import Runner
from repro.runs.settings import TrainSettings
from repro.runs.used_demonstrations import load_demonstrations, store_demonstrations
from repro.runs.workers import TrainerProxy

_REPLAY_REMEDY = "Delete that file, and the run resumes with an empty replay buffer."
"""The previous checkpoint is no fallback for a corrupt replay block, because it may be a hard link to the same file."""


class TrainingRunner(Runner[TrainSettings]):
    """Drives a `Trainer`. Under torchrun it runs on rank 0, and the other ranks follow through `TrainerProxy`."""

    command, activity = "train", "Training"

    def __init__(self, settings: TrainSettings, resources: ExitStack) -> None:
        self.accelerator = builders.make_accelerator(settings)
        super().__init__(settings, resources)
        initial_checkpoint = find_checkpoint(settings.init) if settings.init and not self.resumed_from else None
        distributed = DistributedContext.from_environment()
        distributed.connect(self.accelerator.device)
        backend = distributed.broadcast_object(self.requested_backend)
        self.trainer = builders.build_trainer(
            settings, self.accelerator, backend, self._get_demonstrations(), resources
        )
        self._proxy = TrainerProxy(self.trainer)
        self.backend = self.trainer.emulator.backend
        self.statistics = EpisodeStatistics(settings.env, settings.num_envs)
        self.components = {"tracker": self.statistics}
        self._pending_metrics: dict[str, list[float]] = defaultdict(list)
        self._needs_compilation = self.accelerator.compile
        self._compilation_timer = CompilationTimer()
        resources.enter_context(install_listener("numba:compile", self._compilation_timer))
        self._logged_episode: Episode | None = None
        if initial_checkpoint:
            for name, state in load_initial_weights(initial_checkpoint, self.trainer, settings).items():
                self._proxy.load_state(name, state)
        if self.resumed_from:
            self._restore_components(self.resumed_from)
            self.settings = replace(settings, demos=self.resumed_from.metadata["settings"]["demos"])
        elif isinstance(settings.bonus, CustomBonusSettings):
            self.outputs.write(USED_BONUS, Path(settings.bonus.file).read_bytes())
        if settings.env_code_sha256 and not self.resumed_from:
            self.outputs.write(USED_ENV, Path(settings.env).read_bytes())
        self.start_logging(
            f"{settings.num_envs} environments of {settings.env} on {self.backend}, "
            f"training on {self.accelerator.device}"
        )

    def run_loop(self, stop: StopRequest) -> None:
        self.warm_up(stop)
        if not stop:
            super().run_loop(stop)
        self._proxy.stop_workers()

    def warm_up(self, stop: StopRequest) -> None:
        """Take the remaining `warmup_steps` with random actions, which initialize the normalization statistics."""
        settings, progress = self.settings, self.progress
        frames_per_step = (settings.warmup_games or settings.num_envs) * settings.protocol.skip
        total_frames = settings.warmup_steps * frames_per_step if settings.supports_warmup else 0
        start_frames = progress.warmup_frames
        if start_frames >= total_frames or progress.frames:
            return
        with open_progress_bar("Warm-up") as update_progress:
            while progress.warmup_frames < total_frames and not stop:
                start_time = perf_counter()
                self._proxy.warm_up(settings.warmup_games)
                progress.warmup_frames += settings.learner.rollout_steps * frames_per_step
                progress.warmup_seconds += perf_counter() - start_time
                fraction_done = (progress.warmup_frames - start_frames) / (total_frames - start_frames)
                update_progress(fraction_done, f"{format_count(progress.warmup_frames)} frames with random actions")
                if fraction_done < 1 and self.is_checkpoint_due():
                    self.save_checkpoint()
        if progress.warmup_frames >= total_frames:
            self._proxy.reset_envs()
        self.save_checkpoint()

    def build_summary(self) -> dict[str, Any]:
        return super().build_summary() | {
            **self.statistics.get_metrics(),
            "score_mean_max": self.statistics.max_mean_score,
            **self.trainer.get_metrics(),
            "protocol": self.settings.protocol.name,
            "device": str(self.accelerator.device),
            "precision": str(self.accelerator.trunk_dtype).removeprefix("torch."),
        }

    def describe_hardware(self) -> str:
        device = self.accelerator.device
        return super().describe_hardware() + (
            f", {torch.cuda.get_device_name(device)}" if device.type == "cuda" else ""
        )

    def run_iteration(self) -> None:
        start_time, earlier_compilation_seconds = perf_counter(), self._compilation_timer.total_seconds
        if self._needs_compilation:
            log_info("Compiling the networks. This is counted as warm-up.")
        try:
            iteration = self._proxy.run_iteration(self.progress.frames)
        except torch.OutOfMemoryError:
            raise ReproError(
                f"{self.accelerator.device} ran out of memory. Lower num_envs, or free memory on it."
            ) from None
        self._require_finite([name for name, value in iteration.metrics.items() if not math.isfinite(value)])
        if iteration.trajectories:
            self.statistics.update(*iteration.trajectories)
        compilation_seconds = self._compilation_timer.total_seconds - earlier_compilation_seconds
        seconds = perf_counter() - start_time - compilation_seconds
        self.progress.warmup_seconds += compilation_seconds
        self.progress.frames += iteration.frames
        if self._needs_compilation:
            self._needs_compilation = False
            self.progress.warmup_seconds += seconds
            return
        self.progress.seconds += seconds
        phases = {f"time/{phase}_seconds_per_rollout": duration for phase, duration in iteration.seconds.items()}
        for name, value in {"frames": iteration.frames, "seconds": seconds, **iteration.metrics, **phases}.items():
            self._pending_metrics[name].append(value)
        if len(self._pending_metrics["seconds"]) * self.settings.learner.rollout_steps >= self.settings.log_steps:
            self.log_metrics()

    def log_metrics(self) -> None:
        means = {name: fmean(values) for name, values in self._pending_metrics.items()}
        self._pending_metrics.clear()
        if means:
            rate = means.pop("frames") / means.pop("seconds")
            row = {
                "seconds": self.progress.seconds,
                "frames_per_second": rate,
                **self.statistics.get_metrics(),
                **means,
                **self.trainer.compute_diagnostics(),
            }
            self.logger.add_row(self.progress.frames, row)

    def format_status(self) -> str:
        metrics = self.statistics.get_metrics()
        rooms = "" if metrics["rooms"] is None else f"  rooms {metrics['rooms']}"
        return f"score {format_score(metrics['score_mean'])}{rooms}"

    def log_images(self) -> None:
        settings, statistics, frames = self.settings, self.statistics, self.progress.frames
        if statistics.ram_map:
            image = images.draw_map(statistics.ram_map, statistics.visits.counts, "steps")
            self.logger.add_image(frames, "map", "exploration/map_log_steps", images.encode_png(image))
        if statistics.best and statistics.best != self._logged_episode:
            backend = "stock" if self.backend in REFERENCE_BACKENDS else settings.backend
            stride = math.ceil(len(statistics.best.actions) / images.CLIP_FRAMES)
            screens = render_episode(
                statistics.best, settings.env, settings.protocol, backend, self.trainer.bonus, stride
            )
            self.logger.add_image(frames, "clip", "score/best_episode_clip", images.encode_clip(screens))
            self._logged_episode = statistics.best

    def build_metadata(self) -> dict[str, Any]:
        return super().build_metadata() | {"num_actions": self.trainer.emulator.num_actions}

    def get_versions(self) -> dict[str, int]:
        components = self.trainer.get_components().items()
        return {name: component.version for name, component in components if component.version is not None}

    def gather_states(self) -> dict[str, dict[str, Tensor]]:
        states = self._proxy.gather_states() | super().gather_states()
        tensors = ((name, tensor) for name, state in states.items() for tensor in state.values())
        floats = ((name, tensor) for name, tensor in tensors if tensor.is_floating_point())
        self._require_finite(sorted({f"the {name}" for name, tensor in floats if not tensor.isfinite().all()}))
        return states

    def _get_demonstrations(self) -> list[Demonstration]:
        if not self.settings.takes_demonstrations:
            return []
        if self.resumed_from:
            return load_demonstrations(self.directory, self.settings, self.resumed_from.metadata["settings"]["demos"])
        return store_demonstrations(self.outputs, self.settings)

    def _restore_components(self, saved: Checkpoint) -> None:
        self.statistics.load_state_dict(saved.read("tracker"))
        requirements = {name: component.requirement for name, component in self.trainer.get_components().items()}

        def has_all(requirement: Requirement) -> bool:
            return all(saved.has_component(name) for name in requirements if requirements[name] is requirement)

        is_same_backend = saved.metadata["backend"] == self.backend
        resumes_episodes = self.trainer.emulator.has_snapshots and is_same_backend and has_all(Requirement.EPISODES)
        is_restored = {
            Requirement.REQUIRED: True,
            Requirement.EPISODES: resumes_episodes,
            Requirement.EPISODE_HISTORY: resumes_episodes and has_all(Requirement.EPISODE_HISTORY),
            Requirement.REPLAY: has_all(Requirement.REPLAY),
            Requirement.OPTIONAL: has_all(Requirement.OPTIONAL),
        }
        for name, requirement in requirements.items():
            if is_restored[requirement]:
                remedy = _REPLAY_REMEDY if requirement is Requirement.REPLAY else None
                self._proxy.load_state(name, saved.read(name, remedy))
        if is_restored[Requirement.REPLAY]:
            self.record_saved_versions(saved)
        else:
            log_info("The checkpoint lacks part of the replay buffer, so the buffer starts empty.")
        if not resumes_episodes:
            log_info(f"The checkpoint holds no episodes for backend={self.backend}, so every episode restarts.")
            self._proxy.reset_envs()
            self.statistics.discard_episodes_in_progress()

    def _require_finite(self, non_finite_names: list[str]) -> None:
        if non_finite_names:
            raise ReproError(
                f"Training diverged after {format_count(self.progress.frames)} frames: NaN or infinity in "
                f"{', '.join(non_finite_names)}. The last finite checkpoint is in {self.directory.checkpoints}. "
                "A lower learning rate is the usual remedy."
            )
