"""The TIA's beam, which computes pixels and collisions lazily: only when a register changes or a collision is read."""

import numpy as np

from repro.emulators.mos6502 import host
from repro.emulators.mos6502.ir import (
    Int,
    Value,
    as_value,
    bool_to_int,
    else_,
    if_,
    maximum,
    minimum,
    select,
    splat,
    while_,
)
from repro.emulators.mos6502.memory import Array, Record, subroutine
from repro.emulators.vcs.objects import (
    BALL,
    MISSILE_0,
    MISSILE_1,
    OBJECTS,
    PLAYER_0,
    PLAYER_1,
    PLAYFIELD,
    Register,
    load_mask,
    pack_masks,
    update_masks,
)
from repro.emulators.vcs.state import BLANK_CLOCKS, CLOCKS_PER_LINE, HEIGHT, MASK_LANES, WIDTH

# The pair of objects behind each bit of `collisions`.
_COLLISION_PAIRS = {
    0: (MISSILE_0, PLAYER_0), 1: (MISSILE_0, PLAYER_1), 2: (MISSILE_1, PLAYER_1), 3: (MISSILE_1, PLAYER_0),
    4: (PLAYER_0, BALL), 5: (PLAYER_0, PLAYFIELD), 6: (PLAYER_1, BALL), 7: (PLAYER_1, PLAYFIELD),
    8: (MISSILE_0, BALL), 9: (MISSILE_0, PLAYFIELD), 10: (MISSILE_1, BALL), 11: (MISSILE_1, PLAYFIELD),
    13: (BALL, PLAYFIELD), 14: (MISSILE_0, MISSILE_1), 15: (PLAYER_0, PLAYER_1),
}  # fmt: skip
_PREFIX_MASKS = pack_masks(np.arange(WIDTH) < np.arange(WIDTH + 1)[:, None])


def get_line_chunks() -> list[tuple[int, int]]:
    """Return the first pixel and the length of each SIMD vector of bytes in a line."""
    return [(pixel, min(host.VECTOR_BYTES, WIDTH - pixel)) for pixel in range(0, WIDTH, host.VECTOR_BYTES)]


def advance_to(vcs: Record, clock: Value) -> None:
    """Compute the pixels and collisions of every colour clock before `clock`."""
    with if_(clock > vcs.beam_clock):
        with if_(vcs.rendering):
            _advance_lines(vcs, clock, render=True)
        with else_():
            with if_((vcs.line_end_pending != 0) | _compute_overlap(vcs).any()):
                _advance_lines(vcs, clock, render=False)
            with else_():
                vcs.beam_clock = clock


def move_to_top(vcs: Record) -> None:
    """Move the beam to the first pixel of the screen."""
    vcs.beam_clock = vcs.first_line * CLOCKS_PER_LINE + BLANK_CLOCKS


def count_pixels_before(vcs: Record, clock: Value) -> Value:
    """Return the number of screen pixels that the beam passes before `clock`."""
    whole_lines = (clock // CLOCKS_PER_LINE - vcs.first_line) * WIDTH
    return minimum(maximum(whole_lines + maximum(clock % CLOCKS_PER_LINE - BLANK_CLOCKS, 0), 0), HEIGHT * WIDTH)


def _compute_overlap(vcs: Record) -> Value:
    """Return the mask of pixels that more than one object covers."""
    covered = load_mask(vcs, OBJECTS[0])
    overlap = as_value(0, covered.llvm_type)
    for object_index in OBJECTS[1:]:
        mask = load_mask(vcs, object_index)
        overlap, covered = overlap | covered & mask, covered | mask
    return overlap


def _load_prefix_mask(pixel: Int) -> Value:
    """Return the mask of pixels left of `pixel`."""
    return Array.from_constant(_PREFIX_MASKS)[pixel].load_vector(MASK_LANES)


@subroutine
def _advance_lines(vcs: Record, clock: Value, *, render: bool) -> None:
    stop = minimum(clock, (vcs.first_line + HEIGHT) * CLOCKS_PER_LINE)
    with while_(lambda: vcs.beam_clock < stop):
        line = vcs.beam_clock // CLOCKS_PER_LINE
        origin = line * CLOCKS_PER_LINE + BLANK_CLOCKS
        start, end = maximum(vcs.beam_clock - origin, 0), minimum(stop - origin, WIDTH)
        with if_(end > start):
            span = _load_prefix_mask(end) & ~_load_prefix_mask(start)
            with if_((_compute_overlap(vcs) & span).any()):
                _detect_collisions(vcs, span)
            if render:
                _render_line(vcs, line, start)
        # Skip the next line's horizontal blank, so that register writes during it need no call to this function.
        vcs.beam_clock = select(end == WIDTH, origin + CLOCKS_PER_LINE, origin + maximum(end, 0))
        with if_((end == WIDTH) & (vcs.line_end_pending != 0), unlikely=True):
            _end_line(vcs)


def _end_line(vcs: Record) -> None:
    vcs.first_copy_hidden[0] = vcs.first_copy_hidden[1] = vcs.line_end_pending = 0
    vcs.playfield_mirrored = vcs.registers[Register.CTRLPF] & 1
    update_masks(vcs, PLAYER_0, PLAYER_1, PLAYFIELD)


def _detect_collisions(vcs: Record, span: Value) -> None:
    with if_(vcs.registers[Register.VBLANK] & 2 == 0):
        masks = [load_mask(vcs, object_index) & span for object_index in OBJECTS]
        collisions = vcs.collisions
        for bit_index, (first, second) in _COLLISION_PAIRS.items():
            collisions |= bool_to_int((masks[first] & masks[second]).any()) << bit_index
        vcs.collisions = collisions


def _render_line(vcs: Record, line: Value, start: Value) -> None:
    """Render `line` from pixel `start` to its end. A later register change overwrites the pixels after it."""
    registers = vcs.registers
    control = registers[Register.CTRLPF]
    playfield = load_mask(vcs, PLAYFIELD)
    playfield_and_ball = playfield | load_mask(vcs, BALL)
    player_0 = load_mask(vcs, PLAYER_0) | load_mask(vcs, MISSILE_0)
    player_1 = load_mask(vcs, PLAYER_1) | load_mask(vcs, MISSILE_1)
    layers = Array.allocate(5, (np.uint32, (MASK_LANES,)))
    layers[0].store_vector(playfield_and_ball)
    with if_(control & 6 == 0):
        layers[1].store_vector(player_1)
        layers[2].store_vector(player_0)
    with else_():
        # In score mode each half of the playfield has a player's colour. With playfield priority, that applies only if
        # no other object is enabled.
        priority_mask = select(control & 4, playfield_and_ball, 0)
        playfield_only = ~(player_0 | player_1 | load_mask(vcs, BALL)).any()
        score_mask = select((control & 6 == 2) | (control & 6 == 6) & playfield_only, playfield, 0)
        left_half = _load_prefix_mask(WIDTH // 2)
        layers[1].store_vector(player_1 & ~priority_mask | score_mask & ~left_half)
        layers[2].store_vector(player_0 & ~priority_mask | score_mask & left_half)
    blank_width = select(registers[Register.VBLANK] & 2, WIDTH, select(line == vcs.blanked_line, 8, 0))
    layers[3].store_vector(_load_prefix_mask(blank_width))
    layers[4].store_vector(_load_prefix_mask(start))

    row = Array.from_address(vcs.screen_address, (np.uint8, (WIDTH,)))[line - vcs.first_line]
    color_registers = (Register.COLUBK, Register.COLUPF, Register.COLUP1, Register.COLUP0)
    background, *colors = (registers[register].to("i8") for register in color_registers)
    for pixel, length in get_line_chunks():
        target = row.offset_by(pixel)
        pixels = splat(background, length)
        sources: list[Int] = [*(splat(color, length) for color in colors), 0, target.load_vector(length)]
        for layer, source in enumerate(sources):
            covered = Array(layers[layer].pointer, f"u{length // 8}")[pixel // length]
            pixels = select(covered.to(f"i{length}").view(f"<{length} x i1>"), source, pixels)
        target.store_vector(pixels)
