"""Super Mario Bros. as an `Emulator`, on any NES `Console`.

The reward is the progress of Burda et al. 2018: the increase in the maximum scroll position within a level. The maximum
is reset to 0 in a new level, but not after a death.
"""

import struct
from collections.abc import Callable
from functools import cache
from typing import Protocol

from repro.arrays import Uint8Array
from repro.emulators import mario
from repro.emulators.mario import CASTLE_WON, MODE, PLAYING, RUNNING, TASK, TITLE
from repro.emulators.single import FrameEmulator, Screen
from repro.errors import ReproError

_PROGRESS_STRUCT = struct.Struct("<HH")
"""The level and its maximum scroll position, which follow the console's state in a snapshot."""
_MAX_BOOT_FRAMES = 1000


class Console(Protocol):
    """An NES. `step` emulates one frame with the controller byte `buttons`, and `poke` writes one byte of RAM."""

    @property
    def ram(self) -> Uint8Array: ...
    def poke(self, address: int, value: int) -> None: ...
    def step(self, buttons: int) -> None: ...
    def get_screen(self) -> Screen: ...
    def snapshot(self) -> bytes: ...
    def restore(self, snapshot: bytes) -> None: ...


ConsoleFactory = Callable[[bytes], Console]


class MarioEmulator(FrameEmulator):
    """Runs `rom` on `make_console(rom)`. Episodes start on the first controllable frame of the zero-based `level`."""

    num_actions, ram_bytes = len(mario.ACTIONS), 2048
    _level: int
    _game_over: bool

    def __init__(self, make_console: ConsoleFactory, rom: bytes, level: int) -> None:
        self._console = make_console(rom)
        console_snapshot, self._start_screen = _compute_start_state(make_console, rom, level)
        self._start_snapshot = console_snapshot + _PROGRESS_STRUCT.pack(level, 0)
        self.reset(0)

    def act(self, action: int) -> int:
        if self._game_over:
            return 0
        self._at_start = False
        self._console.step(mario.ACTIONS[action])
        ram = self._console.ram.data
        self._game_over = _is_game_over(ram)
        if ram[TASK] != RUNNING and ram[MODE] != CASTLE_WON:
            return 0  # between levels, the level index is updated before the scroll position
        if (level := 4 * ram[mario.WORLD] + ram[mario.STAGE]) != self._level:
            self._level, self._max_scroll = level, 0
        reward = max(256 * ram[mario.SCROLL_PAGE] + ram[mario.SCROLL] - self._max_scroll, 0)
        self._max_scroll += reward
        return reward

    def get_screen(self) -> Screen:
        return self._start_screen if self._at_start else self._console.get_screen()

    def get_status(self) -> tuple[Uint8Array, int, bool]:
        """Return RAM, lives and game over. Lives drop when Mario is hit or falls, 3 s before the counter in RAM."""
        ram_array = self._console.ram
        ram = ram_array.data
        has_fallen = 1 < ram[mario.Y_PAGE] < 128 and not ram[mario.IN_CLOUDS]
        is_running = ram[MODE] == PLAYING and ram[TASK] == RUNNING
        is_dying = is_running and (ram[mario.PLAYER_STATE] in (mario.DYING, mario.DEAD) or has_fallen)
        return ram_array, (ram[mario.SPARE_LIVES] + 1) % 256 - is_dying, self._game_over

    def reset(self, seed: int) -> None:
        self.restore(self._start_snapshot)

    def snapshot(self) -> bytes:
        return self._console.snapshot() + _PROGRESS_STRUCT.pack(self._level, self._max_scroll)

    def restore(self, snapshot: bytes) -> None:
        self._console.restore(snapshot[: -_PROGRESS_STRUCT.size])
        self._level, self._max_scroll = _PROGRESS_STRUCT.unpack(snapshot[-_PROGRESS_STRUCT.size :])
        self._at_start, self._game_over = snapshot == self._start_snapshot, _is_game_over(self._console.ram.data)


def _is_game_over(ram: memoryview) -> bool:
    return ram[mario.SPARE_LIVES] == 255 or ram[MODE] == TITLE


def boot_to_level(console: Console, level: int) -> list[int]:
    """Advance `console` from power-on to the start of `level`. Return the controller byte of each frame."""
    buttons: list[int] = []
    for frame in range(_MAX_BOOT_FRAMES):
        ram = console.ram
        if mario.is_in_control(ram):
            return buttons
        if ram[MODE] == TITLE and ram[TASK] == RUNNING:
            for address, value in mario.get_level_ram_patches(level).items():
                console.poke(address, value)
        buttons.append(mario.START if ram[MODE] != PLAYING and frame % 2 else 0)
        console.step(buttons[-1])
    raise ReproError(f"The ROM did not boot as Super Mario Bros. within {_MAX_BOOT_FRAMES} frames. Check MARIO_ROM.")


@cache
def _compute_start_state(make_console: ConsoleFactory, rom: bytes, level: int) -> tuple[bytes, Screen]:
    console = make_console(rom)
    boot_to_level(console, level)
    return console.snapshot(), console.get_screen()
