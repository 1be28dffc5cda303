"""`weights=sweep`: our own cells and cell selection for Pitfall, which are in neither paper.

Pitfall's score is bound by its clock, so a trajectory must be short in every room. With the papers' weights, each
improvement in an early room makes the work in all later rooms obsolete. A sweep finishes one room before it selects
cells of the next room to the right, as dynamic programming would. Within a room, W(c) = 1 / (C_seen(c) + 1).

Cells in the tunnel are never selected: its shortcuts pay only for a trajectory that may also turn back.
"""

import numpy as np

from repro.arrays import Int64Array, Uint8Array
from repro.envs.ram_maps import RAM_MAPS
from repro.papers.go_explore.archive import DONE_KEY
from repro.papers.go_explore.cells import DomainCell, PitfallCells
from repro.papers.go_explore.selection import CellSampler

ROLLOUTS_PER_ROOM = 640
BLOCKED_ROOM_FACTOR = 20
"""A room gets this many times more rollouts until a trajectory with its treasures reaches the next room."""
SCORE_TOLERANCE = 1000
"""More than logs and holes cost in one room, and less than any treasure."""
_ROOM_COUNT = len(RAM_MAPS["pitfall"].layout)
_SURFACE_Y, _SURFACE_ROW = 32, 2
_FRAME_COUNTER_ADDRESS, _ON_VINE_ADDRESS = 83, 106
_PHASE_FRAMES = 32


class SweepCells(PitfallCells):
    """Pitfall's cells, with separate ones for holding a vine and for standing at each phase of the hazards.

    A cell stores its earliest state. Without these, that is often a jump into water, and no trajectory waits.
    Pitfall has no keys, so the field `keys_held` holds 1 on a vine, 2 plus the phase when standing, and otherwise 0.
    """

    ends_at_life_loss = True

    def compute_keys(self, start_keys: Int64Array, ram: Uint8Array, images: Uint8Array) -> Int64Array:
        cell = DomainCell.unpack(super().compute_keys(start_keys, ram, images))
        is_standing = self.ram_map.locate_player(ram).y == _SURFACE_Y
        phase = ram[..., _FRAME_COUNTER_ADDRESS].astype(np.int64) // _PHASE_FRAMES
        return cell._replace(keys_held=np.where(ram[..., _ON_VINE_ADDRESS] != 0, 1, is_standing * (2 + phase))).pack()


class SweepSampler(CellSampler):
    """Samples the surface of the first room that has had the fewest passes. The archive holds all of its state."""

    def sample_rows(self, count: int, generator: np.random.Generator) -> Int64Array:
        archive, cells = self._archive, DomainCell.unpack(self._archive["key"])
        rows = np.flatnonzero((archive["key"] != DONE_KEY) & (cells.y <= _SURFACE_ROW))
        rooms, best_scores = cells.room[rows], np.full(_ROOM_COUNT, -np.inf)
        np.maximum.at(best_scores, rooms, archive["score"][rows].astype(float))
        is_blocked = np.roll(best_scores, -1) < best_scores - SCORE_TOLERANCE
        budgets = ROLLOUTS_PER_ROOM * np.where(is_blocked, BLOCKED_ROOM_FACTOR, 1)
        pass_counts = np.bincount(rooms, archive["chosen"][rows], _ROOM_COUNT) // budgets
        rows = rows[rooms == np.where(np.isfinite(best_scores), pass_counts, np.inf).argmin()]
        return generator.choice(rows, count, p=self.weights[rows] / self.weights[rows].sum())
