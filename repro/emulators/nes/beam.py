"""The PPU's beam, which advances lazily: only when the CPU accesses the PPU or the frame ends.

With `render=False`, it updates the scroll position and renders only the lines on which sprite 0 can hit.
"""

from repro.emulators.mos6502.ir import Int, Value, bool_to_int, else_, if_, minimum, select, while_
from repro.emulators.mos6502.memory import Record, subroutine
from repro.emulators.nes import rendering
from repro.emulators.nes.rendering import HORIZONTAL_BITS, SHOW_BACKGROUND, SHOW_SPRITES
from repro.emulators.nes.state import (
    DOTS_PER_LINE,
    FRAME_DOTS,
    LINES,
    OVERSCAN,
    PREFETCH_TILES,
    TILES_PER_LINE,
    VISIBLE_START,
)

# In dots from the line's first fetch.
_LINE_END = 8 * TILES_PER_LINE
_SCROLL_RELOAD = _LINE_END + 6


def get_line_start_dot(line: Int) -> Int:
    """Return the dot of the first tile fetch of the visible `line`."""
    return VISIBLE_START + DOTS_PER_LINE * line


def is_rendering(ppu: Record) -> Value:
    """Return whether the mask register of `ppu` enables the background or the sprites."""
    return ppu.mask & (SHOW_BACKGROUND | SHOW_SPRITES) != 0


def begin_frame(nes: Record, ppu: Record) -> None:
    """Move the beam to the first visible line and reload the scroll position of `ppu`."""
    beam = nes.beam
    beam.line = beam.tile = beam.line_ended = beam.sprites_fetched = 0
    with if_(is_rendering(ppu)):
        ppu.address = ppu.next_address


def finish_frame(nes: Record, ppu: Record, render: bool) -> None:
    """Advance the beam to the end of the frame."""
    advance_lines(nes, ppu, FRAME_DOTS, render=render)


@subroutine
def advance_lines(nes: Record, ppu: Record, dot: Value, *, render: bool) -> None:
    """Process every end-of-line and scroll-reload event up to `dot`."""
    beam = nes.beam

    def get_next_event_dot() -> Value:
        return get_line_start_dot(beam.line) + select(beam.line_ended, _SCROLL_RELOAD, _LINE_END)

    with while_(lambda: (beam.line < LINES) & (get_next_event_dot() <= dot)):
        with if_(beam.line_ended):
            with if_(is_rendering(ppu)):
                ppu.address = ppu.address & ~HORIZONTAL_BITS | ppu.next_address & HORIZONTAL_BITS
            beam.line += 1
            beam.tile = beam.line_ended = 0
        with else_():
            _end_line(nes, ppu, render)


def advance_within_line(nes: Record, ppu: Record, start_dot: Value, end_dot: Value, render: bool) -> None:
    """Advance within the current line, for an instruction that runs from `start_dot` to `end_dot`."""
    beam = nes.beam
    with if_((beam.line < LINES) & (beam.line_ended == 0) & (start_dot >= get_line_start_dot(beam.line))):
        _render_until(nes, ppu, end_dot - get_line_start_dot(beam.line), render)


def _render_until(nes: Record, ppu: Record, dot: Int, render: bool) -> None:
    beam = nes.beam
    column = dot - 8 * PREFETCH_TILES
    can_hit = 0 if render else rendering.can_sprite_zero_hit(nes, ppu)
    # A partly passed tile is included only if sprite 0 starts in the part that the beam has passed.
    sprite_x = ppu.sprites[0][3]
    partial_tile = bool_to_int((sprite_x < column) & (sprite_x >= column & ~7)) & bool_to_int(can_hit)
    stop_tile = minimum(partial_tile + (dot >> 3), TILES_PER_LINE)
    with if_(stop_tile > beam.tile):
        with if_(render or can_hit):
            rendering.render_background(nes, ppu, stop_tile)
        with if_(can_hit, unlikely=True):
            rendering.detect_sprite_zero_hit(nes, ppu, minimum(8 * (stop_tile - PREFETCH_TILES), column))
        with if_(is_rendering(ppu)):
            ppu.address = rendering.scroll_right(ppu.address, stop_tile - beam.tile)
        beam.tile = stop_tile


def _end_line(nes: Record, ppu: Record, render: bool) -> None:
    beam = nes.beam
    _render_until(nes, ppu, _LINE_END, render)
    if render:
        with if_((beam.line >= OVERSCAN) & (beam.line < LINES - OVERSCAN)):
            with if_(beam.sprites_fetched & ppu.mask):
                rendering.render_sprites(nes, ppu)
            rendering.write_rgb(nes, ppu)
    with if_(is_rendering(ppu)):
        _scroll_down(ppu)
    beam.sprites_fetched = ppu.mask & SHOW_SPRITES
    beam.line_ended = 1


def _scroll_down(ppu: Record) -> None:
    address = ppu.address
    with if_(address & 0x7000 != 0x7000):
        ppu.address = address + 0x1000
    with else_():
        row = address >> 5 & 31
        ppu.address = address & 0xC1F ^ select(row == 29, 0x800, (row + 1 & 31) << 5)
