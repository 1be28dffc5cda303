"""Reads and writes of the TIA's registers, with ALE's timing even where real hardware differs."""

from functools import cache, reduce
from operator import or_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from repro.emulators.mos6502.ir import (
    Int,
    Value,
    Variable,
    as_value,
    bool_to_int,
    else_,
    if_,
    maximum,
    minimum,
    select,
    switch_cases,
)
from repro.emulators.mos6502.memory import Array, Record, subroutine
from repro.emulators.vcs import beam, paddle
from repro.emulators.vcs.objects import (
    BALL,
    COPY_OFFSETS,
    MISSILE_0,
    MISSILE_1,
    OBJECTS,
    PLAYER_0,
    PLAYER_1,
    PLAYER_SCALES,
    PLAYFIELD,
    Register,
    update_masks,
)
from repro.emulators.vcs.state import (
    BLANK_CLOCKS,
    CLOCKS_PER_CYCLE,
    CLOCKS_PER_LINE,
    CYCLES_PER_LINE,
    HEIGHT,
    UNREACHABLE_CYCLE,
    WIDTH,
    Control,
)

R = Register
MOVABLE_OBJECTS = OBJECTS[:PLAYFIELD]
_COLORS = (R.COLUP0, R.COLUP1, R.COLUPF, R.COLUBK)
_MOTIONS = (R.HMP0, R.HMP1, R.HMM0, R.HMM1, R.HMBL)
_RESETS = (R.RESP0, R.RESP1, R.RESM0, R.RESM1, R.RESBL)

# For each register that holds a setting: its bit mask, its delay in colour clocks, and the objects that it affects.
_SETTINGS: dict[int, tuple[int, int, tuple[int, ...]]] = {
    R.VBLANK: (0x82, 1, ()),
    R.NUSIZ0: (0x37, 8, (PLAYER_0, MISSILE_0)),
    R.NUSIZ1: (0x37, 8, (PLAYER_1, MISSILE_1)),
    R.CTRLPF: (0x37, 0, (BALL, PLAYFIELD)),
    R.REFP0: (0x08, 1, (PLAYER_0,)),
    R.REFP1: (0x08, 1, (PLAYER_1,)),
    R.PF0: (0xF0, 2, (PLAYFIELD,)),
    R.PF1: (0xFF, 2, (PLAYFIELD,)),
    R.PF2: (0xFF, 2, (PLAYFIELD,)),
    R.GRP0: (0xFF, 1, (PLAYER_0, PLAYER_1)),
    R.GRP1: (0xFF, 1, (PLAYER_0, PLAYER_1, BALL)),
    R.ENAM0: (0x02, 0, (MISSILE_0,)),
    R.ENAM1: (0x02, 0, (MISSILE_1,)),
    R.ENABL: (0x02, 0, (BALL,)),
    R.VDELP0: (0x01, 0, (PLAYER_0,)),
    R.VDELP1: (0x01, 0, (PLAYER_1,)),
    R.VDELBL: (0x01, 0, (BALL,)),
    R.RESMP0: (0x02, 0, (MISSILE_0,)),
    R.RESMP1: (0x02, 0, (MISSILE_1,)),
}


def rebuild_derived_state(vcs: Record) -> None:
    """Recompute the derived fields of the workspace `vcs` after a console state was copied into it."""
    update_masks(vcs, *OBJECTS)
    mirroring_pending = vcs.playfield_mirrored ^ vcs.registers[R.CTRLPF] & 1
    vcs.line_end_pending = vcs.first_copy_hidden[0] | vcs.first_copy_hidden[1] | mirroring_pending


def begin_frame(vcs: Record, elapsed_cycles: Value) -> None:
    """Rebase the TIA's timestamps for a new frame, whose cycle count was reduced by `elapsed_cycles`."""
    vcs.vsync_complete_cycle = select(
        vcs.vsync_complete_cycle == UNREACHABLE_CYCLE, UNREACHABLE_CYCLE, vcs.vsync_complete_cycle - elapsed_cycles
    )
    vcs.hmove_cycle = maximum(vcs.hmove_cycle - elapsed_cycles, -UNREACHABLE_CYCLE)
    vcs.paddle_release_cycle = maximum(vcs.paddle_release_cycle - elapsed_cycles, -UNREACHABLE_CYCLE)
    # Between frames the beam is outside the screen, so an HMOVE there blanks the next rendered line.
    end_line = minimum(elapsed_cycles // CYCLES_PER_LINE + 1, vcs.first_line + HEIGHT)
    vcs.blanked_line = select(vcs.blanked_line >= end_line, vcs.first_line, 0)


@subroutine
def read(vcs: Record, address: Value, cycle: Value) -> Value:
    """Return the register at `address` on `cycle`. Only bits 6 and 7, which the TIA drives, can be set."""
    register = address & 15
    result = Variable(0)
    with if_(register < 8):
        beam.advance_to(vcs, cycle * CLOCKS_PER_CYCLE)
        result.set((vcs.collisions >> 2 * register & 3) << 6)
    with else_():
        with if_(register < 12):
            result.set(paddle.read_charge(vcs, register - 8, cycle))
        with else_():
            pressed = (register == 12) & (vcs.controls & Control.FIRE != 0) & (vcs.paddle_resistance == 0)
            result.set(select(pressed | (register > 13), 0, 0x80))
    return result.get()


@subroutine
def write_dynamic(vcs: Record, register: Value, value: Value, cycle: Value) -> Value:
    """Call `write` for a `register` that is known only at run time."""
    resume_cycle = Variable(cycle)
    for constant_register in switch_cases(register, [int(register) for register in R]):
        resume_cycle.set(write(vcs, constant_register, value, cycle))
    return resume_cycle.get()


def write(vcs: Record, register: int, value: Int, cycle: Value) -> Value:
    """Write `value` to `register` on `cycle`, and return the cycle at which the CPU resumes.

    Most writes change nothing and call no subroutine.
    """
    registers, value = vcs.registers, as_value(value)
    if register == R.WSYNC:
        return (cycle + (CYCLES_PER_LINE - 1)) // CYCLES_PER_LINE * CYCLES_PER_LINE
    if register in _SETTINGS:
        value &= _SETTINGS[register][0]
        with if_(_compute_write_difference(vcs, register, value)):
            _change_setting(vcs, value, cycle, register=int(register))
    elif register in _COLORS:
        with if_(vcs.rendering), if_(registers[register] != value & 0xFE):
            _advance_before_color_change(vcs, cycle)
        registers[register] = value & 0xFE
    elif register in _MOTIONS:
        registers[register] = value >> 4
    elif register in _RESETS:
        _reset_position(vcs, cycle, object_index=register - R.RESP0)
    elif register == R.HMOVE:
        _move_objects(vcs, cycle)
    elif register == R.HMCLR:
        for motion in _MOTIONS:
            registers[motion] = 0
    elif register == R.CXCLR:
        _clear_collisions(vcs, cycle)
    elif register == R.VSYNC:
        with if_(value & 2):
            vcs.vsync_complete_cycle = cycle + CYCLES_PER_LINE
        with else_(), if_(cycle >= vcs.vsync_complete_cycle):
            vcs.vsync_complete_cycle = UNREACHABLE_CYCLE
            vcs.frame_done = 1
    return cycle


def _compute_write_difference(vcs: Record, register: int, value: Value) -> Value:
    """Return a non-zero value if writing `value` to `register` changes any state, including by side effects."""
    registers = vcs.registers
    difference = registers[register] ^ value
    if register == R.GRP0:
        difference |= vcs.delayed_graphics[1] ^ registers[R.GRP1]
    elif register == R.GRP1:
        difference |= vcs.delayed_graphics[0] ^ registers[R.GRP0] | vcs.delayed_ball ^ registers[R.ENABL]
    elif register in (R.NUSIZ0, R.NUSIZ1):
        difference |= vcs.first_copy_hidden[register - R.NUSIZ0]
    elif register == R.CTRLPF:
        difference |= vcs.playfield_mirrored ^ value & 1
    return difference


@subroutine
def _change_setting(vcs: Record, value: Value, cycle: Value, *, register: int) -> None:
    registers = vcs.registers
    _, delay, object_indices = _SETTINGS[register]
    clock = cycle * CLOCKS_PER_CYCLE + delay
    if register in (R.PF0, R.PF1, R.PF2):
        clock += (cycle + 2) & 3  # the playfield changes only between its four-pixel cells
    beam.advance_to(vcs, clock)
    if register == R.GRP0:
        vcs.delayed_graphics[1] = registers[R.GRP1]
    elif register == R.GRP1:
        vcs.delayed_graphics[0], vcs.delayed_ball = registers[R.GRP0], registers[R.ENABL]
    elif register in (R.NUSIZ0, R.NUSIZ1):
        vcs.first_copy_hidden[register - R.NUSIZ0] = 0
    elif register == R.CTRLPF:
        with if_(clock % CLOCKS_PER_LINE < BLANK_CLOCKS + WIDTH // 2 - 1):
            vcs.playfield_mirrored = value & 1
        vcs.line_end_pending |= vcs.playfield_mirrored ^ value & 1
    elif register == R.VBLANK:
        with if_(registers[R.VBLANK] & ~value & 0x80):
            vcs.paddle_release_cycle = cycle
    elif register in (R.RESMP0, R.RESMP1):
        player = register - R.RESMP0
        with if_(value == 0):
            center_offset = 4 * Array.from_constant(np.array(PLAYER_SCALES, np.uint8))[registers[R.NUSIZ0 + player] & 7]
            vcs.positions[MISSILE_0 + player] = (vcs.positions[player] + center_offset) % WIDTH
    registers[register] = value
    update_masks(vcs, *object_indices)


@subroutine
def _advance_before_color_change(vcs: Record, cycle: Value) -> None:
    beam.advance_to(vcs, cycle * CLOCKS_PER_CYCLE)


@subroutine
def _clear_collisions(vcs: Record, cycle: Value) -> None:
    beam.advance_to(vcs, cycle * CLOCKS_PER_CYCLE)
    vcs.collisions = 0


_OUTSIDE_COPY, _BEFORE_COPY, _INSIDE_COPY = range(3)

# Position resets for which ALE deviates from the formula: (object, cycles since HMOVE, cycle in the line, position).
_RESET_QUIRKS = (
    (MISSILE_0, 20, 23, 8),
    (MISSILE_1, 3, 6, 3),
    (BALL, 3, 6, 3),
    (BALL, 6, 9, 5),
    (BALL, 7, 10, 6),
    (BALL, 18, 23, 10),
)


@cache
def _build_player_phases() -> NDArray[np.uint8]:
    """Return the drawing phase that a reset interrupts, indexed by [size, distance from old to new position]."""
    phases = np.full((8, WIDTH), _OUTSIDE_COPY, np.uint8)
    for size, (offsets, scale) in enumerate(zip(COPY_OFFSETS, PLAYER_SCALES, strict=True)):
        for start in offsets:
            phases[size, start : start + 4] = _BEFORE_COPY
            phases[size, start + 4 : start + 4 + 8 * scale] = _INSIDE_COPY
    return phases


@subroutine
def _reset_position(vcs: Record, cycle: Value, *, object_index: int) -> None:
    clock = cycle * CLOCKS_PER_CYCLE
    pixel = clock % CLOCKS_PER_LINE - BLANK_CLOCKS
    if object_index <= PLAYER_1:
        position = select(pixel < 0, 3, (pixel + 5) % WIDTH)
        distance = (position + WIDTH - vcs.positions[object_index]) % WIDTH
        phase = Array.from_constant(_build_player_phases())[vcs.registers[R.NUSIZ0 + object_index] & 7][distance]
        beam.advance_to(vcs, clock + select(phase == _INSIDE_COPY, 11, 0))
        vcs.first_copy_hidden[object_index] = phase != _BEFORE_COPY
        vcs.line_end_pending = 1
    else:
        position = select(pixel < 0, 2, (pixel + 4) % WIDTH)
        beam.advance_to(vcs, clock + (0 if object_index == BALL else 8))
    for quirk_object, since_hmove, phase_in_line, quirk_position in _RESET_QUIRKS:
        if quirk_object == object_index:
            applies = (cycle - vcs.hmove_cycle == since_hmove) & (cycle % CYCLES_PER_LINE == phase_in_line)
            position = select(applies, quirk_position, position)
    vcs.positions[object_index] = position
    update_masks(vcs, object_index)


@cache
def _build_motion_table() -> NDArray[np.uint8]:
    """Return the rightward motion in pixels, modulo WIDTH, indexed by [HMOVE's cycle in the line, motion register]."""
    # HMOVE sends each object up to 15 extra clocks, one every four, and only those in the horizontal blank count.
    requested_clocks, clock = np.arange(16) ^ 8, CLOCKS_PER_CYCLE * np.arange(CYCLES_PER_LINE)[:, None]
    with_blanking = 8 - np.minimum(requested_clocks, (70 - clock % 225) // 4)
    without_blanking = -np.maximum(requested_clocks - (222 - clock) // 4, 0)
    return (np.where(_extends_blank(clock // CLOCKS_PER_CYCLE), with_blanking, without_blanking) % WIDTH).astype(
        np.uint8
    )


def _extends_blank(phase: Any) -> Any:
    """Return whether an HMOVE on cycle `phase` of the line extends the horizontal blank by eight pixels."""
    return (phase <= 20) | (phase == 75)


@subroutine
def _move_objects(vcs: Record, cycle: Value) -> None:
    line, phase = cycle // CYCLES_PER_LINE, cycle % CYCLES_PER_LINE
    motions = [Array.from_constant(_build_motion_table())[phase][vcs.registers[register] & 15] for register in _MOTIONS]
    for player in (PLAYER_0, PLAYER_1):
        motions[player] |= vcs.first_copy_hidden[player] << 8  # HMOVE also reveals a hidden copy
    any_motion = reduce(or_, motions)
    with if_(any_motion | vcs.rendering):
        beam.advance_to(vcs, cycle * CLOCKS_PER_CYCLE)
    with if_(_extends_blank(phase)):
        vcs.blanked_line = maximum(line + bool_to_int(phase == 75), vcs.first_line)
    vcs.hmove_cycle = cycle
    with if_(any_motion):
        vcs.first_copy_hidden[0] = vcs.first_copy_hidden[1] = 0
        for object_index, motion in zip(MOVABLE_OBJECTS, motions, strict=True):
            with if_(motion):
                moved = vcs.positions[object_index] + (motion & 0xFF)
                vcs.positions[object_index] = select(moved >= WIDTH, moved - WIDTH, moved)
                update_masks(vcs, object_index)
