"""A compiled NES emulator for Super Mario Bros., built on `mos6502`. See docs/nes.md."""

from repro.emulators.nes.cartridge import is_certified
from repro.emulators.nes.console import Console

__all__ = ["Console", "is_certified"]
