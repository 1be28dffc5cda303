"""Static discovery of a ROM's code by following its control flow.

Undiscovered code is interpreted, which is slower but equally exact.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from repro.emulators.mos6502.cpu import compute_branch_target
from repro.emulators.mos6502.instructions import DOCUMENTED_INSTRUCTIONS, AddressingMode, Instruction
from repro.emulators.vcs.cartridge import CARTRIDGE_SPACE, Cartridge
from repro.emulators.vcs.objects import Register

Location = tuple[int, int]
"""A bank and a program counter."""


@dataclass(frozen=True)
class DecodedInstruction:
    """The `instruction` at address `pc`, with its `operand`."""

    pc: int
    instruction: Instruction
    operand: int

    @property
    def next_pc(self) -> int:
        """The address of the following instruction."""
        return self.pc + self.instruction.size

    @property
    def target(self) -> int | None:
        """The target of a branch, a call or a direct jump, else None."""
        if self.instruction.mode is AddressingMode.RELATIVE:
            return int(compute_branch_target(self.next_pc, self.operand))  # type: ignore[arg-type]
        direct = self.instruction.name in ("JMP", "JSR") and self.instruction.mode is AddressingMode.ABSOLUTE
        return self.operand if direct else None

    @property
    def falls_through(self) -> bool:
        """Whether execution can continue directly at `next_pc`."""
        return self.instruction.name not in ("JMP", "JSR", "RTS", "RTI", "BRK")


@dataclass
class Region:
    """The code of one bank, mapped at one address range. Each region is translated to one native function."""

    bank: int
    page: int
    """The region's start address divided by the slot size."""
    decoded_instructions: dict[int, DecodedInstruction] = field(default_factory=dict)
    entries: set[int] = field(default_factory=set)
    """The addresses at which control can enter the region."""

    def __str__(self) -> str:
        return f"bank{self.bank}.page{self.page}"


def find_code_regions(cartridge: Cartridge, entries: Iterable[Location]) -> list[Region]:
    """Return the code of `cartridge` that is statically reachable from the reset vector and from `entries`."""
    regions: dict[tuple[int, int], Region] = {}
    start = (cartridge.banks_at_reset[cartridge.get_slot(cartridge.reset_vector)], cartridge.reset_vector)
    pending = [(bank, pc, True) for bank, pc in (start, *entries)]
    while pending:
        bank, pc, is_entry = pending.pop()
        decoded = _decode_instruction(cartridge, bank, pc)
        if decoded is None:
            continue
        page = pc // cartridge.slot_size
        region = regions.setdefault((bank, page), Region(bank, page))
        if is_entry:
            region.entries.add(pc)
        if pc not in region.decoded_instructions:
            region.decoded_instructions[pc] = decoded
            pending += _find_successors(cartridge, region, decoded)
    return [regions[key] for key in sorted(regions)]


def _decode_instruction(cartridge: Cartridge, bank: int, pc: int) -> DecodedInstruction | None:
    """Decode the instruction at `pc`. Return None if it is undocumented or fetching it does more than read `bank`."""
    instruction = DOCUMENTED_INSTRUCTIONS.get(cartridge.get_byte(bank, pc))
    if (
        instruction is None
        or not pc & CARTRIDGE_SPACE
        or pc % cartridge.slot_size + instruction.size > cartridge.slot_size
    ):
        return None
    if any(cartridge.is_hotspot(pc + index) for index in range(instruction.size)):
        return None
    operand = sum(cartridge.get_byte(bank, pc + index) << 8 * (index - 1) for index in range(1, instruction.size))
    return DecodedInstruction(pc, instruction, operand)


def switches_own_bank(cartridge: Cartridge, decoded: DecodedInstruction) -> bool:
    """Return whether `decoded` switches the bank of the slot that it executes from."""
    accesses_operand = decoded.instruction.mode is AddressingMode.ABSOLUTE and decoded.falls_through
    if not (accesses_operand and cartridge.is_hotspot(decoded.operand)):
        return False
    return cartridge.decode_hotspot(decoded.operand)[0] == cartridge.get_slot(decoded.pc)


def _find_successors(cartridge: Cartridge, region: Region, decoded: DecodedInstruction) -> list[tuple[int, int, bool]]:
    """Return (bank, pc, is_entry) for each statically known successor of `decoded`."""
    if switches_own_bank(cartridge, decoded):
        return [(cartridge.decode_hotspot(decoded.operand)[1], decoded.next_pc, True)]
    next_locations = []
    if decoded.falls_through or decoded.instruction.name == "JSR":
        ends_frame = decoded.instruction.name in ("STA", "STX", "STY") and decoded.operand == Register.VSYNC
        next_locations.append((decoded.next_pc, ends_frame or not decoded.falls_through))
    if decoded.target is not None:
        # Loop headers are entries, so that the interpreter returns to translated code quickly.
        next_locations.append((decoded.target, decoded.target <= decoded.pc))
    successors = []
    for pc, is_entry in next_locations:
        slot = cartridge.get_slot(pc)
        bank = region.bank if slot == cartridge.get_slot(decoded.pc) else cartridge.fixed_banks.get(slot)
        if bank is not None:
            successors.append((bank, pc, is_entry or pc // cartridge.slot_size != region.page))
    return successors
