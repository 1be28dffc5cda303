"""The archive: the best known trajectory into each cell."""

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from repro.arrays import Int64Array
from repro.column_store import ColumnStore

DONE_KEY = -1
"""The key of the virtual cell in which every episode ends. It is never selected. Other keys are non-negative."""
COUNTERS = ("seen", "chosen", "chosen_since_new")
"""Rollouts that visited the cell, that started from it, and that started from it since one improved the archive."""
_UNREACHED_SCORE = -(2**30)


def compute_rank_key(score: Int64Array, length: Int64Array) -> Int64Array:
    """Return a sort key for the update rule: a higher `score` ranks higher, and at equal scores a smaller `length`."""
    return score * 2**32 - length


def define_columns(snapshot_bytes: int, stores_previous_snapshot: bool) -> dict:
    """Return the `ColumnStore` type of each archive column. The names are checkpoint keys."""
    return {
        **dict.fromkeys(("key", "score", "length", "node", "node_steps", *COUNTERS), np.int64),
        "place": (np.int16, 4),  # levels finished, room, x and y, for the room count and the map
        "snapshot": (np.uint8, snapshot_bytes),
        "previous": (np.uint8, snapshot_bytes if stores_previous_snapshot else 0),  # the snapshot one step earlier
    }


class Archive(ColumnStore):
    """One row per cell. `length` is in steps; `node` and `node_steps` identify the trajectory in the `ActionTree`."""

    def __init__(self, snapshot_bytes: int, stores_previous_snapshot: bool) -> None:
        super().__init__(**define_columns(snapshot_bytes, stores_previous_snapshot))
        self._row_by_key: dict[int, int] = {}

    def find_rows(self, keys: ArrayLike) -> Int64Array:
        """Return the row of each of `keys`, in the same shape, with -1 for a key that is not archived."""
        keys = np.asarray(keys)
        return np.array([self._row_by_key.get(key, -1) for key in keys.ravel().tolist()], np.int64).reshape(keys.shape)

    def get_or_add_rows(self, keys: Int64Array) -> Int64Array:
        """Return the row of each of `keys` [N]. A new key gets a row whose score is below any trajectory's."""
        unique_keys, inverse = np.unique(keys, return_inverse=True)
        rows = self.find_rows(unique_keys)
        new_keys = unique_keys[rows < 0]
        rows[rows < 0] = new_rows = self.append(len(new_keys), key=new_keys, score=_UNREACHED_SCORE)
        self._row_by_key.update(zip(new_keys.tolist(), new_rows.tolist(), strict=True))
        return rows[inverse]

    def get_rank_keys(self, rows: Int64Array | slice = slice(None)) -> Int64Array:
        """Return `compute_rank_key` of the trajectory in each of `rows`."""
        return compute_rank_key(self["score"][rows], self["length"][rows])

    def clear(self) -> None:
        """Remove every cell."""
        self.replace(self.take(np.zeros(0, np.int64)))
        self._row_by_key = {}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        super().load_state_dict(state)
        self._row_by_key = {key: row for row, key in enumerate(self["key"].tolist())}
