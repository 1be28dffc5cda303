"""A hash table of visit counts, and the hash function that produces its 64-bit keys."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor

from repro.arrays import Int64Array
from repro.column_store import ColumnStoreModule

_EMPTY = -1
_SLOTS_PER_KEY = 2
_MAX_HASHED_PIXELS = 2**21
"""Bounds the int64 copy of the images that are hashed together."""


def digest(columns: Tensor) -> Tensor:
    """Hash the integer rows `columns` [..., K] to int64 keys [...].

    Equal rows have equal keys. Two different rows collide with a probability of about 2^-60.
    """
    return (columns * _get_multipliers(columns.shape[-1]).to(columns.device)).sum(-1)


def hash_images(images: Tensor) -> Tensor:
    """Hash uint8 `images` [B, C, H, W] to int64 keys [B]."""
    chunks = images.split(max(_MAX_HASHED_PIXELS // images.shape[1:].numel(), 1))
    return torch.cat([digest(chunk.flatten(1)) for chunk in chunks])


@cache
def _get_multipliers(column_count: int) -> Tensor:
    """Return `column_count` odd int64 constants. NumPy never changes RandomState's stream, so saved keys stay valid."""
    return torch.from_numpy(np.frombuffer(np.random.RandomState(0).bytes(8 * column_count), "<i8") | 1)


class Counts(ColumnStoreModule):
    """Visit counts in an open-addressing hash table, with constant expected time per visit. Saved with its owner."""

    def __init__(self) -> None:
        # "eras" is the checkpoint key of the episode id at each key's last visit.
        super().__init__(keys=np.int64, counts=np.int64, eras=np.int64)
        self._slots = np.zeros(0, np.int32)

    def __len__(self) -> int:
        return len(self.table)

    def visit(self, keys: Tensor, episode_ids: Tensor | None = None, read_after_batch: bool = False) -> Tensor:
        """Count `keys` [T, N] in time order, and return float32 counts [T, N] that include the current visit.

        A key's count restarts when its entry in `episode_ids` [T, N] differs from that of its last visit.
        With `read_after_batch`, all visits are counted before any count is read.
        """
        table, key_count, flat_keys = self.table, len(self.table), keys.cpu().flatten().numpy()
        if len(self._slots) < (min_slot_count := _SLOTS_PER_KEY * (key_count + len(flat_keys))):
            self._slots = np.full(1 << min_slot_count.bit_length(), _EMPTY, np.int32)
            _find_or_insert_keys(self._slots, table["keys"], 0, table["keys"])
        table.append(len(flat_keys))
        rows, key_count = _find_or_insert_keys(self._slots, table["keys"], key_count, flat_keys)
        table.truncate(key_count)
        flat_episode_ids = np.zeros_like(flat_keys) if episode_ids is None else episode_ids.flatten().numpy()
        running_counts = _increment_counts(table["counts"], table["eras"], rows, flat_episode_ids)
        counts = table["counts"][rows] if read_after_batch else running_counts
        return torch.from_numpy(counts).view(keys.shape).float()

    def retain_episodes(self, episode_ids: Tensor) -> None:
        """Delete the keys whose last visit was not in one of `episode_ids`."""
        self.table.replace(self.table.take(np.isin(self.table["eras"], episode_ids.numpy())))
        self._slots = np.zeros(0, np.int32)

    def _load_from_state_dict(self, state: Mapping[str, Tensor], prefix: str, *options: Any) -> None:
        super()._load_from_state_dict(state, prefix, *options)
        self._slots = np.zeros(0, np.int32)


@njit(cache=True)
def _find_or_insert_keys(
    slots: NDArray[np.int32], stored_keys: Int64Array, key_count: int, keys: Int64Array
) -> tuple[Int64Array, int]:
    """Return the row in `stored_keys` of each of `keys`, and `key_count` after the new keys are inserted."""
    rows, slot_mask = np.empty(len(keys), np.int64), len(slots) - 1
    for index, key in enumerate(keys):
        slot = (key * 0x2545F4914F6CDD1D >> 32) & slot_mask
        while slots[slot] != _EMPTY and stored_keys[slots[slot]] != key:
            slot = (slot + 1) & slot_mask
        if slots[slot] == _EMPTY:
            slots[slot], stored_keys[key_count] = key_count, key
            key_count += 1
        rows[index] = slots[slot]
    return rows, key_count


@njit(cache=True)
def _increment_counts(
    counts: Int64Array, stored_episode_ids: Int64Array, rows: Int64Array, episode_ids: Int64Array
) -> Int64Array:
    """Increment `counts` at each of `rows` in order, and return the count after each increment."""
    running_counts = np.empty_like(rows)
    for index, row in enumerate(rows):
        counts[row] = running_counts[index] = counts[row] + 1 if stored_episode_ids[row] == episode_ids[index] else 1
        stored_episode_ids[row] = episode_ids[index]
    return running_counts
