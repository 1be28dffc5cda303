"""The player's screen position from RAM: the ground truth for the attention's distance metric."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from repro.arrays import Float64Array, Int64Array
from repro.emulators import mario, maze
from repro.emulators.games import get_family
from repro.envs.ram_maps import make_byte_reader

_PLAYER_CENTERS: dict[str, Callable[[Callable[[int], Int64Array]], tuple[Float64Array, Float64Array]]] = {
    "montezuma": lambda byte: ((byte(42) + 4) / 160, (319 - byte(43)) / 210),
    "pitfall": lambda byte: ((byte(97) + 4) / 160, (byte(105) + 83) / 210),
    "mario": lambda byte: ((byte(mario.X) - byte(mario.SCROLL)) % 256 / 240, (byte(mario.Y) + 16) / 224),
    "maze": lambda byte: ((byte(maze.X) + 0.5) / maze.GRID_SIZE, (byte(maze.Y) + 0.5) / maze.GRID_SIZE),
}


def locate_player_on_screen(game: str, ram: NDArray[np.uint8]) -> Float64Array | None:
    """Return the player's center [..., 2] as fractions of the screen's width and height, from `ram` [..., bytes].

    Returns None if the RAM addresses of `game` are unknown.
    """
    get_center = _PLAYER_CENTERS.get(get_family(game))
    return np.stack(get_center(make_byte_reader(ram)), -1) if get_center else None
