"""The PPU's registers. A frame records each access, and rendering replays the accesses on a copy of the PPU."""

from repro.emulators.mos6502.ir import Int, Value, Variable, else_, for_range, if_, select, switch_cases
from repro.emulators.mos6502.memory import Record, copy_memory, subroutine
from repro.emulators.nes import beam
from repro.emulators.nes.state import GRAPHICS_SIZE, PPU

WRITE = 8
"""A port identifies an access: the register number for a read, plus `WRITE` for a write."""
CONTROL, MASK, SCROLL, ADDRESS, WRITE_DATA = (WRITE + register for register in (0, 1, 5, 6, 7))
STATUS, READ_DATA = 2, 7
NMI_ENABLED = IN_VBLANK = 0x80
_PALETTE_START = 0x3F00


def start_recording(nes: Record) -> None:
    """Save the PPU's state at the first visible line and clear the recorded accesses."""
    copy_memory(nes.recorded_ppu, nes.ppu, PPU.itemsize)
    nes.access_count = 0
    beam.begin_frame(nes, nes.ppu)


def access_register(nes: Record, port: Value, value: Int, start_dot: Value, end_dot: Value) -> Value:
    """Record and apply an access to `port` by an instruction that runs from `start_dot` to `end_dot`.

    `value` is the byte to write. Returns the byte read.
    """
    record = nes.accesses[nes.access_count]
    record.port, record.value, record.start_dot, record.end_dot = port, value, start_dot, end_dot
    nes.access_count += 1
    return _apply_access(nes, nes.ppu, record, render=False)


def render_frame(nes: Record) -> None:
    """Render the last frame to `nes.screen_address` by replaying its recorded accesses."""
    ppu = nes.replayed_ppu
    copy_memory(ppu, nes.recorded_ppu, PPU.itemsize)
    beam.begin_frame(nes, ppu)
    for index in for_range(0, nes.access_count):
        _apply_access(nes, ppu, nes.accesses[index], render=True)
    beam.finish_frame(nes, ppu, render=True)


@subroutine
def _apply_access(nes: Record, ppu: Record, record: Record, *, render: bool) -> Value:
    beam.advance_lines(nes, ppu, record.start_dot, render=render)
    with if_(record.port != WRITE_DATA):
        beam.advance_within_line(nes, ppu, record.start_dot, record.end_dot, render)
    result, value = Variable(0), record.value
    for port in switch_cases(record.port, (CONTROL, MASK, STATUS, SCROLL, ADDRESS, WRITE_DATA, READ_DATA)):
        if port == CONTROL:
            ppu.control, ppu.next_address = value, ppu.next_address & ~0xC00 | (value & 3) << 10
        elif port == MASK:
            ppu.mask = value
        elif port == STATUS:
            result.set(ppu.status)
            ppu.status, ppu.second_write = ppu.status & ~IN_VBLANK, 0
        elif port == SCROLL:
            _write_scroll(ppu, value)
        elif port == ADDRESS:
            _write_address(ppu, value)
        elif port == WRITE_DATA:
            _write_data(ppu, value)
        else:
            result.set(_read_data(nes, ppu))
    return result.get()


def _write_scroll(ppu: Record, value: Value) -> None:
    with if_(ppu.second_write):
        ppu.next_address = ppu.next_address & 0xC1F | (value & 7) << 12 | value >> 3 << 5
    with else_():
        ppu.next_address, ppu.fine_x = ppu.next_address & ~31 | value >> 3, value & 7
    ppu.second_write ^= 1


def _write_address(ppu: Record, value: Value) -> None:
    with if_(ppu.second_write):
        ppu.address = ppu.next_address = ppu.next_address & 0xFF00 | value
    with else_():
        ppu.next_address = ppu.next_address & 0xFF | (value & 0x3F) << 8
    ppu.second_write ^= 1


def _post_increment_address(ppu: Record) -> Value:
    address = ppu.address
    ppu.address = address + select(ppu.control & 4, 32, 1)
    return address & 0x3FFF


def _write_data(ppu: Record, value: Value) -> None:
    address = _post_increment_address(ppu)
    with if_(address >= _PALETTE_START):
        ppu.palette[address & select(address & 3, 31, 15)] = value
    with else_(), if_(address >= GRAPHICS_SIZE):
        ppu.nametables[address & 0x7FF] = value


def _read_data(nes: Record, ppu: Record) -> Value:
    address, buffered = _post_increment_address(ppu), ppu.read_buffer
    graphics = nes.graphics[address % GRAPHICS_SIZE]
    ppu.read_buffer = select(address < GRAPHICS_SIZE, graphics, ppu.nametables[address & 0x7FF])
    return buffered
