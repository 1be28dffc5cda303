"""RAM maps: how to read the player's position from each game's RAM.

They serve visitation maps, domain cells, waypoints and oracle bonuses. No evaluated policy observes a position.
Atari addresses index the 128 bytes that ALE reports.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from repro.arrays import BoolArray, Int64Array, Uint8Array
from repro.emulators import mario, maze
from repro.emulators.games import get_family
from repro.errors import SettingError

ByteReader = Callable[[int], Int64Array]
TREASURE_ROOM = 15
"""The last room of a level of Montezuma's Revenge."""


@dataclass(frozen=True)
class PlayerPosition:
    """The player's level, room and coordinates within the room, as arrays of one shape."""

    level: Int64Array
    room: Int64Array
    x: Int64Array
    y: Int64Array
    """Increases downward."""

    @property
    def room_id(self) -> Int64Array:
        """A unique id for each pair of level and room."""
        return self.level * 256 + self.room


def make_byte_reader(ram: Uint8Array) -> ByteReader:
    """Return a function from an address to its values [...] in `ram` [..., bytes], as int64 to avoid overflow."""
    return lambda address: ram[..., address].astype(np.int64)


def _always_false(ram: Uint8Array) -> BoolArray:
    return np.zeros(ram.shape[:-1], bool)


@dataclass(frozen=True)
class RamMap:
    """The position decoder, room layout and state predicates of one game family."""

    _read_position: Callable[[ByteReader], tuple[Int64Array | int, ...]]
    """Returns the fields of `PlayerPosition`."""
    layout: Mapping[int, tuple[int, int]]
    """The row and column of each room on the map."""
    room_size: tuple[int, int]
    """Width and height, in the units of x and y."""
    read_clock_frames: Callable[[Uint8Array], Int64Array] | None = None
    """Returns the frames left on an in-game clock, whose expiry freezes the game although ALE reports no game over."""
    is_exploit_state: Callable[[Uint8Array], BoolArray] = _always_false
    """Whether the state exploits a bug or a shortcut that a demonstration must not use."""
    is_uncontrolled: Callable[[Uint8Array], BoolArray] = _always_false
    """Whether the game ignores input, as between two levels."""
    map_cell_size: int = 4
    """The cell size of the visitation map, in the units of x and y."""
    is_scrolling: bool = False
    """Whether a room is a whole scrolling level rather than one screen."""
    format_room_name: Callable[[int], str] = str

    def locate_player(self, ram: Uint8Array) -> PlayerPosition:
        """Return the player's position [...] for `ram` [..., bytes]."""
        return PlayerPosition(*np.broadcast_arrays(*self._read_position(make_byte_reader(ram))))

    def is_clock_expired(self, ram: Uint8Array) -> BoolArray:
        """Return whether the game has a clock and it has expired, [...] for `ram` [..., bytes]."""
        return self.read_clock_frames(ram) == 0 if self.read_clock_frames else _always_false(ram)


def _make_grid_layout(room_count: int, column_count: int) -> dict[int, tuple[int, int]]:
    return {room: divmod(room, column_count) for room in range(room_count)}


def _make_pyramid_layout() -> dict[int, tuple[int, int]]:
    return dict(enumerate((row, column) for row in range(4) for column in range(3 - row, 6 + row)))


def _compute_pitfall_room_indices() -> Int64Array:
    """Return the room index of each screen code, counted rightward from the start. Codes are states of an LFSR."""
    room_indices, code = np.zeros(256, np.int64), 0xC4
    for room_index in range(255):
        room_indices[code] = room_index
        code = (code << 1 & 0xFF) | (code & 0b10111000).bit_count() & 1
    return room_indices


_PITFALL_ROOM_INDICES = _compute_pitfall_room_indices()


def _read_pitfall_clock_frames(ram: Uint8Array) -> Int64Array:
    """The minutes and the seconds are binary-coded decimals."""
    tens, units = np.divmod(ram[..., 88:90], 16)
    return (10 * tens + units) @ np.array([60 * 60, 60])


def _read_venture_position(read: ByteReader) -> tuple[int, Int64Array, Int64Array, Int64Array]:
    in_hall = read(90) >= 8
    return 0, read(90), np.where(in_hall, read(85), read(79)), np.where(in_hall, read(26), read(20))


def _is_treasure_room_exploit(ram: Uint8Array) -> BoolArray:
    """The room's timer has expired but the player can still walk or jump, and so can collect unlimited jewels."""
    return (ram[..., 3] == TREASURE_ROOM) & (ram[..., 105] == 255) & np.isin(ram[..., 2], (4, 6))


def _read_mario_position(read: ByteReader) -> tuple[Int64Array, Int64Array, Int64Array, Int64Array]:
    """Each level is one room."""
    level = 4 * read(mario.WORLD) + read(mario.STAGE)
    y = (256 * (read(mario.Y_PAGE) - 1) + read(mario.Y)).clip(0, 255)
    return level, level, 256 * read(mario.X_PAGE) + read(mario.X), y


def _is_entering_warp_pipe(ram: Uint8Array) -> BoolArray:
    """WARP_ZONE alone is insufficient, because it is also set at the normal exit of level 1-2."""
    return (ram[..., mario.WARP_ZONE] != 0) & (ram[..., mario.PLAYER_STATE] == mario.ENTERING_PIPE)


RAM_MAPS = {
    "montezuma": RamMap(
        lambda read: (read(57), read(3), read(42), 255 - read(43)),
        _make_pyramid_layout(),
        (160, 128),
        is_exploit_state=_is_treasure_room_exploit,
    ),
    "pitfall": RamMap(
        lambda read: (0, _PITFALL_ROOM_INDICES[read(1)], read(97), read(105)),
        _make_grid_layout(255, 15),
        (160, 96),
        read_clock_frames=_read_pitfall_clock_frames,
    ),
    "private_eye": RamMap(lambda read: (0, read(92), read(63), read(86)), _make_grid_layout(32, 8), (160, 64)),
    "venture": RamMap(_read_venture_position, _make_grid_layout(10, 4), (160, 80)),
    "freeway": RamMap(lambda read: (0, 0, 0, 191 - read(14)), _make_grid_layout(1, 1), (160, 192)),
    "maze": RamMap(
        lambda read: (0, read(maze.ROOM), (read(maze.X) - 1) % 5, (read(maze.Y) - 1) % 5),
        _make_grid_layout(4, 2),
        (5, 5),
        map_cell_size=1,
    ),
    "mario": RamMap(
        _read_mario_position,
        _make_grid_layout(mario.LEVEL_COUNT, 1),
        (4096, 256),
        is_exploit_state=_is_entering_warp_pipe,
        is_uncontrolled=lambda ram: ~mario.is_in_control(ram),
        map_cell_size=16,
        is_scrolling=True,
        format_room_name=lambda level: f"{level // 4 + 1}-{level % 4 + 1}",
    ),
    "doom": RamMap(lambda read: (0, 0, read(0), read(1)), _make_grid_layout(1, 1), (128, 120), map_cell_size=2),
}


def get_ram_map(game: str) -> RamMap | None:
    """Return the RAM map of `game`, or None if it has none."""
    return RAM_MAPS.get(get_family(game))


def require_ram_map(game: str, required_by: str) -> RamMap:
    """Return the RAM map of `game`. If it has none, raise a `SettingError` that names `required_by`."""
    if not (ram_map := get_ram_map(game)):
        raise SettingError(
            f"{required_by} reads the player's position from RAM, but {game} has no RAM map. "
            f"Supported games: {', '.join(RAM_MAPS)}."
        )
    return ram_map
