"""Parse and certify ROM files in the iNES format."""

import hashlib

import numpy as np

from repro.emulators.nes.state import GRAPHICS_SIZE, PROGRAM_START
from repro.errors import SettingError

_CERTIFIED_SHA256 = "ec299b990e8bfee8ba46e3f61d63b2e1ae5b8a2e431de84e2e4bbd692dc53586"
_HEADER_SIZE = 16
_PROGRAM_SIZE = 0x10000 - PROGRAM_START
# Two program banks, one graphics bank, vertical mirroring, mapper 0.
_HEADER_PREFIX = b"NES\x1a\x02\x01\x01\x00"


def is_certified(rom: bytes) -> bool:
    """Return whether `rom` is the ROM that passed the full comparison with the reference emulator."""
    return hashlib.sha256(rom).hexdigest() == _CERTIFIED_SHA256


class Cartridge:
    """The program and graphics data of the iNES file `rom`. Raises `SettingError` for an unsupported cartridge."""

    def __init__(self, rom: bytes) -> None:
        if not rom.startswith(_HEADER_PREFIX) or len(rom) < _HEADER_SIZE + _PROGRAM_SIZE + GRAPHICS_SIZE:
            raise SettingError(
                f"Unsupported ROM ({len(rom):,} bytes, header {rom[:8].hex()}). "
                "The compiled NES requires an iNES file like that of Super Mario Bros.: "
                "mapper 0, 32 KB of program, 8 KB of graphics and vertical mirroring."
            )
        self.program = np.frombuffer(rom, np.uint8, _PROGRAM_SIZE, _HEADER_SIZE)
        self.graphics = np.frombuffer(rom, np.uint8, GRAPHICS_SIZE, _HEADER_SIZE + _PROGRAM_SIZE)
        planes = np.unpackbits(self.graphics).reshape(-1, 2, 64)
        self.tile_rows = (planes[:, 0] | planes[:, 1] << 1).view("<u8")
