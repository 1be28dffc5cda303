"""The address space between RAM and program ROM: RAM mirrors, the PPU, sprite DMA and the controllers.

Sound is not emulated. `start_cycle` is the cycle on which the instruction began, and `nes.cycle` the one on which it
ends.
"""

from repro.emulators.mos6502.ir import Int, Value, Variable, if_, minimum, select
from repro.emulators.mos6502.memory import Record, copy_memory, subroutine
from repro.emulators.nes import beam, ppu
from repro.emulators.nes.rendering import SPRITE_ZERO_HIT
from repro.emulators.nes.state import DOTS_PER_CYCLE, RAM_SIZE

_PPU_START = 0x2000
_SPRITE_DMA, _CONTROLLERS = 0x4014, 0x4016
_DMA_CYCLES = 513
_OPEN_BUS = 0x40
# The code after `LDA $2002` in a loop that polls the sprite 0 flag: `AND #$40`, then BEQ or BNE back to the load.
_POLL_UNTIL_HIT, _POLL_UNTIL_CLEAR = (
    int.from_bytes([0x29, 0x40, branch, 0xF9], "little", signed=True) for branch in (0xF0, 0xD0)
)
_POLL_CYCLES = 9


def cycle_to_dot(nes: Record, cycle: Value) -> Value:
    """Return the PPU dot on which the CPU `cycle` begins."""
    return DOTS_PER_CYCLE * cycle + nes.phase


def dot_to_cycle(nes: Record, dot: Int) -> Value:
    """Return the first CPU cycle that begins at or after `dot`."""
    return (dot - nes.phase + DOTS_PER_CYCLE - 1) // DOTS_PER_CYCLE


def _is_ppu(address: Value) -> Value:
    return address & -_PPU_START == _PPU_START


@subroutine
def read(nes: Record, address: Value, start_cycle: Value) -> Value:
    """Return the byte at `address`, applying the side effects of the read."""
    result = Variable(select(address < _PPU_START, nes.memory[address % RAM_SIZE], _OPEN_BUS))
    with if_(_is_ppu(address)):
        result.set(
            ppu.access_register(nes, address & 7, 0, cycle_to_dot(nes, start_cycle), cycle_to_dot(nes, nes.cycle))
        )
        with if_(address & 7 == ppu.STATUS):
            _skip_polling_loop(nes, result.get() & SPRITE_ZERO_HIT)
    with if_(address & ~1 == _CONTROLLERS):
        unread = nes.unread_buttons[address & 1]
        result.set(_OPEN_BUS | unread & 1)
        nes.unread_buttons[address & 1] = unread >> 1 | 0x80
    return result.get()


def _skip_polling_loop(nes: Record, hit: Value) -> None:
    """Skip the iterations of a sprite 0 polling loop in which the flag `hit` cannot change.

    The flag is cleared only at `nes.deadline_cycle`.
    """
    within_one_page = (nes.pc & 0xFF >= 3) & (nes.pc & 0xFF < 0xFC)
    with if_(within_one_page):
        next_code = nes.memory.offset_by(nes.pc).load_vector(4).view("i32")
        sprite_line_cycle = dot_to_cycle(nes, beam.get_line_start_dot(nes.ppu.sprites[0][0] + 1))
        stop_cycle = select(hit, nes.deadline_cycle, minimum(nes.deadline_cycle, sprite_line_cycle))
        with if_((next_code == select(hit, _POLL_UNTIL_CLEAR, _POLL_UNTIL_HIT)) & (stop_cycle > nes.cycle)):
            nes.cycle += (stop_cycle - nes.cycle) // _POLL_CYCLES * _POLL_CYCLES


@subroutine
def write(nes: Record, address: Value, value: Value, start_cycle: Value) -> None:
    """Write the byte `value` to the device at `address`."""
    with if_(address < _PPU_START):
        nes.memory[address % RAM_SIZE] = value
    with if_(_is_ppu(address)):
        port = ppu.WRITE | address & 7
        with if_((port == ppu.CONTROL) & (value & ~nes.ppu.control & nes.ppu.status & ppu.NMI_ENABLED != 0)):
            nes.nmi_countdown, nes.deadline_cycle = 2, 0
        ppu.access_register(nes, port, value, cycle_to_dot(nes, start_cycle), cycle_to_dot(nes, nes.cycle))
    with if_(address == _SPRITE_DMA):
        copy_memory(nes.ppu.sprites, nes.memory.offset_by(value << 8), 0x100)
        nes.cycle += _DMA_CYCLES
    with if_(address == _CONTROLLERS):
        nes.unread_buttons[0], nes.unread_buttons[1] = nes.buttons, 0
