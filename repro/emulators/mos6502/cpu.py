"""The semantics of each 6502 instruction. The translator and the interpreters all call `emit_instruction`.

As in ALE, an instruction's cycles elapse before it accesses memory, and it makes no dummy accesses.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from repro.emulators.mos6502.instructions import AddressingMode, Instruction
from repro.emulators.mos6502.ir import Int, Value, Variable, as_value, bool_to_int, else_, if_, select
from repro.emulators.mos6502.memory import subroutine

REGISTERS = ("a", "x", "y", "s", "n", "z", "c", "v", "d", "i", "cycle", "instruction_count")
BREAK_VECTOR = 0xFFFE
_BREAK_FLAG = 0x10
_STORES = ("STA", "STX", "STY", "SAX", "SHA", "SHS", "SHX", "SHY")
_READ_MODIFY_WRITE = ("ASL", "ROL", "LSR", "ROR", "INC", "DEC")
# Undocumented instructions that combine a read-modify-write operation with a read operation on its result.
_COMBINED_OPERATIONS = {
    "SLO": ("ASL", "ORA"),
    "RLA": ("ROL", "AND"),
    "SRE": ("LSR", "EOR"),
    "RRA": ("ROR", "ADC"),
    "DCP": ("DEC", "CMP"),
    "ISB": ("INC", "SBC"),
}


@dataclass(frozen=True)
class Address:
    """An effective address, with what is known about it at compile time."""

    value: Int
    value_range: range = range(0x10000)
    """The possible values of `value`. The translator emits no code for devices outside this range."""
    open_bus_value: Int = 0
    """The previous byte on the data bus. The TIA drives only two data lines, and the other six retain their level."""

    @classmethod
    def from_value(cls, value: Int, value_range: range = range(0x10000), open_bus_value: Int = 0) -> "Address":
        """Return the address `value`. A compile-time constant narrows `value_range` to itself."""
        return cls(value, range(value, value + 1) if isinstance(value, int) else value_range, open_bus_value)


class Processor(ABC):
    """The registers and bus that instructions operate on.

    N is bit 7 of `n`, and Z is set when `z` is 0. The flags `c`, `v`, `d` and `i` are 0 or 1.
    """

    has_decimal_mode = True
    stack = range(0x100)
    """The stack's address range. On the 2600 its page mirrors page zero, and some games push to TIA registers."""

    a: Value
    x: Value
    y: Value
    s: Value
    n: Value
    z: Value
    c: Value
    v: Value
    d: Value
    i: Value
    cycle: Value
    instruction_count: Value

    @abstractmethod
    def read(self, address: Address) -> Value:
        """Return the byte at `address`."""

    @abstractmethod
    def write(self, address: Address, value: Int) -> None:
        """Write the byte `value` to `address`."""

    @abstractmethod
    def jump(self, target: Int) -> None:
        """Set the program counter to `target`."""

    @abstractmethod
    def branch(self, taken: Value, target: Int) -> None:
        """If `taken` is true, jump to `target` and add the cycles of a taken branch."""


def compute_branch_target(next_pc: Int, operand: Int) -> Int:
    """Return the target of a branch whose `operand` is a signed byte offset from `next_pc`."""
    return (next_pc + (operand ^ 0x80) - 0x80) & 0xFFFF


def emit_instruction(cpu: Processor, instruction: Instruction, operand: Int, next_pc: Int) -> None:
    """Emit `instruction` for `cpu`.

    `operand` is the byte or word after the opcode, and `next_pc` the address after it.
    """
    name, mode = instruction.name, instruction.mode
    cpu.cycle += instruction.cycles
    cpu.instruction_count += 1
    if mode is AddressingMode.RELATIVE:
        _emit_branch(cpu, name, compute_branch_target(next_pc, operand))
    elif name in ("JMP", "JSR", "RTS", "RTI", "BRK"):
        _emit_jump(cpu, instruction, operand, next_pc)
    elif name in _STORES:
        _emit_store(cpu, name, _resolve_address(cpu, instruction, operand))
    elif name in _READ_MODIFY_WRITE and mode is AddressingMode.IMPLIED:
        cpu.a = _emit_modify_operation(cpu, name, cpu.a)
    elif name in _READ_MODIFY_WRITE:
        address = _resolve_address(cpu, instruction, operand)
        cpu.write(address, _emit_modify_operation(cpu, name, cpu.read(address)))
    elif name in _COMBINED_OPERATIONS:
        address = _resolve_address(cpu, instruction, operand)
        value = _emit_modify_operation(cpu, _COMBINED_OPERATIONS[name][0], cpu.read(address))
        cpu.write(address, value)
        _emit_read_operation(cpu, _COMBINED_OPERATIONS[name][1], value)
    elif mode is AddressingMode.IMPLIED:
        _emit_implied(cpu, name)
    elif mode is AddressingMode.IMMEDIATE:
        _emit_read_operation(cpu, name, as_value(operand))
    else:
        _emit_read_operation(cpu, name, cpu.read(_resolve_address(cpu, instruction, operand)))


def _resolve_address(cpu: Processor, instruction: Instruction, operand: Int) -> Address:
    mode = instruction.mode
    index = (
        cpu.x if mode in (AddressingMode.ZERO_PAGE_X, AddressingMode.ABSOLUTE_X, AddressingMode.INDIRECT_X) else cpu.y
    )
    match mode:
        case AddressingMode.ZERO_PAGE:
            return Address.from_value(operand, open_bus_value=operand)
        case AddressingMode.ZERO_PAGE_X | AddressingMode.ZERO_PAGE_Y:
            return Address((operand + index) & 0xFF, range(0x100), operand)
        case AddressingMode.ABSOLUTE:
            return Address.from_value(operand, open_bus_value=operand >> 8)
        case AddressingMode.INDIRECT_X:
            pointer = (operand + index) & 0xFF
            target = _read_word(cpu, pointer, pointer + 1)
            return Address(target, open_bus_value=target >> 8)
    base = _read_word(cpu, operand, operand + 1) if mode is AddressingMode.INDIRECT_Y else operand
    if instruction.name not in (*_STORES, *_READ_MODIFY_WRITE, *_COMBINED_OPERATIONS):
        cpu.cycle += ((base & 0xFF) + index) >> 8
    value_range = range(base, base + 0x100) if isinstance(base, int) else range(0x10000)
    return Address(base + index, value_range, base >> 8)


def _read_word(cpu: Processor, low: Int, high: Int) -> Value:
    return cpu.read(Address.from_value(low)) | cpu.read(Address.from_value(high)) << 8


def _update_nz_flags(cpu: Processor, value: Value) -> Value:
    """Truncate `value` to a byte, set N and Z from it, and return it."""
    cpu.n = cpu.z = byte = value & 0xFF
    return byte


def _emit_store(cpu: Processor, name: str, address: Address) -> None:
    if name == "SHS":
        cpu.s = cpu.a & cpu.x
    value = cpu.a & cpu.x if name in ("SAX", "SHA", "SHS") else getattr(cpu, name[2].lower())
    cpu.write(address, value & ((address.value >> 8) + 1) if name.startswith("SH") else value)


def _emit_read_operation(cpu: Processor, name: str, value: Value) -> None:
    match name:
        case "LDA" | "LDX" | "LDY":
            setattr(cpu, name[2].lower(), _update_nz_flags(cpu, value))
        case "ORA":
            cpu.a = _update_nz_flags(cpu, cpu.a | value)
        case "AND":
            cpu.a = _update_nz_flags(cpu, cpu.a & value)
        case "EOR":
            cpu.a = _update_nz_flags(cpu, cpu.a ^ value)
        case "CMP" | "CPX" | "CPY":
            register = cpu.a if name == "CMP" else getattr(cpu, name[2].lower())
            cpu.c = bool_to_int(register >= value)
            _update_nz_flags(cpu, register - value)
        case "BIT":
            cpu.n, cpu.v, cpu.z = value, value >> 6 & 1, cpu.a & value
        case "ADC" | "SBC":
            _emit_add(cpu, value, subtract=name == "SBC")
        case _:
            _emit_undocumented_read_operation(cpu, name, value)


def _emit_undocumented_read_operation(cpu: Processor, name: str, value: Value) -> None:
    match name:
        case "LAX":
            cpu.a = cpu.x = _update_nz_flags(cpu, value)
        case "LAS":
            cpu.a = cpu.x = cpu.s = _update_nz_flags(cpu, cpu.s & value)
        case "LXA":
            cpu.a = cpu.x = _update_nz_flags(cpu, (cpu.a | 0xEE) & value)
        case "ANE":
            cpu.a = _update_nz_flags(cpu, (cpu.a | 0xEE) & cpu.x & value)
        case "ANC":
            cpu.a = _update_nz_flags(cpu, cpu.a & value)
            cpu.c = cpu.a >> 7
        case "ASR":
            cpu.a = _emit_modify_operation(cpu, "LSR", cpu.a & value)
        case "SBX":
            cpu.c = bool_to_int(cpu.a & cpu.x >= value)
            cpu.x = _update_nz_flags(cpu, (cpu.a & cpu.x) - value)
        case "ARR":
            masked = cpu.a & value
            rotated = _emit_modify_operation(cpu, "ROR", masked)
            low, high = (bool_to_int(digit + (digit & 1) > 5) & cpu.d for digit in (masked & 15, masked >> 4))
            cpu.a = (rotated & 0xF0 | (rotated + 6 * low) & 15) + 0x60 * high & 0xFF
            cpu.c, cpu.v = select(cpu.d, high, masked >> 7), (masked ^ rotated) >> 6 & 1


def _emit_add(cpu: Processor, value: Value, subtract: bool) -> None:
    a, carry = cpu.a, cpu.c
    packed_result = Variable(0)  # the result byte, with the carry in bit 8 and the overflow in bit 9
    with if_(cpu.d if cpu.has_decimal_mode else 0, unlikely=True):
        packed_result.set(_add_decimal(a, value, carry, subtract=subtract))
    with else_():
        addend = value ^ 0xFF if subtract else value
        total = a + addend + carry
        packed_result.set(total | ((a ^ total) & (addend ^ total) & 0x80) << 2)
    cpu.a, cpu.c, cpu.v = (
        _update_nz_flags(cpu, packed_result.get()),
        packed_result.get() >> 8 & 1,
        packed_result.get() >> 9,
    )


def decode_bcd(byte: Value) -> Value:
    """Return the value of `byte`, which holds two binary-coded decimal digits."""
    return (byte >> 4) * 10 + (byte & 15)


@subroutine
def _add_decimal(a: Value, value: Value, carry: Value, *, subtract: bool) -> Value:
    left, right = decode_bcd(a), decode_bcd(value)
    if subtract:
        total = left - right - 1 + carry
        total, carry_out = select(total < 0, total + 100, total), a + carry > value
    else:
        total = left + right + carry
        carry_out = total > 99
    digits = (total & 0xFF) % 100
    # Only invalid BCD digits can leave the total negative. ALE then decodes the byte instead of encoding it.
    byte = select(total < 0, decode_bcd(total & 0xFF), digits // 10 << 4 | digits % 10)
    return byte | bool_to_int(carry_out) << 8 | ((a ^ byte) & (value ^ byte) & 0x80) << 2


def _emit_modify_operation(cpu: Processor, name: str, value: Value) -> Value:
    if name in ("INC", "DEC"):
        return _update_nz_flags(cpu, value + (1 if name == "INC" else -1))
    carry_in = cpu.c if name in ("ROL", "ROR") else 0
    if name in ("ASL", "ROL"):
        cpu.c = value >> 7
        return _update_nz_flags(cpu, value << 1 | carry_in)
    cpu.c = value & 1
    return _update_nz_flags(cpu, value >> 1 | carry_in << 7)


def _emit_implied(cpu: Processor, name: str) -> None:
    target_name = name[2].lower()
    match name:
        case "TAX" | "TAY" | "TXA" | "TYA" | "TSX":
            setattr(cpu, target_name, _update_nz_flags(cpu, getattr(cpu, name[1].lower())))
        case "TXS":
            cpu.s = cpu.x
        case "INX" | "INY" | "DEX" | "DEY":
            setattr(cpu, target_name, _update_nz_flags(cpu, getattr(cpu, target_name) + (1 if name[0] == "I" else -1)))
        case "CLC" | "CLD" | "CLI" | "CLV" | "SEC" | "SED" | "SEI":
            setattr(cpu, target_name, as_value(name[0] == "S"))
        case "PHA":
            _push(cpu, cpu.a)
        case "PHP":
            _push(cpu, _pack_status(cpu))
        case "PLA":
            cpu.a = _update_nz_flags(cpu, _pull(cpu))
        case "PLP":
            _unpack_status(cpu, _pull(cpu))


def _emit_branch(cpu: Processor, name: str, target: Int) -> None:
    match name:
        case "BPL" | "BMI":
            flag = cpu.n >= 0x80
        case "BVC" | "BVS":
            flag = cpu.v != 0
        case "BCC" | "BCS":
            flag = cpu.c != 0
        case _:
            flag = cpu.z == 0
    cpu.branch(flag if name in ("BMI", "BVS", "BCS", "BEQ") else ~flag, target)


def count_taken_branch_cycles(target: Int, next_pc: Int) -> Int:
    """Return the extra cycles of a taken branch: 1, or 2 if `target` and `next_pc` are on different pages."""
    return 1 + ((target ^ next_pc) >> 8 & 1)


def _emit_jump(cpu: Processor, instruction: Instruction, operand: Int, next_pc: Int) -> None:
    match instruction.name:
        case "JMP" if instruction.mode is AddressingMode.INDIRECT:
            cpu.jump(_read_word(cpu, operand, operand & 0xFF00 | (operand + 1) & 0xFF))
        case "JMP":
            cpu.jump(operand)
        case "JSR":
            _push_word(cpu, next_pc - 1)
            cpu.jump(operand)
        case "RTS":
            cpu.jump((_pull_word(cpu) + 1) & 0xFFFF)
        case "RTI":
            _unpack_status(cpu, _pull(cpu))
            cpu.jump(_pull_word(cpu))
        case "BRK":
            enter_interrupt(cpu, next_pc + 1, BREAK_VECTOR)


def enter_interrupt(cpu: Processor, return_pc: Int, vector: int) -> None:
    """Push `return_pc` and the status, and jump to the handler that `vector` points to. The caller adds the cycles."""
    _push_word(cpu, return_pc)
    _push(cpu, _pack_status(cpu) if vector == BREAK_VECTOR else _pack_status(cpu) & ~_BREAK_FLAG)
    cpu.i = as_value(1)
    cpu.jump(_read_word(cpu, vector, vector + 1))


def _pack_status(cpu: Processor) -> Value:
    return cpu.n & 0x80 | cpu.v << 6 | 0x30 | cpu.d << 3 | cpu.i << 2 | bool_to_int(cpu.z == 0) << 1 | cpu.c


def _unpack_status(cpu: Processor, status: Value) -> None:
    cpu.n, cpu.z, cpu.c = status, ~status & 2, status & 1
    cpu.v, cpu.d, cpu.i = status >> 6 & 1, status >> 3 & 1, status >> 2 & 1


def _get_stack_address(cpu: Processor) -> Address:
    return Address(cpu.s + cpu.stack.start, cpu.stack)


def _push(cpu: Processor, value: Int) -> None:
    cpu.write(_get_stack_address(cpu), value)
    cpu.s = (cpu.s - 1) & 0xFF


def _pull(cpu: Processor) -> Value:
    cpu.s = (cpu.s + 1) & 0xFF
    return cpu.read(_get_stack_address(cpu))


def _push_word(cpu: Processor, word: Int) -> None:
    _push(cpu, word >> 8 & 0xFF)
    _push(cpu, word & 0xFF)


def _pull_word(cpu: Processor) -> Value:
    low = _pull(cpu)
    return low | _pull(cpu) << 8
