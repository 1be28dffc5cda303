"""The vector emulator interface.

A vector emulator is a batch of N deterministic environments. Sticky actions, frame stacking and time limits are the
caller's responsibility.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repro.arrays import Int64Array, Uint8Array
from repro.emulators.image import ImageSpec
from repro.uncopyable import Uncopyable

IDLE = -1
"""An environment whose row of actions is all IDLE skips the step: its reward is 0 and its state does not change."""


def undo_score_rollover(raw_reward: NDArray[np.integer]) -> Int64Array:
    """Return `raw_reward` corrected for six-digit scores, whose wrap at 1,000,000 ALE reports as a negative reward."""
    return raw_reward.astype(np.int64) + 1_000_000 * (raw_reward < -900_000)


@dataclass(frozen=True)
class EmulatorBuffers:
    """The output buffers that a vector emulator overwrites in place, with one row per environment."""

    image: Tensor  # uint8 [N, channels, height, width]; [N, 0, 0, 0] if `image_spec` is None
    ram: Tensor  # uint8 [N, bytes]
    raw_reward: Tensor  # int32 [N], or float64 from Gymnasium: the change in score during the last step
    lives: Tensor  # int32 [N]
    game_over: Tensor  # bool [N]
    truncated: Tensor | None = None  # bool [N]: the environment's own time limit, if it can have one


class VectorEmulator(Uncopyable, ABC):
    """A batch of environments of one game. Each operation writes its results to `buffers`."""

    backend: str
    num_actions: int
    image_spec: ImageSpec | None
    buffers: EmulatorBuffers
    has_snapshots = True
    frame_skip, has_sticky_actions = 1, False
    """The action repeat that the environment applies itself, as a Gymnasium environment may."""

    @property
    def num_envs(self) -> int:
        """The batch size, N."""
        return len(self.buffers.lives)

    @abstractmethod
    def step_async(self, actions: Tensor) -> None:
        """Submit `actions` [N, frames], which index the game's action set, without blocking.

        An environment that reaches game over stops on that frame, and repeats its screen for the rest of the step.
        """

    @abstractmethod
    def step_wait(self) -> None:
        """Block until `buffers` holds the result of `step_async`."""

    def step(self, actions: Tensor) -> None:
        """Execute `actions` [N, frames] and wait for the result."""
        self.step_async(actions)
        self.step_wait()

    def step_subset(self, env_indices: Int64Array, actions: NDArray[np.integer]) -> None:
        """Execute `actions` [K, frames] in the environments `env_indices` [K]. The others are idle."""
        all_actions = np.full((self.num_envs, actions.shape[1]), IDLE)
        all_actions[env_indices] = actions
        self.step(torch.from_numpy(all_actions))

    def reset_all(self) -> None:
        """Reset every environment, without no-ops."""
        self.reset(torch.ones(self.num_envs, dtype=torch.bool), torch.zeros(self.num_envs, dtype=torch.int64))

    def seed(self, env_mask: Tensor, seeds: Tensor) -> None:
        """Set the `seeds` [N] that a stochastic game uses from the next `reset`, where `env_mask` [N] is True.

        The initial seed is 0.
        """

    @abstractmethod
    def reset(self, env_mask: Tensor, noops: Tensor) -> None:
        """Reset the environments where `env_mask` [N] is True, then execute `noops` [N] frames of action 0 in each.

        Their image is the last screen without pooling, and their reward is 0.
        """

    @abstractmethod
    def snapshot(self, env_indices: Int64Array) -> Uint8Array:
        """Return the complete state of the environments `env_indices` [K], as bytes [K, size]."""

    @abstractmethod
    def restore(self, env_indices: Int64Array, snapshots: Uint8Array) -> None:
        """Load `snapshots` [K, size] into the environments `env_indices` [K].

        RAM, lives and game over are updated immediately. The image is updated by the next step.
        """

    def get_carried_screens(self) -> Uint8Array:
        """Return the screens that the next step pools with its own, as bytes [N, size].

        `size` is 0 unless `image_spec.carried_frames` is positive. Snapshots omit them, and `restore` clears them.
        """
        return np.zeros((self.num_envs, 0), np.uint8)

    def set_carried_screens(self, screens: Uint8Array) -> None:
        """Load `screens` [N, size], a result of `get_carried_screens`."""

    def enable_rendering(self) -> None:
        """Retain full screens for `render`, from the next `step` or `reset` on."""

    def render(self) -> Uint8Array:
        """Return the last screen of each environment as RGB [N, height, width, 3]. `restore` does not update it."""
        raise NotImplementedError

    @abstractmethod
    def close(self) -> None:
        """Release workers and memory. This is idempotent."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()
