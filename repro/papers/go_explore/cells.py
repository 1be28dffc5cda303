"""The interface of cell representations, and the representations that use domain knowledge.

The papers read position, room and keys from pixels, and state that RAM would work equally well. These read RAM.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from repro.arrays import Int64Array, Uint8Array
from repro.emulators import mario, maze
from repro.emulators.image import ImageSpec
from repro.envs.ram_maps import RAM_MAPS, TREASURE_ROOM

OUT_OF_BOUNDS_KEY = -2
"""The key of a neighbour outside the map, which is never in the archive."""


class CellRepresentation(ABC):
    """Maps states to cell keys. `image_spec` describes the images that it needs, if any."""

    image_spec: ImageSpec | None = None
    ends_at_life_loss = False

    @abstractmethod
    def compute_keys(self, start_keys: Int64Array, ram: Uint8Array, images: Uint8Array) -> Int64Array:
        """Return the cell key [T, B] after each step of B rollouts that began in the cells `start_keys` [B].

        `ram` is [T, B, bytes] and `images` is [T, B, C, H, W].
        """


class DomainCell(NamedTuple):
    """The fields of a domain cell's key, each an array of the same shape. `x` and `y` are grid indices."""

    keys_held: Int64Array | int
    """One base-32 digit per held key: the room where it was found, plus 1. The newest key is the highest digit.
    Mario has no keys, and uses this field for the time since the player lost control."""
    level: Int64Array
    room: Int64Array
    y: Int64Array
    x: Int64Array

    def pack(self) -> Int64Array:
        """Return the fields as int64 cell keys."""
        return self.keys_held << 32 | self.level << 24 | self.room << 16 | self.y << 8 | self.x

    @classmethod
    def unpack(cls, keys: Int64Array) -> "DomainCell":
        """Split the cell keys `keys` into their fields."""
        return cls(keys >> 32, *(keys >> shift & 255 for shift in (24, 16, 8, 0)))

    @property
    def key_count(self) -> Int64Array:
        """The number of keys that the player holds."""
        return np.searchsorted(32 ** np.arange(6), self.keys_held, side="right")


class DomainCells(CellRepresentation):
    """Cells on a grid of `columns` by `rows` in each room of `game`."""

    game: str
    columns: range
    rows: range

    def __init__(self) -> None:
        self.ram_map = RAM_MAPS[self.game]
        self._room_by_position = {position: room for room, position in self.ram_map.layout.items()}

    def compute_neighbour_keys(self, keys: Int64Array, right: int, down: int) -> Int64Array:
        """Return the key of the cell at grid offset (`right`, `down`) from each of `keys` [N], across rooms too."""
        cell = DomainCell.unpack(keys)
        rooms_right, x = np.divmod(cell.x + right - self.columns.start, len(self.columns))
        rooms_down, y = np.divmod(cell.y + down - self.rows.start, len(self.rows))
        room_offsets = zip(cell.room.tolist(), rooms_right.tolist(), rooms_down.tolist(), strict=True)
        room = np.array([self._get_adjacent_room(*offset) for offset in room_offsets], np.int64)
        neighbour = cell._replace(room=room, x=x + self.columns.start, y=y + self.rows.start)
        return np.where(room < 0, OUT_OF_BOUNDS_KEY, neighbour.pack())

    def _get_adjacent_room(self, room: int, right: int, down: int) -> int:
        """Return the room at map offset (`right`, `down`) from `room`, or -1 if there is none."""
        row, column = self.ram_map.layout.get(room, (-2, -2))
        return self._room_by_position.get((row + down, column + right), -1)


class MontezumaCells(DomainCells):
    """Cells of (level, room, x, y, rooms where the held keys were found). A cell is 8 pixels wide and 16 high."""

    game = "montezuma"
    ends_at_life_loss = True
    columns, rows = range(20), range(9)

    def compute_keys(self, start_keys: Int64Array, ram: Uint8Array, images: Uint8Array) -> Int64Array:
        position = self.ram_map.locate_player(ram)
        key_counts = np.bitwise_count(ram[..., 65] & 0x0E).astype(np.int64)
        start = DomainCell.unpack(start_keys)
        keys_held = np.tile(start.keys_held, (len(ram), 1))
        previous_counts = np.concatenate([start.key_count[None], key_counts[:-1]])
        for t, rollout in np.argwhere(key_counts != previous_counts).tolist():
            # As in the official code, a door consumes the newest key.
            remaining_keys = keys_held[t, rollout] % 32 ** key_counts[t, rollout]
            new_digits = 32 ** np.arange(previous_counts[t, rollout], key_counts[t, rollout])
            keys_held[t:, rollout] = remaining_keys + new_digits.sum() * (position.room[t, rollout] % 31 + 1)
        # The level in RAM saturates at the third, which repeats, so exits from the treasure room are counted.
        was_in_treasure_room = np.concatenate([start.room[None], position.room[:-1]]) == TREASURE_ROOM
        level = start.level + (was_in_treasure_room & (position.room == 1)).cumsum(0)
        # The offsets give the position of the player's face, measured from below the score display.
        return DomainCell(keys_held, level, position.room, (position.y + 10) // 16, (position.x + 3) // 8).pack()


class PitfallCells(DomainCells):
    """Cells of (room, x, y). Treasures are not in the key: they are collected because a higher score wins."""

    game = "pitfall"
    columns, rows = range(1, 19), range(7)

    def compute_keys(self, start_keys: Int64Array, ram: Uint8Array, images: Uint8Array) -> Int64Array:
        position = self.ram_map.locate_player(ram)
        y = np.where(position.y > 128, 0, position.y)  # y wraps while the player respawns from the trees
        return DomainCell(0, position.level, position.room, (y + 8) // 16, (position.x + 3) // 8).pack()

    def _get_adjacent_room(self, room: int, right: int, down: int) -> int:
        return -1 if down else (room + right) % len(self.ram_map.layout)


class MazeCells(DomainCells):
    """Cells of (room, x, y, key held), one per maze square."""

    game = "maze"
    ends_at_life_loss = True
    columns = rows = range(5)

    def compute_keys(self, start_keys: Int64Array, ram: Uint8Array, images: Uint8Array) -> Int64Array:
        position = self.ram_map.locate_player(ram)
        return DomainCell(
            ram[..., maze.HAS_KEY].astype(np.int64), position.level, position.room, position.y, position.x
        ).pack()


class MarioCells(DomainCells):
    """Cells of (level, area, x, y, time without control). They are this project's: neither paper explores Mario.

    Mario is stationary at a flagpole and between levels for longer than a rollout. Without the time in the key, no
    rollout would reach a new cell there.
    """

    game = "mario"
    ends_at_life_loss = True
    CELL_SIZE, WAIT_UNIT_STEPS = 32, 32
    columns, rows = range(256), range(256 // CELL_SIZE)

    def compute_keys(self, start_keys: Int64Array, ram: Uint8Array, images: Uint8Array) -> Int64Array:
        position, steps = self.ram_map.locate_player(ram), np.arange(1, len(ram) + 1)[:, None]
        initial_last_in_control = -self.WAIT_UNIT_STEPS * DomainCell.unpack(start_keys).keys_held
        last_in_control = np.maximum.accumulate(np.where(mario.is_in_control(ram), steps, initial_last_in_control))
        area = 32 * ram[..., mario.AREA_TYPE].astype(np.int64) + ram[..., mario.AREA_MAP]
        # No level follows the last castle, so finishing it increments the level.
        level = position.level + (
            (position.level == mario.LEVEL_COUNT - 1) & (ram[..., mario.MODE] == mario.CASTLE_WON)
        )
        wait_time = (steps - last_in_control) // self.WAIT_UNIT_STEPS
        x = np.minimum(position.x // self.CELL_SIZE, self.columns[-1])
        return DomainCell(wait_time, level, area, position.y // self.CELL_SIZE, x).pack()

    def _get_adjacent_room(self, room: int, right: int, down: int) -> int:
        return -1 if right or down else room


DOMAIN_CELLS = {cells.game: cells for cells in (MontezumaCells, PitfallCells, MazeCells, MarioCells)}
