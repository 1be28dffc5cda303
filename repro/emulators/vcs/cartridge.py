"""Cartridge ROM and bank switching."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from repro.emulators.mos6502.ir import Int, Value, as_value, if_
from repro.emulators.mos6502.memory import Array, Record

CARTRIDGE_SPACE = 0x1000
"""The size of the cartridge's address space, and the address line that selects it."""


@dataclass(frozen=True)
class BankSwitchScheme:
    """The address space consists of slots of `slot_size` bytes. Accessing a hotspot maps a ROM bank into a slot."""

    slot_size: int
    hotspots: range
    banks_at_reset: tuple[int, ...]


SCHEMES = {
    "4K": BankSwitchScheme(0x1000, range(0), (0,)),
    "F8": BankSwitchScheme(0x1000, range(0xFF8, 0xFFA), (1,)),
    "F6": BankSwitchScheme(0x1000, range(0xFF6, 0xFFA), (0,)),
    "E0": BankSwitchScheme(0x400, range(0xFE0, 0xFF8), (4, 5, 6, 7)),
}


class Cartridge:
    """The image `rom` under the bank-switching `scheme`, a key of `SCHEMES`. A 2 KB image is mirrored to 4 KB."""

    def __init__(self, rom: bytes, scheme: str) -> None:
        self.rom = rom * 2 if len(rom) == CARTRIDGE_SPACE // 2 else rom
        self.name = scheme
        self.slot_size = SCHEMES[scheme].slot_size
        self.hotspots = SCHEMES[scheme].hotspots
        self.banks_at_reset = SCHEMES[scheme].banks_at_reset
        self.num_banks = len(self.rom) // self.slot_size

    def __str__(self) -> str:
        return self.name

    @cached_property
    def fixed_banks(self) -> dict[int, int]:
        """The bank in each slot that no hotspot changes."""
        switchable_slot_count = len(self.hotspots) // self.num_banks
        return {slot: bank for slot, bank in enumerate(self.banks_at_reset) if slot >= switchable_slot_count}

    @property
    def reset_vector(self) -> int:
        """The program counter at power-on."""
        return self.get_word(self.banks_at_reset[-1], 0xFFFC)

    def get_slot(self, address: int) -> int:
        """Return the index of the slot that contains `address`."""
        return address % CARTRIDGE_SPACE // self.slot_size

    def get_byte(self, bank: int, address: int) -> int:
        """Return the byte at `address` when `bank` is mapped there."""
        return self.rom[bank * self.slot_size + address % self.slot_size]

    def get_word(self, bank: int, address: int) -> int:
        """Return the little-endian word at `address` when `bank` is mapped there."""
        return self.get_byte(bank, address) | self.get_byte(bank, address + 1) << 8

    def is_hotspot(self, address: int) -> bool:
        """Return whether accessing `address` switches a bank."""
        return bool(address & CARTRIDGE_SPACE) and address % CARTRIDGE_SPACE in self.hotspots

    def decode_hotspot(self, address: int) -> tuple[int, int]:
        """Return the slot that the hotspot at `address` switches, and the bank that it selects."""
        return divmod(address % CARTRIDGE_SPACE - self.hotspots.start, self.num_banks)

    def get_bank(self, vcs: Record, address: Int) -> Int:
        """Return the bank that is currently mapped at `address`."""
        return vcs.banks[address % CARTRIDGE_SPACE // self.slot_size] if self.hotspots else 0

    def fetch(self, bank: Int, address: Int) -> Value:
        """Emit a load of the byte at `address` in `bank`, or return a constant if both are known at compile time."""
        if isinstance(bank, int) and isinstance(address, int):
            return as_value(self.get_byte(bank, address))
        return Array.from_constant(np.frombuffer(self.rom, np.uint8))[bank * self.slot_size + address % self.slot_size]

    def apply_hotspot(self, vcs: Record, address: Value) -> None:
        """Switch banks if `address`, which must be in the cartridge's address space, is a hotspot."""
        if self.hotspots:
            index = address % CARTRIDGE_SPACE - self.hotspots.start
            with if_((index >= 0) & (index < len(self.hotspots)), unlikely=True):
                vcs.banks[index // self.num_banks] = index % self.num_banks
