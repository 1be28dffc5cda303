"""The Python interface to one compiled NES."""

import ctypes
import hashlib

import numpy as np
from numpy.typing import NDArray

from repro.emulators.nes.cartridge import Cartridge
from repro.emulators.nes.kernel import load_kernel
from repro.emulators.nes.state import (
    HEIGHT,
    NES,
    PROGRAM_START,
    RAM_SIZE,
    SNAPSHOT_SIZE,
    SNAPSHOT_VERSION,
    TAG_SIZE,
    WIDTH,
)
from repro.uncopyable import Uncopyable

_RESET_VECTOR = 0xFFFC
_WARM_UP_FRAMES = 2


class Console(Uncopyable):
    """An NES with the iNES file `rom` loaded, in the same state as a new `RetroEmulator`."""

    ram: NDArray[np.uint8]
    """A writable view of the console's RAM [2048]."""

    def __init__(self, rom: bytes) -> None:
        cartridge = Cartridge(rom)
        workspace = np.zeros(1, NES)
        nes = workspace[0]
        self._tag = bytes([SNAPSHOT_VERSION]) + hashlib.sha256(rom).digest()[: TAG_SIZE - 1]
        self._state = workspace.view(np.uint8)[:SNAPSHOT_SIZE].data
        self._state[:TAG_SIZE] = self._tag
        self._pointer = ctypes.c_void_p(workspace.ctypes.data)
        self._step = load_kernel().get_function("step", None, ctypes.c_void_p, ctypes.c_int)
        self._render = load_kernel().get_function("render", None, ctypes.c_void_p, ctypes.c_void_p)

        memory = nes["memory"]
        memory[PROGRAM_START:] = cartridge.program
        nes["graphics"], nes["tile_rows"] = cartridge.graphics, cartridge.tile_rows
        self.ram = memory[:RAM_SIZE]
        self.ram[:] = 0xFF
        nes["pc"] = int.from_bytes(memory[_RESET_VECTOR : _RESET_VECTOR + 2], "little")
        nes["s"], nes["i"], nes["z"], nes["warm_up_frames"] = 0xFD, 1, 1, _WARM_UP_FRAMES
        # The reference emulator runs one frame when it loads the ROM.
        self.step(0)

    def step(self, buttons: int) -> None:
        """Run one frame. Bits 0 to 7 of `buttons` are A, B, SELECT, START, UP, DOWN, LEFT and RIGHT."""
        self._step(self._pointer, buttons)

    def poke(self, address: int, value: int) -> None:
        """Write the byte `value` to RAM at `address`."""
        self.ram[address] = value

    def get_screen(self) -> NDArray[np.uint8]:
        """Render the last frame into a new RGB array [224, 240, 3]."""
        padded = np.empty(HEIGHT * WIDTH * 3 + 1, np.uint8)
        self._render(self._pointer, padded.ctypes.data)
        return padded[:-1].reshape(HEIGHT, WIDTH, 3)

    def snapshot(self) -> bytes:
        """Return the console's complete state as `SNAPSHOT_SIZE` bytes."""
        return self._state.tobytes()

    def restore(self, snapshot: bytes) -> None:
        """Load `snapshot`. The screen is invalid until the next step."""
        if len(snapshot) != SNAPSHOT_SIZE or snapshot[:TAG_SIZE] != self._tag:
            raise ValueError(
                f"The snapshot ({len(snapshot)} bytes, tag {snapshot[:TAG_SIZE].hex()}) is from another ROM, emulator "
                f"or version: expected {SNAPSHOT_SIZE} bytes and tag {self._tag.hex()}."
            )
        self._state[:] = snapshot
