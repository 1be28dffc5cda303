"""Episodes that start from states of demonstrations and end by the backward algorithm's rules. Times are in frames."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy  # submodules load on first use
import torch
from torch import Tensor

from repro.allocation import require_memory
from repro.arrays import BoolArray, Int64Array
from repro.components import Component, Components
from repro.demonstrations.trace import DemonstrationTrace, restore_envs
from repro.emulators.base import VectorEmulator
from repro.envs.curriculum import Curriculum, EpisodeStart
from repro.envs.rng import CheckpointableGenerator
from repro.envs.step_result import StepResult
from repro.errors import SettingError
from repro.papers.robustify.windows import Schedule

if TYPE_CHECKING:
    from repro.papers.robustify.backward import BackwardSettings

IMITATION_LEAD_FRAMES, IMITATION_TAIL_FRAMES = 10, 32
"""A replay for self-imitation starts up to this many frames before the start point, and ends this many after it."""
_UNLIMITED_FRAMES = 2**40


class BackwardInputs(NamedTuple):
    """The auxiliary inputs of `BackwardObjective`, each with one value per environment."""

    logit_scale: Tensor
    """0.5 near the start point, which makes the policy explore there, and else 1."""
    imitation_weight: Tensor
    demo_return: Tensor
    demo_action: Tensor
    is_on_policy: Tensor
    """False in the environments that replay a demonstration."""


class BackwardCurriculum(Curriculum):
    """Starts episodes along `traces`. The last few environments ignore the policy and replay them for imitation."""

    def __init__(
        self,
        emulator: VectorEmulator,
        skip: int,
        settings: "BackwardSettings",
        traces: Sequence[DemonstrationTrace],
        discount: float,
        seed: int,
    ) -> None:
        self._emulator, self._skip, self._settings, self._traces = emulator, skip, settings, traces
        self._num_envs = num_envs = emulator.num_envs
        self._virtual_index, imitation_fraction = len(traces), settings.imitation.game_share
        self._on_policy_count = num_envs - (max(1, round(imitation_fraction * num_envs)) if imitation_fraction else 0)
        if self._on_policy_count < 1:
            raise SettingError(f"num_envs={num_envs} leaves no environment for the policy beside self-imitation's.")
        self._is_on_policy = torch.arange(num_envs) < self._on_policy_count
        self._generator = CheckpointableGenerator(seed)
        self.schedule = Schedule(settings, [len(trace) for trace in traces], self._on_policy_count)
        feedback = [1, -(discount ** (1 / skip))]
        self._returns = [scipy.signal.lfilter([1], feedback, trace.raw_reward[::-1])[::-1] for trace in traces]
        self.reward_scale = settings.mean_return / float(np.abs(np.concatenate(self._returns)).mean())
        require_memory({f"backward.lag_frames={settings.lag_frames}": 64 * settings.lag_frames * len(traces)})
        padded_scores = (np.pad(trace.scores, (0, settings.lag_frames), "edge") for trace in traces)
        self._min_scores = [
            scipy.ndimage.minimum_filter1d(scores, 2 * settings.lag_frames, mode="nearest") - settings.score_deficit
            for scores in padded_scores
        ]
        self._demo_indices, self._start_frames, self._remaining_frames = np.zeros((3, num_envs), np.int64)
        """`_remaining_frames` counts down once the target score is reached, and from the start in a replay."""

    def start_episodes(self, env_mask: BoolArray, noops: Tensor) -> EpisodeStart:
        for index in np.flatnonzero(env_mask).tolist():
            start = self._sample_episode(index) if index < self._on_policy_count else self._sample_replay()
            self._demo_indices[index], self._start_frames[index], self._remaining_frames[index] = start
        self._emulator.reset(torch.from_numpy(env_mask & (self._start_frames == 0)), noops * self._is_on_policy)
        restored = np.flatnonzero(env_mask & (self._start_frames > 0))
        origins = [(self._traces[self._demo_indices[index]], int(self._start_frames[index])) for index in restored]
        states = np.array([trace.get_snapshot(frame - 1) for trace, frame in origins])
        restore_envs(
            self._emulator, restored, states, np.array([[trace.actions[frame - 1]] for trace, frame in origins])
        )
        scores = np.zeros(self._num_envs, np.int64)
        scores[restored] = [trace.scores[frame] for trace, frame in origins]
        return EpisodeStart(score=scores)

    def preprocess_actions(self, frame_actions: Int64Array, episode_frames: Int64Array) -> Int64Array:
        for index in range(self._on_policy_count, self._num_envs):
            frame = self._start_frames[index] + episode_frames[index]
            recorded = self._traces[self._demo_indices[index]].actions[frame : frame + self._skip]
            frame_actions[index, : len(recorded)] = recorded
        return frame_actions

    def postprocess_step(self, step: StepResult, episode_frames: Int64Array) -> StepResult:
        scores, is_lagging = step.score.numpy(), np.zeros(self._num_envs, bool)
        positions = self._list_positions(episode_frames)
        for index, demo_index, frame in positions:
            if index >= self._on_policy_count or scores[index] >= self._traces[demo_index].best_score:
                self._remaining_frames[index] -= self._skip
            elif frame > self._settings.lag_frames:
                is_lagging[index] = scores[index] < self._min_scores[demo_index].take(frame, mode="clip")
        step = replace(
            step,
            reward=step.raw_reward * self.reward_scale,
            game_over=step.game_over | torch.from_numpy(is_lagging),
            time_limit=step.time_limit | torch.from_numpy(self._remaining_frames <= 0),
            from_reset=torch.from_numpy(self._demo_indices == self._virtual_index),
        )
        ended = step.ended.numpy()
        for index, demo_index, _ in positions:
            if ended[index] and index < self._on_policy_count:
                succeeded = scores[index] >= self._traces[demo_index].scores[-1] - self._settings.score_deficit
                self.schedule.windows[demo_index].record_episode(self._start_frames[index], succeeded)
        self.schedule.record_step(self._demo_indices[: self._on_policy_count])
        return step

    def get_aux_inputs(self, episode_frames: Int64Array) -> BackwardInputs:
        logit_scales, (weights, returns) = np.ones(self._num_envs), np.zeros((2, self._num_envs))
        actions, hot_frames = np.zeros(self._num_envs, np.int64), self._settings.hot_frames
        for index, demo_index, frame in self._list_positions(episode_frames):
            window = self.schedule.windows[demo_index]
            if index >= self._on_policy_count:
                # The official frame skip keeps the `info` of a step's last frame, and with it that frame's targets.
                last_frame = frame + min(self._skip, self._remaining_frames[index]) - 1
                weights[index] = 1 - window.success_rates[last_frame]
                actions[index] = self._traces[demo_index].actions[last_frame]
                returns[index] = self.reward_scale * self._returns[demo_index][last_frame]
            elif frame < window.start_frames[index] + hot_frames:
                logit_scales[index] = 0.5
        logit_scales[(self._demo_indices == self._virtual_index) & (episode_frames < hot_frames)] = 0.5
        scale, weight, demo_return = torch.tensor(np.stack([logit_scales, weights, returns]), dtype=torch.float32)
        return BackwardInputs(scale, weight, demo_return, torch.from_numpy(actions), self._is_on_policy)

    def get_env_state(self) -> dict[str, Tensor]:
        arrays = {"demo": self._demo_indices, "began_at": self._start_frames, "frames_left": self._remaining_frames}
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def get_components(self) -> Components:
        windows = {f"window_{index}": Component(window) for index, window in enumerate(self.schedule.windows)}
        return windows | {"schedule": Component(self.schedule), "schedule_generator": Component(self._generator)}

    def get_metrics(self) -> dict[str, float]:
        windows = enumerate(self.schedule.windows)
        return {f"start/demonstration_{index}_frame": float(window.last_start_frame) for index, window in windows}

    def _list_positions(self, episode_frames: Int64Array) -> list[tuple[int, int, int]]:
        """Return the environment index, demonstration index and frame of each episode on a real demonstration."""
        frames = (self._start_frames + episode_frames).tolist()
        rows = zip(range(self._num_envs), self._demo_indices.tolist(), frames, strict=True)
        return [row for row in rows if row[1] != self._virtual_index]

    def _sample_episode(self, env_index: int) -> tuple[int, int, int]:
        """Return the demonstration index, the start frame and the frames allowed after the target score is reached."""
        generator, settings = self._generator, self._settings
        demo_index = self.schedule.sample_demonstration(generator, allow_virtual=True)
        self.schedule.episode_counts[demo_index] += 1
        if demo_index == self._virtual_index:
            return demo_index, 0, _UNLIMITED_FRAMES
        start = int(self.schedule.windows[demo_index].start_frames[env_index])
        if generator.random() >= settings.window_start_probability:
            start = int(generator.integers(start, len(self._traces[demo_index])))
        if start == 0 and settings.virtual_demonstration:
            return demo_index, 0, _UNLIMITED_FRAMES
        return demo_index, start, int(math.exp(generator.random() * settings.extra_frames_exponent))

    def _sample_replay(self) -> tuple[int, int, int]:
        """Return the demonstration index, the start frame and the length of a replay for self-imitation."""
        demo_index = self.schedule.sample_demonstration(self._generator, allow_virtual=False)
        start_point = int(self.schedule.windows[demo_index].start_frames[-1])
        start = max(start_point - int(self._generator.integers(IMITATION_LEAD_FRAMES + 1)), 0)
        end = min(start_point + IMITATION_TAIL_FRAMES, len(self._traces[demo_index]))
        # `from_reset_share` is a fraction of the steps, and replays from reset are longer than the others.
        fraction = self._settings.imitation.from_reset_share
        if self._generator.random() < fraction * (end - start) / (fraction * (end - start) + (1 - fraction) * end):
            start = 0
        return demo_index, start, end - start
