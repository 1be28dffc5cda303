"""A growable table that stores each column as one NumPy array."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from repro.arrays import BoolArray, Int64Array

Columns = dict[str, NDArray[Any]]


class ColumnStore:
    """Rows of fixed shape. `store[name]` is a view of one column, which is valid until the next `append`."""

    def __init__(self, **column_types: type | tuple[type, int]) -> None:
        """`column_types` gives each column a dtype, for shape [rows], or `(dtype, width)`, for [rows, width]."""
        self._columns: Columns = {
            name: np.zeros((0, spec[1]), spec[0]) if isinstance(spec, tuple) else np.zeros(0, spec)
            for name, spec in column_types.items()
        }
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._columns[name][: self._size]

    @property
    def nbytes(self) -> int:
        """The size of all rows in bytes, without spare capacity."""
        return sum(column.nbytes for column in self.take().values())

    def append(self, count: int, **values: ArrayLike) -> Int64Array:
        """Append `count` rows and return their indices. Columns that `values` omits hold 0."""
        start, self._size = self._size, self._size + count
        for name, column in self._columns.items():
            if len(column) < self._size:
                # Pages are committed on their first write, so doubling the capacity wastes no memory.
                self._columns[name] = np.zeros((2 * self._size, *column.shape[1:]), column.dtype)
                self._columns[name][:start] = column[:start]
        for name, value in values.items():
            self[name][start:] = value
        return np.arange(start, self._size)

    def truncate(self, size: int) -> None:
        """Keep the first `size` rows. The others must still hold 0, because `append` reuses them."""
        self._size = size

    def take(self, rows: Int64Array | BoolArray | slice = slice(None)) -> Columns:
        """Return each column at `rows`: views for a slice, and copies for indices or a mask."""
        return {name: self[name][rows] for name in self._columns}

    def replace(self, columns: Mapping[str, NDArray[Any]]) -> None:
        """Replace all rows with `columns`, without copying them."""
        self._columns = {name: columns[name] for name in self._columns}
        self._size = len(next(iter(self._columns.values())))

    def state_dict(self) -> dict[str, Tensor]:
        """Return a view of each column, by name."""
        return {name: torch.from_numpy(column) for name, column in self.take().items()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Replace all rows with the columns in `state`."""
        self.replace({name: tensor.numpy() for name, tensor in state.items()})


class ColumnStoreModule(nn.Module):
    """A module whose state dict includes the columns of `table`. The table stays on the CPU on every device."""

    def __init__(self, **column_types: type | tuple[type, int]) -> None:
        super().__init__()
        self.table = ColumnStore(**column_types)

    def _save_to_state_dict(self, destination: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + name: column for name, column in self.table.state_dict().items()})

    def _load_from_state_dict(self, state: Mapping[str, Tensor], prefix: str, *options: Any) -> None:
        self.table.load_state_dict({name: state[prefix + name].clone() for name in self.table.take()})
