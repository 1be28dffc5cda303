"""The reference NES emulator: FCEUmm, from stable-retro."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import stable_retro

from repro.arrays import Uint8Array
from repro.uncopyable import Uncopyable

_CONTROLLER_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1, bitorder="little")
_BUTTON_MASKS = np.ascontiguousarray(_CONTROLLER_BITS[:, [1, 0, 2, 3, 4, 5, 6, 7, 0]])
_BUTTON_MASKS[:, 1] = 0
"""The libretro button mask for each controller byte (from bit 0: A, B, SELECT, START, UP, DOWN, LEFT, RIGHT)."""


class _Core:
    """The process-wide emulator, and the console whose state it holds."""

    def __init__(self, rom: bytes) -> None:
        with tempfile.TemporaryDirectory() as directory:
            (path := Path(directory, "game.nes")).write_bytes(rom)  # the suffix selects the libretro core
            self.emulator = stable_retro.RetroEmulator(str(path))
        self.data = stable_retro.data.GameData()
        self.emulator.configure_data(self.data)
        self.power_on_state: bytes = self.emulator.get_state()
        self.active_console: RetroConsole | None = None


_get_shared_core = cache(_Core)


class RetroConsole(Uncopyable):
    """A `Console` that runs `rom`.

    stable-retro allows one emulator per process, so consoles share it by swapping their states in and out. A state
    omits the screen, so read the screen before another console is used.
    """

    def __init__(self, rom: bytes) -> None:
        self._core = _get_shared_core(rom)
        self._state = self._core.power_on_state

    @property
    def ram(self) -> Uint8Array:
        blocks = self._activate_core().data.memory.blocks
        return np.frombuffer(blocks[0] + blocks[1024], np.uint8)

    def poke(self, address: int, value: int) -> None:
        self._activate_core().data.memory.assign(address, "|u1", value)

    def step(self, buttons: int) -> None:
        emulator = self._activate_core().emulator
        emulator.set_button_mask(_BUTTON_MASKS[buttons], 0)
        emulator.step()

    def get_screen(self) -> Uint8Array:
        return self._activate_core().emulator.get_screen()

    def snapshot(self) -> bytes:
        return self._core.emulator.get_state() if self._core.active_console is self else self._state

    def restore(self, snapshot: bytes) -> None:
        self._state = snapshot
        if self._core.active_console is self:
            self._core.active_console = None

    def _activate_core(self) -> _Core:
        core = self._core
        if core.active_console is not self:
            if core.active_console:
                core.active_console._state = core.emulator.get_state()
            if not core.emulator.set_state(self._state):
                raise ValueError("The snapshot is not a valid state of the reference NES emulator.")
            core.active_console = self
        return core
