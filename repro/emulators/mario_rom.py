"""Locates and validates the Super Mario Bros. ROM, which is not distributed with this package."""

import os
from importlib.util import find_spec
from pathlib import Path

from repro.errors import ReproError

_ROM_BYTES = 40_976


def read_mario_rom() -> bytes:
    """Return the ROM at $MARIO_ROM, or else the one in gym-super-mario-bros, without importing that package."""
    if configured_path := os.environ.get("MARIO_ROM"):
        path = Path(configured_path).expanduser()
    elif (package := find_spec("gym_super_mario_bros")) and package.origin:
        path = Path(package.origin).parent / "_roms" / "super-mario-bros.nes"
    else:
        raise ReproError(
            "Mario requires a ROM. Set MARIO_ROM to the path of your Super Mario Bros. (.nes), or use the one in "
            "another package: pip install --no-deps gym-super-mario-bros"
        )
    if not path.is_file() or path.stat().st_size != _ROM_BYTES or (rom := path.read_bytes())[:4] != b"NES\x1a":
        raise ReproError(f"{path} is not a Super Mario Bros. ROM: expected an iNES file of {_ROM_BYTES:,} bytes.")
    return rom
