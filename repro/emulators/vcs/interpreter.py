"""The fallback interpreter, which runs any code one instruction at a time."""

from typing import Any

import numpy as np

from repro.emulators.mos6502.cpu import REGISTERS, Address, Processor, count_taken_branch_cycles, emit_instruction
from repro.emulators.mos6502.instructions import INSTRUCTIONS, AddressingMode
from repro.emulators.mos6502.ir import Int, Value, as_value, if_, return_, switch_cases
from repro.emulators.mos6502.memory import Array, Record, subroutine
from repro.emulators.vcs import bus
from repro.emulators.vcs.cartridge import Cartridge
from repro.emulators.vcs.state import MAX_INSTRUCTIONS


class _InterpretedProcessor(Processor):
    """A processor whose registers are the workspace's fields."""

    vcs: Record
    cartridge: Cartridge

    def __init__(self, vcs: Record, cartridge: Cartridge) -> None:
        self.vcs = vcs
        self.cartridge = cartridge

    def __getattr__(self, name: str) -> Value:
        return getattr(self.vcs, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in REGISTERS:
            setattr(self.vcs, name, value)
        else:
            super().__setattr__(name, value)

    def read(self, address: Address) -> Value:
        return bus.read(self.vcs, address.value, address.open_bus_value, self.cycle, cartridge=self.cartridge)

    def write(self, address: Address, value: Int) -> None:
        self.cycle = bus.write(self.vcs, address.value, value, self.cycle, cartridge=self.cartridge)

    def jump(self, target: Int) -> None:
        self.vcs.pc = target

    def branch(self, taken: Value, target: Int) -> None:
        with if_(taken):
            self.cycle += count_taken_branch_cycles(target, self.vcs.pc)
            self.jump(target)


@subroutine
def _execute_next(vcs: Record, *, cartridge: Cartridge) -> Value:
    """Run one instruction and return whether it was a computed jump."""
    cpu = _InterpretedProcessor(vcs, cartridge)
    pc = vcs.pc
    for opcode in switch_cases(cpu.read(Address(pc)), list(INSTRUCTIONS)):
        instruction = INSTRUCTIONS[opcode]
        operand: Int = 0
        for index in range(1, instruction.size):
            operand |= cpu.read(Address(pc + index)) << 8 * (index - 1)
        vcs.pc = pc + instruction.size
        emit_instruction(cpu, instruction, operand, vcs.pc)
        return_(instruction.name in ("RTS", "RTI", "BRK") or instruction.mode is AddressingMode.INDIRECT)
    vcs.halted, vcs.instruction_count = 1, MAX_INSTRUCTIONS
    return as_value(0)


def step_instruction(vcs: Record, cartridge: Cartridge) -> None:
    """Run one instruction, and record its address in `vcs.jump_targets` if a computed jump or bank switch led to it."""
    pc = vcs.pc
    bank = cartridge.get_bank(vcs, pc)
    with if_((vcs.jump_targets != 0) & (vcs.after_computed_jump != 0), unlikely=True):
        Array.from_address(vcs.jump_targets, (np.uint8, (0x10000,)))[bank][pc] = 1
    is_computed_jump = _execute_next(vcs, cartridge=cartridge)
    vcs.after_computed_jump = (
        is_computed_jump | (bank ^ cartridge.get_bank(vcs, vcs.pc)) | (pc ^ vcs.pc) // cartridge.slot_size != 0
    )
    vcs.interpreted_count += 1
