"""Frame-by-frame replay of a demonstration, with random access to its emulator snapshots."""

from functools import lru_cache

import numpy as np
import torch

from repro.arrays import Int64Array, Uint8Array
from repro.demonstrations.demonstration import Demonstration, validate_actions
from repro.emulators.base import VectorEmulator, undo_score_rollover
from repro.errors import SettingError

_BLOCK_FRAMES = 100
_FIRST_ENV = np.zeros(1, np.int64)


class DemonstrationTrace:
    """Replays `demonstration` on `emulator`, which has one environment, and checks its score.

    For F frames, `actions` and `raw_reward` are [F]. `scores` [F + 1] and `ram` [F + 1, bytes] hold the values after
    0 to F frames. One snapshot in `_BLOCK_FRAMES` is stored, and the others are recomputed on demand.
    """

    def __init__(self, demonstration: Demonstration, emulator: VectorEmulator) -> None:
        validate_actions(demonstration.actions, demonstration.skip, emulator.num_actions)
        self.game, self._emulator = demonstration.env, emulator
        self.actions: Int64Array = np.repeat(demonstration.actions, demonstration.skip)
        self._get_block = lru_cache(64)(self._replay_block)
        emulator.reset_all()
        buffers = emulator.buffers
        ram, reward, game_over = buffers.ram.numpy(), buffers.raw_reward.numpy(), buffers.game_over.numpy()
        self._block_snapshots, rewards, ram_rows = [], [0], [ram[0].copy()]
        for frame, action in enumerate(torch.from_numpy(self.actions)[:, None, None]):
            if frame % _BLOCK_FRAMES == 0:
                self._block_snapshots.append(emulator.snapshot(_FIRST_ENV))
            emulator.step(action)
            rewards.append(int(reward[0]))
            ram_rows.append(ram[0].copy())
            if game_over[0]:
                break
        self.actions, self.ram = self.actions[: len(rewards) - 1], np.stack(ram_rows)
        self.raw_reward: Int64Array = undo_score_rollover(np.array(rewards[1:]))
        self.scores: Int64Array = np.append(0, self.raw_reward.cumsum())
        if self.scores[-1] != demonstration.score:
            raise SettingError(f"The demonstration has score={demonstration.score} but replays to {self.scores[-1]}.")
        self.best_score = int(self.scores.max())
        if self.best_score <= 0:
            raise SettingError(
                "The demonstration never scores above 0, so it gives no training signal. Explore further."
            )

    def __len__(self) -> int:
        return len(self.actions)

    def get_snapshot(self, frame: int) -> Uint8Array:
        """Return the emulator snapshot [bytes] after `frame` frames."""
        block, offset = divmod(frame, _BLOCK_FRAMES)
        return self._get_block(block)[offset]

    def _replay_block(self, block: int) -> Uint8Array:
        self._emulator.restore(_FIRST_ENV, self._block_snapshots[block])
        snapshots = []
        for action in torch.from_numpy(self.actions[block * _BLOCK_FRAMES :][:_BLOCK_FRAMES])[:, None, None]:
            snapshots.append(self._emulator.snapshot(_FIRST_ENV))
            self._emulator.step(action)
        return np.concatenate(snapshots)


def restore_envs(
    emulator: VectorEmulator, env_indices: Int64Array, snapshots: Uint8Array, frame_actions: Int64Array
) -> None:
    """Restore `snapshots` [N, bytes] in `env_indices` [N], then execute `frame_actions` [N, F].

    The actions are needed because a restored environment has no image until it has emulated a frame.
    """
    if len(env_indices):
        emulator.restore(env_indices, snapshots)
        emulator.step_subset(env_indices, frame_actions)
