"""Translate a region of 6502 code into one native function.

The function runs from the console's program counter for as long as it can. Before a rare case, such as a computed
address that switches banks, it returns with the instruction unexecuted, and the interpreter runs that instruction.
"""

from typing import Any

from repro.emulators.mos6502 import ir
from repro.emulators.mos6502.cpu import REGISTERS, Address, Processor, count_taken_branch_cycles, emit_instruction
from repro.emulators.mos6502.instructions import AddressingMode
from repro.emulators.mos6502.ir import Int, Value, Variable, as_value, else_, emit_label, goto, goto_if, if_
from repro.emulators.mos6502.memory import Record, subroutine
from repro.emulators.vcs import bus, riot, tia
from repro.emulators.vcs.bus import Device
from repro.emulators.vcs.cartridge import CARTRIDGE_SPACE, Cartridge
from repro.emulators.vcs.flow import DecodedInstruction, Region, switches_own_bank
from repro.emulators.vcs.objects import Register
from repro.emulators.vcs.state import CYCLES_PER_LINE, OVERRUN_CYCLE

# These are cached in host registers. The others are accessed too rarely to benefit.
_CACHED_REGISTERS = ("a", "x", "y", "n", "z", "c", "cycle", "instruction_count")

# Only the interpreter detects a frame overrun. Translated code checks periodically that none is near.
_MAX_UNCHECKED_CYCLES = 12 * CYCLES_PER_LINE
_LAST_SAFE_CYCLE = OVERRUN_CYCLE - _MAX_UNCHECKED_CYCLES


@subroutine
def run_region(vcs: Record, *, cartridge: Cartridge, region: Region) -> Value:
    """Run the translated `region`.

    Return 1 if control left for another region, or 0 if the interpreter must run next.
    """
    return _RegionEmitter(vcs, cartridge, region).emit_region()


class _RegionEmitter:
    """Emits the function of one region: entry dispatch, the translated instructions and the exit paths."""

    def __init__(self, vcs: Record, cartridge: Cartridge, region: Region) -> None:
        self.vcs = vcs
        self.cartridge = cartridge
        self.region = region
        self.registers = {name: Variable(getattr(vcs, name)) for name in _CACHED_REGISTERS}
        self.pc = Variable(vcs.pc)
        self.cycle_checks = _find_cycle_checks(region)
        self.fallback_addresses: set[int] = set()

    def emit_region(self) -> Value:
        region, size = self.region, self.cartridge.slot_size
        left_region = Variable(0)
        goto("dispatch")
        emit_label("dispatch")
        ir.switch(self.pc.get(), {pc: f"enter{pc}" for pc in sorted(region.entries)}, "unknown")
        emit_label("unknown")
        left_region.set(ir.bool_to_int(self.pc.get() // size != region.page))
        goto("exit")

        for pc in sorted(region.decoded_instructions):
            emit_label(f"enter{pc}")
            if pc in region.entries or pc in self.cycle_checks:
                goto_if(self.registers["cycle"].get() >= _LAST_SAFE_CYCLE, self.get_fallback_label(pc), unlikely=True)
            goto(f"at{pc}")
            emit_label(f"at{pc}")
            _TranslatedProcessor(self, region.decoded_instructions[pc]).translate()
        for pc in sorted(self.fallback_addresses):
            emit_label(f"stop{pc}")
            self.pc.set(pc)
            self.vcs.after_computed_jump = 0
            goto("exit")

        emit_label("leave")
        left_region.set(1)
        self.vcs.after_computed_jump = 1
        goto("exit")
        emit_label("exit")
        self.vcs.pc = self.pc.get()
        for name, variable in self.registers.items():
            setattr(self.vcs, name, variable.get())
        return left_region.get()

    def get_fallback_label(self, pc: int) -> str:
        """Return the label that exits to the interpreter with the program counter at `pc`."""
        self.fallback_addresses.add(pc)
        return f"stop{pc}"

    def emit_jump(self, source: int, target: Int) -> None:
        if isinstance(target, Value):
            self.pc.set(target)
            self.vcs.after_computed_jump = 1
            goto("dispatch")
        elif target in self.region.decoded_instructions:
            goto(f"enter{target}" if target <= source or target in self.cycle_checks else f"at{target}")
        elif target // self.cartridge.slot_size == self.region.page:
            goto(self.get_fallback_label(target))
        else:
            self.leave_region(target)

    def leave_region(self, target: int) -> None:
        self.pc.set(target & 0xFFFF)
        goto("leave")


def _find_cycle_checks(region: Region) -> set[int]:
    """Return the addresses at which to check the cycle count, so that no path exceeds `_MAX_UNCHECKED_CYCLES`."""
    cycle_checks, max_cycles = set(), dict[int | None, int]()
    for pc, decoded in sorted(region.decoded_instructions.items(), reverse=True):
        successors = (decoded.target, decoded.next_pc if decoded.falls_through else None)
        cycles = decoded.instruction.cycles + 2 + max(max_cycles.get(target, 0) for target in successors)
        if decoded.operand & 0x10BF == Register.WSYNC and decoded.instruction.mode is not AddressingMode.IMMEDIATE:
            cycles += CYCLES_PER_LINE
        if cycles > _MAX_UNCHECKED_CYCLES - 2 * CYCLES_PER_LINE:
            cycle_checks.add(pc)
        else:
            max_cycles[pc] = cycles
    return cycle_checks


class _TranslatedProcessor(Processor):
    """The processor during one instruction. Registers are committed at its end, so it can be aborted midway."""

    def __init__(self, emitter: _RegionEmitter, decoded: DecodedInstruction) -> None:
        self.emitter = emitter
        self.decoded = decoded
        self.vcs = emitter.vcs
        self.cartridge = emitter.cartridge
        self.target: Int = decoded.next_pc
        self.taken: Value | None = None
        self.may_end_frame = False

    def __getattr__(self, name: str) -> Any:
        """Load a register that this instruction has not assigned. Assigned registers are instance attributes."""
        variable = self.emitter.registers.get(name)
        return getattr(self.vcs, name) if variable is None else variable.get()

    def translate(self) -> None:
        decoded, emitter = self.decoded, self.emitter
        self._skip_timer_poll()
        emit_instruction(self, decoded.instruction, decoded.operand, decoded.next_pc)
        for name in REGISTERS:
            if name in vars(self) and name in emitter.registers:
                emitter.registers[name].set(getattr(self, name))
            elif name in vars(self):
                setattr(self.vcs, name, getattr(self, name))

        if self.may_end_frame:
            goto_if(self.vcs.frame_done, emitter.get_fallback_label(decoded.next_pc))
        if switches_own_bank(self.cartridge, decoded):
            emitter.leave_region(decoded.next_pc)
        elif self.taken is None:
            emitter.emit_jump(decoded.pc, self.target)
        else:
            with if_(self.taken):
                emitter.registers["cycle"].set(self.cycle + count_taken_branch_cycles(self.target, decoded.next_pc))
                emitter.emit_jump(decoded.pc, self.target)
                emit_label(ir.make_unique_name())
            emitter.emit_jump(decoded.pc, decoded.next_pc)

    def _skip_timer_poll(self) -> None:
        """If this is the load of a `LDA timer; BNE back` loop, skip the iterations that are certain to branch back."""
        load, branch = self.decoded, self.emitter.region.decoded_instructions.get(self.decoded.next_pc)
        if load.instruction.name not in ("LDA", "LDX", "LDY") or load.instruction.mode is not AddressingMode.ABSOLUTE:
            return
        if branch is None or branch.target != load.pc or not riot.is_timer_poll(load.operand, branch.instruction.name):
            return
        period = (
            load.instruction.cycles + branch.instruction.cycles + count_taken_branch_cycles(load.pc, branch.next_pc)
        )
        wait_cycles = riot.count_cycles_until_zero(self.vcs, self.cycle)
        if branch.instruction.name == "BPL":
            wait_cycles = ir.select(self.vcs.timer_start <= 0x80, wait_cycles, 0)
        iterations = ir.maximum(wait_cycles, 0) // period
        goto_if(self.cycle + wait_cycles >= _LAST_SAFE_CYCLE, self._get_fallback_label(), unlikely=True)
        self.cycle += iterations * period
        self.instruction_count += 2 * iterations

    def _get_fallback_label(self) -> str:
        return self.emitter.get_fallback_label(self.decoded.pc)

    def jump(self, target: Int) -> None:
        self.target = target

    def branch(self, taken: Value, target: Int) -> None:
        self.taken, self.target = taken, target

    def read(self, address: Address) -> Value:
        vcs, address_value = self.vcs, address.value
        devices = _get_reachable_devices(address)
        if devices == {Device.RAM}:
            return vcs.ram[address_value & 0x7F]
        if isinstance(address_value, int):
            if devices == {Device.TIA}:
                return tia.read(vcs, address_value, self.cycle) | address.open_bus_value & 0x3F
            if devices == {Device.RIOT}:
                return riot.read(vcs, address_value, self.cycle)
            if self.cartridge.is_hotspot(address_value):
                return self.cartridge.fetch(self._switch_bank(address_value), address_value)
            return self._read_rom(address)
        if devices == {Device.CARTRIDGE}:
            self._guard_hotspots(address)
            return self._read_rom(address)

        result = Variable(0)
        likely_rom = Device.CARTRIDGE in devices
        self._guard_hotspots(address)
        with if_(address_value & CARTRIDGE_SPACE == 0 if likely_rom else ~bus.is_ram(address_value), unlikely=True):
            result.set(bus.read(vcs, address_value, address.open_bus_value, self.cycle, cartridge=self.cartridge))
        with else_():
            result.set(self._read_rom(address) if likely_rom else vcs.ram[address_value & 0x7F])
        return result.get()

    def _read_rom(self, address: Address) -> Value:
        cartridge = self.cartridge
        known_banks = {**cartridge.fixed_banks, cartridge.get_slot(self.decoded.pc): self.emitter.region.bank}
        slots = {
            cartridge.get_slot(candidate) for candidate in (*address.value_range[::0x100], address.value_range[-1])
        }
        bank = known_banks.get(slots.pop()) if len(slots) == 1 else None
        return cartridge.fetch(cartridge.get_bank(self.vcs, address.value) if bank is None else bank, address.value)

    def _guard_hotspots(self, address: Address) -> None:
        hotspots = self.cartridge.hotspots
        if hotspots and (len(address.value_range) > 0x100 or any(map(self.cartridge.is_hotspot, address.value_range))):
            index = (as_value(address.value) - (CARTRIDGE_SPACE + hotspots.start)) & (2 * CARTRIDGE_SPACE - 1)
            goto_if(index < len(hotspots), self._get_fallback_label(), unlikely=True)

    def _switch_bank(self, hotspot: int) -> Int:
        """Emit the bank switch of `hotspot`, and return the bank that is then mapped at the hotspot's address."""
        if not self.decoded.falls_through or self.decoded.instruction.mode is not AddressingMode.ABSOLUTE:
            goto_if(1, self._get_fallback_label())
        slot, bank = self.cartridge.decode_hotspot(hotspot)
        self.vcs.banks[slot] = bank
        return self.cartridge.fixed_banks.get(self.cartridge.get_slot(hotspot), bank)

    def write(self, address: Address, value: Int) -> None:
        vcs, address_value = self.vcs, address.value
        devices = _get_reachable_devices(address)
        if devices == {Device.RAM}:
            vcs.ram[address_value & 0x7F] = value
        elif isinstance(address_value, Value):
            self._write_computed(address_value, value)
        elif devices == {Device.TIA}:
            self.cycle = tia.write(vcs, address_value & 0x3F, value, self.cycle)
            self.may_end_frame = address_value & 0x3F == Register.VSYNC
        elif devices == {Device.RIOT}:
            riot.write(vcs, address_value, value, self.cycle)
        elif self.cartridge.is_hotspot(address_value):
            self._switch_bank(address_value)

    def _write_computed(self, address_value: Value, value: Int) -> None:
        with if_(~bus.is_ram(address_value), unlikely=True):
            # An instruction that writes twice must not reach the TIA while it can still be aborted.
            if self.decoded.instruction.name in ("JSR", "BRK"):
                goto_if(1, self._get_fallback_label())
            else:
                goto_if(
                    ~bus.is_tia(address_value) | (address_value & 0x3F <= Register.WSYNC), self._get_fallback_label()
                )
                tia.write_dynamic(self.vcs, address_value & 0x3F, value, self.cycle)
        with else_():
            self.vcs.ram[address_value & 0x7F] = value


def _get_reachable_devices(address: Address) -> set[Device]:
    """Return the devices that `address` can select. Each device occupies whole blocks of 128 addresses."""
    return {bus.get_device(candidate) for candidate in (*address.value_range[::0x80], address.value_range[-1])}
