"""Batches of random rollouts from restored emulator snapshots."""

from dataclasses import dataclass

import numpy as np
import torch

from repro.allocation import require_memory
from repro.arrays import BoolArray, Int64Array, Uint8Array
from repro.emulators.base import IDLE, VectorEmulator, undo_score_rollover
from repro.envs.ram_maps import RamMap

_BYTES_PER_STEP = 100
"""The int64 actions, rewards, keys and scores of one step, with their temporaries."""


@dataclass(frozen=True)
class RolloutBatch:
    """The result of each of T steps of B rollouts, as arrays [T, B, ...]. Entries outside `valid_mask` are stale."""

    actions: Int64Array
    valid_mask: BoolArray
    """True where the step was emulated."""
    done: BoolArray
    """True where the step ended the episode."""
    raw_reward: Int64Array
    ram: Uint8Array
    images: Uint8Array
    snapshots: Uint8Array
    """[T + 1, B, bytes]. Index 0 is the restored snapshot."""


def sample_random_actions(
    generator: np.random.Generator, step_count: int, batch_size: int, num_actions: int, repeat_probability: float
) -> Int64Array:
    """Return actions [step_count, batch_size]. Each repeats the previous with `repeat_probability`, else is uniform."""
    run_indices = (generator.random((step_count, batch_size)) >= repeat_probability).cumsum(0)
    return np.take_along_axis(generator.integers(num_actions, size=(step_count + 1, batch_size)), run_indices, 0)


class RandomRolloutCollector:
    """Runs one rollout of up to `step_count` steps, of `skip` frames each, in every environment of `emulator`."""

    def __init__(
        self, emulator: VectorEmulator, ram_map: RamMap | None, step_count: int, skip: int, ends_at_life_loss: bool
    ) -> None:
        self._emulator, self._ram_map, self._ends_at_life_loss = emulator, ram_map, ends_at_life_loss
        batch_size, buffers = emulator.num_envs, emulator.buffers
        self._env_indices = np.arange(batch_size)
        self._frame_actions = torch.zeros(batch_size, skip, dtype=torch.int64)
        snapshot_bytes = emulator.snapshot(self._env_indices[:1]).size
        step_bytes = snapshot_bytes + buffers.ram[0].numel() + buffers.image[0].numel() + _BYTES_PER_STEP
        description = f"rollouts of search.batch={batch_size} and search.rollout_steps={step_count}"
        require_memory({description: (step_count + 1) * batch_size * step_bytes})
        self._ram = np.zeros((step_count, *buffers.ram.shape), np.uint8)
        self._images = np.zeros((step_count, *buffers.image.shape), np.uint8)
        self._snapshots = np.zeros((step_count + 1, batch_size, snapshot_bytes), np.uint8)

    def collect_rollouts(self, snapshots: Uint8Array, actions: Int64Array, remaining_steps: Int64Array) -> RolloutBatch:
        """Restore `snapshots` [B, bytes] and execute `actions` [T, B]. The next call overwrites the returned batch.

        A rollout stops when its episode ends, which the time limit forces after `remaining_steps` [B].
        """
        emulator, buffers, frame_actions = self._emulator, self._emulator.buffers, self._frame_actions.numpy()
        ram, image, step_reward, lives, game_over = (
            tensor.numpy()
            for tensor in (buffers.ram, buffers.image, buffers.raw_reward, buffers.lives, buffers.game_over)
        )
        emulator.restore(self._env_indices, snapshots)
        self._snapshots[0] = snapshots
        valid_mask, done = np.zeros((2, *actions.shape), bool)
        rewards, active_mask = np.zeros(actions.shape, np.int64), np.ones(len(snapshots), bool)
        for t, step_actions in enumerate(actions):
            frame_actions[:] = np.where(active_mask, step_actions, IDLE)[:, None]
            previous_lives = lives.copy()
            emulator.step(self._frame_actions)
            rewards[t], self._ram[t], self._images[t] = step_reward, ram, image
            self._snapshots[t + 1, active_mask] = emulator.snapshot(self._env_indices[active_mask])
            ended = game_over | (remaining_steps <= t + 1)
            if self._ends_at_life_loss:
                ended |= lives < previous_lives
            if self._ram_map:
                ended |= self._ram_map.is_clock_expired(ram)
            valid_mask[t], done[t] = active_mask, active_mask & ended
            active_mask &= ~ended
            if not active_mask.any():
                break
        rewards = undo_score_rollover(rewards)
        return RolloutBatch(actions, valid_mask, done, rewards, self._ram, self._images, self._snapshots)
