"""Cell selection. The selection weights of both papers are instances of

    W = 0.1 ^ (highest level - level) * (base + sum over counters of w / (count + offset) ^ p + sum of neighbour terms)

where a neighbour term is added for each neighbouring cell that is not archived. The coefficients are those of the
official launch scripts.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from repro.arrays import Int64Array
from repro.column_store import ColumnStore
from repro.papers.go_explore.archive import DONE_KEY, Archive
from repro.papers.go_explore.cells import CellRepresentation, DomainCell, DomainCells


@dataclass(frozen=True)
class SelectionWeights:
    """The coefficients of W. `horizontal`, `vertical` and `max_keys` are the neighbour terms."""

    counts: dict[str, tuple[float, float]] = field(default_factory=dict)
    """(w, p) by counter name."""
    offset: float = 1.0
    base: float = 0.0
    horizontal: float = 0.0
    vertical: float = 0.0
    max_keys: float = 0.0
    """Added if no archived cell at the same position holds more keys."""
    reset_on_improvement: tuple[str, ...] = ()
    """The counters that are set to 0 when the cell's trajectory is replaced."""
    is_sweep: bool = False
    """Whether the weights apply to one room at a time, as in `sweep.py`."""


_NATURE = SelectionWeights({"seen": (1.0, 0.5)}, reset_on_improvement=("seen",))
_2019 = SelectionWeights(offset=0.001, base=1.00003)  # each of the three count terms adds 0.00001
SELECTION_WEIGHTS = {
    ("nature", "downscaled"): _NATURE,
    ("nature", "montezuma"): replace(_NATURE, horizontal=0.1, max_keys=1.0),
    ("nature", "pitfall"): _NATURE,
    ("sweep", "pitfall"): replace(_NATURE, counts={"seen": (1.0, 1.0)}, is_sweep=True),
    ("2019", "downscaled"): replace(_2019, counts={"chosen": (0.1, 0.5), "seen": (3.0, 0.5)}),
    ("2019", "montezuma"): replace(_2019, horizontal=0.3, vertical=0.1, max_keys=10.0),
    ("2019", "pitfall"): replace(
        _2019,
        counts={"chosen": (1.0, 0.5), "chosen_since_new": (1.0, 1.0)},
        horizontal=1.0,
        max_keys=0.5,
        reset_on_improvement=("chosen", "chosen_since_new"),
    ),
}
_REFERENCE_GAMES = {"maze": "montezuma", "mario": "pitfall"}
"""For each game that neither paper explores, the game whose weights it uses."""
SELECTION_WEIGHTS |= {
    (version, game): SELECTION_WEIGHTS[version, reference]
    for version in ("nature", "2019")
    for game, reference in _REFERENCE_GAMES.items()
}

_DIRECTIONS = ((-1, 0), (1, 0), (0, -1), (0, 1))
"""(right, down) offsets. The opposite of index i is i ^ 1."""
_BLOCK_SIZE = 128


class CellSampler:
    """Samples archive rows by weight. A three-level sum tree keeps updates and sampling from scanning the archive."""

    def __init__(self, archive: Archive, cells: CellRepresentation, weights: SelectionWeights) -> None:
        self._archive, self._cells, self._terms = archive, cells, weights
        self._neighbours = ColumnStore(missing=(np.bool_, len(_DIRECTIONS)), max_keys=np.bool_)
        self._max_keys_by_position: dict[int, tuple[int, list[int]]] = defaultdict(lambda: (0, []))
        """By position: the highest key count, and the rows that have it."""
        self._sum_tree = [ColumnStore(sums=(np.float64, _BLOCK_SIZE)) for _ in range(3)]
        self.update(np.arange(len(archive)))

    @property
    def weights(self) -> np.ndarray:
        """The unnormalized weight of each archive row."""
        return self._sum_tree[0]["sums"].reshape(-1)[: len(self._archive)]

    def update(self, rows: Int64Array) -> None:
        """Recompute the weights of `rows`, which must include every row that is new or whose counters have changed."""
        archive, terms = self._archive, self._terms
        new_rows = self._neighbours.append(len(archive) - len(self._neighbours))
        if isinstance(self._cells, DomainCells) and len(new_rows):
            rows = np.concatenate(
                [rows, self._add_neighbour_terms(new_rows[archive["key"][new_rows] != DONE_KEY], self._cells)]
            )
        values = terms.base + terms.max_keys * self._neighbours["max_keys"][rows]
        values += self._neighbours["missing"][rows] @ np.repeat([terms.horizontal, terms.vertical], 2)
        for name, (weight, power) in terms.counts.items():
            values += weight / (archive[name][rows] + terms.offset) ** power
        keys = archive["key"][rows]
        if isinstance(self._cells, DomainCells):
            values *= 10.0 ** DomainCell.unpack(keys).level  # only ratios matter, so a new level changes no old weight
        values[keys == DONE_KEY] = 0
        for layer in self._sum_tree:
            layer.append(max(rows.max() // _BLOCK_SIZE + 1 - len(layer), 0))
            layer["sums"].reshape(-1)[rows] = values
            rows = np.unique(rows // _BLOCK_SIZE)
            values = layer["sums"][rows].sum(1)

    def sample_rows(self, count: int, generator: np.random.Generator) -> Int64Array:
        """Return `count` archive rows, sampled with replacement in proportion to their weights."""
        totals = self._sum_tree[-1]["sums"].sum(1)
        rows = generator.choice(len(totals), count, p=totals / totals.sum())
        for layer in reversed(self._sum_tree):
            cumulative_sums = layer["sums"][rows].cumsum(1)
            rows = rows * _BLOCK_SIZE + (cumulative_sums <= generator.random((count, 1)) * cumulative_sums[:, -1:]).sum(
                1
            )
        return rows

    def _add_neighbour_terms(self, new_rows: Int64Array, cells: DomainCells) -> Int64Array:
        """Compute the neighbour terms of `new_rows`. Return the existing rows whose terms change as a result."""
        keys, missing, changed_rows = self._archive["key"][new_rows], self._neighbours["missing"], []
        for index, direction in enumerate(_DIRECTIONS):
            neighbour_rows = self._archive.find_rows(cells.compute_neighbour_keys(keys, *direction))
            missing[new_rows, index] = neighbour_rows < 0
            missing[neighbour_rows[neighbour_rows >= 0], index ^ 1] = False
            changed_rows += neighbour_rows[neighbour_rows >= 0].tolist()
        new_cells, max_keys = DomainCell.unpack(keys), self._neighbours["max_keys"]
        positions = new_cells._replace(keys_held=0).pack()
        for row, position, count in zip(
            new_rows.tolist(), positions.tolist(), new_cells.key_count.tolist(), strict=True
        ):
            max_count, max_rows = self._max_keys_by_position[position]
            if count > max_count:
                max_keys[max_rows] = False
                changed_rows += max_rows
                max_count, max_rows = self._max_keys_by_position[position] = count, []
            if count == max_count:
                max_keys[row] = True
                max_rows.append(row)
        return np.array(changed_rows, np.int64)
