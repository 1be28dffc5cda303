"""The interface of a single-environment emulator, which runs in a worker process."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from repro.arrays import Uint8Array
from repro.uncopyable import Uncopyable

Screen = Uint8Array
"""An emulator's raw RGB output, [height, width, 3]."""


class Emulator(Uncopyable, ABC):
    """One environment. `SubprocessVectorEmulator` batches these."""

    num_actions: int
    ram_bytes: int
    has_snapshots = True
    reward_dtype: type[np.number] = np.int32
    frame_skip, has_sticky_actions = 1, False
    """The action repeat that the environment applies itself."""
    is_truncated = False
    """Whether the environment's own time limit has ended the episode."""
    is_third_party = False
    """Whether it wraps arbitrary code, which may be slow to reset and which its author may need to debug."""

    @abstractmethod
    def step(self, actions: Sequence[int], screen_count: int) -> tuple[float, list[Screen]]:
        """Emulate one frame per action, stopping at game over. Return the reward and last `screen_count` screens."""

    @abstractmethod
    def get_screen(self) -> Screen:
        """Return the screen after `step` or `reset`."""

    @abstractmethod
    def get_status(self) -> tuple[Uint8Array, int, bool]:
        """Return the RAM [ram_bytes], the number of lives and the game-over flag."""

    @abstractmethod
    def reset(self, seed: int) -> None:
        """Start a new episode. `seed` determines all of its randomness."""

    def snapshot(self) -> bytes:
        """Return the complete state. Requires `has_snapshots`."""
        raise NotImplementedError

    def restore(self, snapshot: bytes) -> None:
        """Load the state in `snapshot`. Requires `has_snapshots`."""
        raise NotImplementedError

    def close(self) -> None:
        """Stop any child process."""


class FrameEmulator(Emulator):
    """An emulator that advances one frame per call of `act`."""

    @abstractmethod
    def act(self, action: int) -> int:
        """Emulate one frame of `action` and return its reward. After game over, do nothing and return 0."""

    def step(self, actions: Sequence[int], screen_count: int) -> tuple[int, list[Screen]]:
        reward, screens = 0, []
        for offset_from_end, action in enumerate(actions, -len(actions)):
            reward += self.act(action)
            if -offset_from_end <= screen_count:
                screens.append(self.get_screen())
        return reward, screens
