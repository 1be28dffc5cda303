"""The NES's native entry points: `step` runs one frame, and `render` renders it."""

from functools import cache

from repro.emulators.mos6502.ir import Int, Module, define_function, else_, if_, maximum
from repro.emulators.mos6502.memory import Record, clear_memory
from repro.emulators.mos6502.native import NativeCode
from repro.emulators.nes import beam, bus, ppu
from repro.emulators.nes.interpreter import run_until_dot
from repro.emulators.nes.state import (
    DOTS_PER_CYCLE,
    FRAME_DOTS,
    LINES,
    NES,
    NMI_DOT,
    PPU,
    VBLANK_END,
    VBLANK_START,
    VISIBLE_START,
)


@cache
def load_kernel() -> NativeCode:
    """Return the compiled kernel, which is the same for every ROM."""
    return NativeCode("nes", "repro.emulators.nes", None, _build_ir)


def _build_ir() -> str:
    module = Module(jump_tables=True)
    with define_function(module, "step", ["ptr", "i32"]) as (pointer, buttons):
        nes = Record(pointer, NES)
        nes.buttons, nes.beam.line, nes.access_count = buttons, LINES, 0
        with if_(nes.warm_up_frames):
            _end_frame(nes)
            nes.warm_up_frames -= 1
            # The reference emulator shows colour 0 during the warm-up frames.
            clear_memory(nes.recorded_ppu, PPU.itemsize)
            nes.access_count = 0
        with else_():
            _run_frame(nes)
    with define_function(module, "render", ["ptr", "i64"]) as (pointer, screen_address):
        nes = Record(pointer, NES)
        nes.screen_address = screen_address
        ppu.render_frame(nes)
    return str(module)


def _run_frame(nes: Record) -> None:
    run_until_dot(nes, VBLANK_START)
    nes.ppu.status |= ppu.IN_VBLANK
    run_until_dot(nes, NMI_DOT)
    with if_(nes.ppu.control & ppu.NMI_ENABLED):
        nes.nmi_countdown = maximum(nes.nmi_countdown, 1)
    run_until_dot(nes, VBLANK_END)
    nes.ppu.status = 0
    run_until_dot(nes, VISIBLE_START)
    ppu.start_recording(nes)
    # Every other frame skips a dot here. Advancing the CPU's clock by one dot keeps the visible lines' timing constant.
    _shift_clock(nes, nes.short_frame & 1)
    nes.short_frame ^= 1
    _end_frame(nes)
    beam.finish_frame(nes, nes.ppu, render=False)


def _end_frame(nes: Record) -> None:
    run_until_dot(nes, FRAME_DOTS)
    _shift_clock(nes, -FRAME_DOTS)


def _shift_clock(nes: Record, dots: Int) -> None:
    dot = bus.cycle_to_dot(nes, nes.cycle) + dots
    nes.cycle, nes.phase = dot // DOTS_PER_CYCLE, dot % DOTS_PER_CYCLE
