"""The backward algorithm's schedule: which demonstration an episode follows, and at which frame it starts."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from repro.arrays import Int64Array
from repro.components import ArrayState

if TYPE_CHECKING:
    from repro.papers.robustify.backward import BackwardSettings

RETREAT_FRAMES = 100
"""How far a window moves toward the end of the demonstration when too few episodes succeed."""


class Window(ArrayState):
    """The start frames of `num_envs` environments, spread over up to `window_frames` of a demonstration of `length`."""

    def __init__(self, length: int, num_envs: int, window_frames: int) -> None:
        envs_per_frame = math.ceil(num_envs / window_frames)
        self.start_frames = np.maximum(length - 1 - np.arange(num_envs) // envs_per_frame, 0)
        self.width = min(math.ceil(num_envs / envs_per_frame), length)
        self.success_rates = np.zeros(length)
        """By start frame, over the episodes of the latest interval in which any started there."""
        self._episode_counts, self._success_counts = np.zeros((2, length), np.int64)

    @property
    def last_start_frame(self) -> int:
        """The largest start frame in the window."""
        return int(self.start_frames.max())

    def record_episode(self, start_frame: int, succeeded: bool) -> None:
        """Count an episode that started at `start_frame`."""
        self._episode_counts[start_frame] += 1
        self._success_counts[start_frame] += succeeded

    def update_position(self, threshold: float) -> None:
        """Move to the earliest frame up to which the success rates sum to `threshold` times the window's width."""
        has_episodes = self._episode_counts > 0
        self.success_rates[has_episodes] = self._success_counts[has_episodes] / self._episode_counts[has_episodes]
        self._episode_counts[:] = self._success_counts[:] = 0
        passing = np.flatnonzero(self.success_rates.cumsum() / self.width >= threshold)
        target = (
            passing[0] if len(passing) else min(self.last_start_frame + RETREAT_FRAMES, len(self.success_rates) - 1)
        )
        shifted = np.maximum(self.start_frames + target - self.last_start_frame, 0)
        self.start_frames[:] = np.where(self.start_frames > 0, shifted, 0)  # a start that has reached reset stays

    def get_arrays(self) -> dict[str, np.ndarray]:
        counts = {"attempts": self._episode_counts, "wins": self._success_counts}
        return counts | {"starts": self.start_frames, "success": self.success_rates}


class Schedule:
    """One `Window` for each demonstration of the given `lengths`.

    The last demonstration index is the virtual demonstration: an episode from reset with no score to match.
    """

    def __init__(self, settings: "BackwardSettings", lengths: Sequence[int], num_envs: int) -> None:
        self._settings = settings
        self.windows = [Window(length, num_envs, settings.window_frames) for length in lengths]
        self.episode_counts, self._step_counts = np.ones((2, len(lengths) + 1), np.int64)
        self._vector_step_count = 0

    def sample_demonstration(self, generator: np.random.Generator, allow_virtual: bool) -> int:
        """Return an index, uniform among the real ones. The virtual one is rarer if its episodes are longer."""
        weights = self.episode_counts / self._step_counts
        weights[:-1] = weights[:-1].mean()
        weights[-1] *= allow_virtual and self._settings.virtual_demonstration
        return int(generator.choice(len(weights), p=weights / weights.sum()))

    def record_step(self, demo_indices: Int64Array) -> None:
        """Count one step of environments that follow `demo_indices` [N], and move the windows when that is due."""
        np.add.at(self._step_counts, demo_indices, 1)
        self._vector_step_count += 1
        first, settings, step_count = self.windows[0], self._settings, self._vector_step_count
        interval = settings.update_steps * (len(self.windows) + settings.virtual_demonstration)
        if step_count % interval == 0 and step_count > (len(first.success_rates) - 1 - first.last_start_frame) / 2:
            for window in self.windows:
                window.update_position(settings.success_threshold)

    def state_dict(self) -> dict[str, Tensor]:
        """Return the episode and step counts. Each window is a separate component."""
        counts = np.stack([self.episode_counts, self._step_counts])
        return {"counts": torch.tensor(counts), "steps": torch.tensor(self._vector_step_count)}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Restore the counts in `state`."""
        self.episode_counts, self._step_counts = state["counts"].numpy().copy()
        self._vector_step_count = int(state["steps"])
