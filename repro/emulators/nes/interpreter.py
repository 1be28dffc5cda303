"""The 6502 interpreter on the NES bus. It keeps the 6502's registers in host registers."""

from typing import Any

from repro.emulators.mos6502.cpu import Address, Processor, count_taken_branch_cycles, emit_instruction, enter_interrupt
from repro.emulators.mos6502.instructions import DOCUMENTED_INSTRUCTIONS, AddressingMode, Instruction
from repro.emulators.mos6502.ir import Int, Value, Variable, as_value, else_, if_, switch_cases, while_
from repro.emulators.mos6502.memory import Record, subroutine
from repro.emulators.nes import bus
from repro.emulators.nes.state import CPU_REGISTERS, PROGRAM_START, RAM_SIZE

_NMI_VECTOR = 0xFFFA
_INTERRUPT_CYCLES = 7


class _InterpretedProcessor(Processor):
    has_decimal_mode = False
    stack = range(0x100, 0x200)
    pc: Value
    deadline_cycle: Value

    def __init__(self, nes: Record) -> None:
        vars(self)["variables"] = {name: Variable(getattr(nes, name)) for name in (*CPU_REGISTERS, "deadline_cycle")}
        self.nes = nes
        self.start_cycle = self.cycle
        self.variables["instruction_count"] = Variable(0)  # required by `emit_instruction`; never read

    def __getattr__(self, name: str) -> Any:
        return self.variables[name].get()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.variables:
            self.variables[name].set(value)
        else:
            super().__setattr__(name, value)

    def store_registers(self, *names: str) -> None:
        for name in names:
            setattr(self.nes, name, getattr(self, name))

    def read(self, address: Address) -> Value:
        masked_address = as_value(address.value) & 0xFFFF
        value = Variable(self.nes.memory[masked_address])
        if address.value_range.stop > RAM_SIZE:
            with if_((masked_address >= RAM_SIZE) & (masked_address < PROGRAM_START), unlikely=True):
                self.store_registers("cycle", "pc")
                value.set(bus.read(self.nes, masked_address, self.start_cycle))
                self.cycle = self.nes.cycle
        return value.get()

    def write(self, address: Address, value: Int) -> None:
        masked_address = as_value(address.value) & 0xFFFF
        with if_(masked_address >= RAM_SIZE if address.value_range.stop > RAM_SIZE else 0, unlikely=True):
            self.store_registers("cycle")
            bus.write(self.nes, masked_address, value, self.start_cycle)
            self.cycle, self.deadline_cycle = self.nes.cycle, self.nes.deadline_cycle
        with else_():
            self.nes.memory[masked_address] = value

    def jump(self, target: Int) -> None:
        self.pc = as_value(target)

    def branch(self, taken: Value, target: Int) -> None:
        with if_(taken):
            self.cycle += count_taken_branch_cycles(target, self.pc)
            self.jump(target)


def run_until_dot(nes: Record, dot: Int) -> None:
    """Run every instruction that begins before the PPU `dot`."""
    _run_until_cycle(nes, bus.dot_to_cycle(nes, dot))


@subroutine
def _run_until_cycle(nes: Record, stop_cycle: Value) -> None:
    cpu = _InterpretedProcessor(nes)
    with while_(lambda: cpu.cycle < stop_cycle):
        cpu.deadline_cycle = stop_cycle
        for instructions_left in switch_cases(nes.nmi_countdown, (1, 2)):
            nes.nmi_countdown = instructions_left - 1
            if instructions_left == 1:
                cpu.cycle += _INTERRUPT_CYCLES
                enter_interrupt(cpu, cpu.pc, _NMI_VECTOR)
            else:
                cpu.deadline_cycle = cpu.cycle + 1
        cpu.store_registers("deadline_cycle")
        with while_(lambda: cpu.cycle < cpu.deadline_cycle):
            _execute_next(cpu)
    cpu.store_registers(*CPU_REGISTERS)


def _execute_next(cpu: _InterpretedProcessor) -> None:
    memory, pc = cpu.nes.memory, cpu.pc
    cpu.start_cycle = cpu.cycle
    # This value remains if the opcode is undocumented, which halts the processor.
    cpu.cycle = cpu.deadline_cycle
    for opcode in switch_cases(memory[pc], list(DOCUMENTED_INSTRUCTIONS)):
        instruction = DOCUMENTED_INSTRUCTIONS[opcode]
        operand: Int = 0
        for index in range(1, instruction.size):
            operand |= memory.offset_by(pc)[index] << 8 * (index - 1)
        cpu.cycle, cpu.pc = cpu.start_cycle, pc + instruction.size & 0xFFFF
        emit_instruction(cpu, instruction, operand, cpu.pc)
        if (instruction.name, instruction.mode) == ("JMP", AddressingMode.ABSOLUTE):
            _skip_idle_loop(cpu, instruction, pc)


def _skip_idle_loop(cpu: _InterpretedProcessor, jump: Instruction, pc: Value) -> None:
    """If the `jump` at `pc` targets itself, skip its iterations up to `cpu.deadline_cycle`."""
    with if_((cpu.pc == pc) & (cpu.cycle < cpu.deadline_cycle), unlikely=True):
        cpu.cycle += (cpu.deadline_cycle - cpu.cycle + jump.cycles - 1) // jump.cycles * jump.cycles
