"""Small pixel mazes for learning tests that take seconds. Each has one reward, which a random policy rarely finds.

maze          the goal is in the last of four rooms, behind a door that requires a key
maze_noise    the same, with a TV in the first room that switches to a random channel after every move
maze_tv       the same, but the channel switches only on a sixth action
maze_switch   a switch makes the goal appear at one of three positions, sampled at random
"""

from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repro.arrays import BoolArray, Int64Array, Uint8Array
from repro.emulators.base import IDLE, EmulatorBuffers, VectorEmulator
from repro.emulators.image import ImageSpec, make_image

_DOOR_LAYOUT = (
    "###########",
    "#S...#....#",
    "####.#.##.#",
    "#....#.#..#",
    "#x##...#x.#",
    "#########.#",
    "#G...#....#",
    "#.####.x###",
    "#....D...K#",
    "#x...#x...#",
    "###########",
)
_SWITCH_LAYOUT = (
    "###########",
    "#S...#1...#",
    "#.##.####.#",
    "#..#......#",
    "#x.#.####.#",
    "##.######.#",
    "#..x#K#...#",
    "#.###.#.#x#",
    "#...#.#.#3#",
    "#x#2#.....#",
    "###########",
)
LAYOUTS = {"maze": _DOOR_LAYOUT, "maze_noise": _DOOR_LAYOUT, "maze_tv": _DOOR_LAYOUT, "maze_switch": _SWITCH_LAYOUT}
"""S: start. K: key or switch. D: door. G, 1, 2, 3: goal positions. x: a trap, which costs a life and returns to S."""

X, Y, ROOM, HAS_KEY, LIVES, CLOCK, WON, RNG_STATE = range(8)
"""RAM addresses. RAM is the complete state. After a switch is pressed, HAS_KEY is the index of the goal position. The
stochastic mazes have a four-byte linear congruential generator at RNG_STATE, whose high byte is the TV channel."""

FRAMES_PER_MOVE = 4
SWITCH_CHANNEL = 5
_MOVE_OFFSETS = np.array([(0, 0), (0, -1), (1, 0), (-1, 0), (0, 1), (0, 0)])
"""The (x, y) offset of each action: stay, up, right, left, down, switch channel."""
GRID_SIZE = len(_DOOR_LAYOUT)
_INITIAL_RAM = np.array([1, 1, 0, 0, 3, 0, 0], np.uint8)
_GOAL_SYMBOLS = np.array(list("G123"))
_CELL_PIXELS = 4
_COLORS = {"#": (70, 70, 160), "x": (200, 40, 40), "K": (240, 200, 40), "D": (170, 110, 50), "G": (60, 220, 90)}
_TV_MAX_INTENSITY = 127
"""Dimmer than the player, which is white. Otherwise a network that locates the player could not ignore the TV."""
_TV_FIRST_ROW = 6
"""While the player is in the first room, the TV covers the grid from this row down: 45% of the image."""


class MazeEmulator(VectorEmulator):
    """`num_envs` environments of the maze `name`, vectorized with NumPy in the calling process."""

    backend = "maze"

    def __init__(self, num_envs: int, image_spec: ImageSpec | None, name: str = "maze") -> None:
        self.image_spec, self._name = image_spec, name
        self.num_actions = SWITCH_CHANNEL + (name == "maze_tv")
        self._cells = _parse_layout(name)
        self._ram = np.zeros((num_envs, RNG_STATE + 4 * (name != "maze")), np.uint8)
        self._ram[:, :RNG_STATE] = _INITIAL_RAM
        self._rng_state, self._seeds = self._ram[:, RNG_STATE:].view("<u4"), np.zeros((num_envs, 1), np.uint32)
        self.buffers = EmulatorBuffers(
            image=torch.zeros(num_envs, *(image_spec.shape if image_spec else (0, 0, 0)), dtype=torch.uint8),
            ram=torch.from_numpy(self._ram),
            raw_reward=torch.zeros(num_envs, dtype=torch.int32),
            lives=torch.zeros(num_envs, dtype=torch.int32),
            game_over=torch.zeros(num_envs, dtype=torch.bool),
        )
        self._write_outputs()

    def step_async(self, actions: Tensor) -> None:
        ram, won_before = self._ram, self._ram[:, WON].copy()
        for action in actions.numpy().T:
            active_mask = (action != IDLE) & ~self._is_game_over()
            if (moving := np.flatnonzero(active_mask & (ram[:, CLOCK] == 0))).size:
                switching = moving if self._name == "maze_noise" else moving[action[moving] == SWITCH_CHANNEL]
                self._rng_state[switching] = self._rng_state[switching] * 1664525 + 1013904223
                ram[moving] = self._apply_moves(ram[moving], action[moving])
            ram[:, CLOCK] = (ram[:, CLOCK] + active_mask) % FRAMES_PER_MOVE
        self.buffers.raw_reward.numpy()[:] = ram[:, WON] - won_before

    def step_wait(self) -> None:
        self._write_outputs()

    def seed(self, env_mask: Tensor, seeds: Tensor) -> None:
        self._seeds[env_mask.numpy(), 0] = seeds.numpy()[env_mask.numpy()] >> 32

    def reset(self, env_mask: Tensor, noops: Tensor) -> None:
        mask = env_mask.numpy()
        self._ram[mask, :RNG_STATE], self._rng_state[mask] = _INITIAL_RAM, self._seeds[mask]
        self._ram[mask, CLOCK] = noops.numpy()[mask] % FRAMES_PER_MOVE
        self.buffers.raw_reward[env_mask] = 0
        self._write_outputs()

    def snapshot(self, env_indices: Int64Array) -> Uint8Array:
        return self._ram[env_indices]

    def restore(self, env_indices: Int64Array, snapshots: Uint8Array) -> None:
        self._ram[env_indices] = snapshots
        self._write_outputs()

    def render(self) -> Uint8Array:
        screen_size = GRID_SIZE * _CELL_PIXELS
        return self._render_images(ImageSpec(screen_size, screen_size, color=True)).transpose(0, 2, 3, 1).copy()

    def close(self) -> None:
        pass

    def _is_game_over(self) -> BoolArray:
        return (self._ram[:, LIVES] == 0) | (self._ram[:, WON] == 1)

    def _apply_moves(self, ram: Uint8Array, actions: Int64Array) -> Uint8Array:
        target = ram[:, [X, Y]] + _MOVE_OFFSETS[actions]
        cell = self._cells[target[:, 1], target[:, 0]]
        blocked = (cell == "#") | ((cell == "D") & (ram[:, HAS_KEY] == 0))
        trapped, has_switch = cell == "x", self._name == "maze_switch"
        ram[~blocked, X : Y + 1] = target[~blocked]
        ram[trapped, X : Y + 1] = _INITIAL_RAM[X : Y + 1]
        ram[:, LIVES] -= trapped
        ram[:, HAS_KEY] = np.where(cell == "K", 1 + has_switch * (ram[:, -1] % 3), ram[:, HAS_KEY])
        ram[:, WON] = cell == _GOAL_SYMBOLS[has_switch * ram[:, HAS_KEY]]
        ram[:, ROOM] = 2 * (ram[:, Y] > GRID_SIZE // 2) + (ram[:, X] > GRID_SIZE // 2)
        return ram

    def _write_outputs(self) -> None:
        self.buffers.lives.numpy()[:] = self._ram[:, LIVES]
        self.buffers.game_over.numpy()[:] = self._is_game_over()
        if self.image_spec:
            self.buffers.image.numpy()[:] = self._render_images(self.image_spec)

    def _render_images(self, spec: ImageSpec) -> Uint8Array:
        ram = self._ram
        images = _render_state_images(self._name, spec)[ram[:, HAS_KEY], ram[:, Y], ram[:, X]]
        if self._name in ("maze_noise", "maze_tv"):
            tv_visible, first_row = ram[:, ROOM] == 0, spec.height * _TV_FIRST_ROW // GRID_SIZE
            images[tv_visible, :, first_row:] = _render_tv_channels(spec)[ram[tv_visible, -1], :, first_row:]
        return images


def _parse_layout(name: str) -> NDArray[np.str_]:
    return np.array([list(row) for row in LAYOUTS[name]])


@cache
def _render_state_images(name: str, spec: ImageSpec) -> Uint8Array:
    """Return the image of every state, indexed by [HAS_KEY, y, x]. Nothing flickers, so there is no pooling."""
    cells = _parse_layout(name)
    images = np.zeros((len(_GOAL_SYMBOLS), *cells.shape, *spec.shape), np.uint8)
    for has_key, y, x in np.ndindex(images.shape[:3]):
        screen = np.zeros((*cells.shape, 3), np.uint8)
        for symbol, color in _COLORS.items():
            if not (has_key and symbol in "KD"):
                screen[symbol == cells] = color
        screen[_GOAL_SYMBOLS[has_key] == cells] = _COLORS["G"]
        screen[y, x] = 255
        images[has_key, y, x] = _screen_to_image(screen.repeat(_CELL_PIXELS, 0).repeat(_CELL_PIXELS, 1), spec)
    return images


@cache
def _render_tv_channels(spec: ImageSpec) -> Uint8Array:
    screen_size = GRID_SIZE * _CELL_PIXELS
    noise = np.random.RandomState(0).randint(0, _TV_MAX_INTENSITY + 1, (256, screen_size, screen_size, 1), np.uint8)
    return np.stack([_screen_to_image(screen, spec) for screen in noise.repeat(3, -1)])


def _screen_to_image(screen: Uint8Array, spec: ImageSpec) -> Uint8Array:
    return make_image([screen], ImageSpec(spec.height, spec.width, spec.color))
