"""Render one line: background, sprites and conversion to RGB."""

import numpy as np

from repro.emulators.mos6502.ir import (
    Int,
    Value,
    Variable,
    call_external,
    count_trailing_zeros,
    for_range,
    if_,
    select,
    splat,
    while_,
)
from repro.emulators.mos6502.memory import Array, Record, subroutine
from repro.emulators.nes.palette import COLORS
from repro.emulators.nes.state import COLUMNS, OVERSCAN, PREFETCH_TILES, WIDTH

SHOW_BACKGROUND, SHOW_SPRITES = 0x08, 0x10
SPRITE_ZERO_HIT = 0x40
HORIZONTAL_BITS = 0x41F
"""The bits of the PPU address that select the left or right nametable and the tile column."""
_BEHIND_BACKGROUND, _FLIP_X, _FLIP_Y = 0x20, 0x40, 0x80
_SPRITES_PER_LINE = 8
_SPRITE_PALETTES = 0x10
_COVERED = 0x20
"""Marks a pixel that a sprite covers. Even a sprite behind the background hides the later sprites there."""
_LOW_BIT_PER_BYTE = 0x0101010101010101


def _view_as_uint64(pixels: Array, start: Int) -> Array:
    return Array(pixels.offset_by(start).pointer, np.uint64)


def scroll_right(address: Value, tiles: Int) -> Value:
    """Return the PPU `address` moved right by `tiles`, wrapping into the other nametable."""
    column = (address >> 5 & 32 | address & 31) + tiles
    return address & ~HORIZONTAL_BITS | (column & 32) << 5 | column & 31


@subroutine
def render_background(nes: Record, ppu: Record, stop_tile: Value) -> None:
    """Render the background from the beam's current tile up to `stop_tile`, exclusive."""
    beam, address, fine_x = nes.beam, ppu.address, ppu.fine_x & 7
    first_tile, patterns = beam.tile, nes.tile_rows.offset_by((ppu.control & 0x10) << 4)
    for tile in for_range(first_tile, stop_tile):
        tile_address = scroll_right(address, tile - first_tile)
        attributes = ppu.nametables[tile_address & 0x400 | 0x3C0 | tile_address >> 4 & 0x38 | tile_address >> 2 & 7]
        palette = attributes >> (tile_address >> 4 & 4 | tile_address & 2) & 3
        row = patterns[ppu.nametables[tile_address & 0x7FF]][tile_address >> 12 & 7]
        _view_as_uint64(beam.fetched_pixels, 8 * tile)[0] = row | ((row | row >> 1) & _LOW_BIT_PER_BYTE) * (
            4 * palette
        ).to("i64")
    enabled = ppu.mask & SHOW_BACKGROUND
    for tile in for_range(
        select(first_tile > PREFETCH_TILES, first_tile - PREFETCH_TILES, 0), stop_tile - PREFETCH_TILES
    ):
        _view_as_uint64(beam.pixels, 8 * tile)[0] = select(
            enabled, _view_as_uint64(beam.fetched_pixels, 8 * tile + fine_x)[0], 0
        )


def _get_sprite_row(nes: Record, ppu: Record, sprite: Array) -> Value:
    """Return the eight pixels of `sprite` on the beam's line, one byte each, or 0 if it is not on that line."""
    y, attributes = nes.beam.line - 1 - sprite[0], sprite[2]
    row = nes.tile_rows[(ppu.control & 8) << 5 | sprite[1]][select(attributes & _FLIP_Y, 7 - y, y) & 7]
    return select(y & ~7, 0, select(attributes & _FLIP_X, call_external("llvm.bswap.i64", "i64", row), row))


def can_sprite_zero_hit(nes: Record, ppu: Record) -> Value:
    """Return whether sprite 0 has opaque pixels on the beam's line and the hit flag is still clear."""
    return (_get_sprite_row(nes, ppu, ppu.sprites[0]) != 0) & (ppu.status & SPRITE_ZERO_HIT == 0)


def detect_sprite_zero_hit(nes: Record, ppu: Record, stop_column: Value) -> None:
    """Set the hit flag if sprite 0 overlaps an opaque background pixel left of `stop_column`."""
    sprite, beam = ppu.sprites[0], nes.beam
    row = _get_sprite_row(nes, ppu, sprite)
    for x in for_range(0, 8):
        column = sprite[3] + x
        opaque = ((row >> (8 * x).to("i64")) & 3 != 0) & (beam.pixels[column] != 0)
        with if_(opaque & (column < stop_column) & (column < COLUMNS - 1) & (beam.sprites_fetched != 0)):
            ppu.status |= SPRITE_ZERO_HIT


def render_sprites(nes: Record, ppu: Record) -> None:
    """Composite the first eight sprites on the beam's line with its background."""
    pixels = nes.beam.pixels
    sprite_ys = Array(ppu.sprites.pointer, np.uint32).load_vector(64) & 0xFF
    pending_sprites = Variable(((splat(nes.beam.line - 1, 64) - sprite_ys) & ~7 == 0).view("i64"))
    rendered_count = Variable(0)
    with while_(lambda: (pending_sprites.get() != 0) & (rendered_count.get() < _SPRITES_PER_LINE)):
        sprite = ppu.sprites[count_trailing_zeros(pending_sprites.get())]
        row = _get_sprite_row(nes, ppu, sprite).view("<8 x i8>")
        attributes, target = sprite[2], pixels.offset_by(sprite[3])
        background = target.load_vector(8)
        hidden = background & splat(select(attributes & _BEHIND_BACKGROUND, _COVERED | 3, _COVERED).to("i8"), 8)
        colored = row | splat((_SPRITE_PALETTES | (attributes & 3) << 2).to("i8"), 8)
        target.store_vector(select(row, select(hidden, background, colored) | _COVERED, background))
        pending_sprites.set(pending_sprites.get() & pending_sprites.get() - 1)
        rendered_count.set(rendered_count.get() + 1)


def write_rgb(nes: Record, ppu: Record) -> None:
    """Write the beam's line to the RGB screen.

    Each pixel is a four-byte store, so the screen needs one byte of padding.
    """
    colors = Array.allocate(2 * _COVERED, np.uint32)
    for entry in range(_COVERED):
        colors[entry] = colors[entry | _COVERED] = Array.from_constant(COLORS)[ppu.palette[entry] & 0x3F]
    line = Array.from_address(nes.screen_address, (np.uint8, (WIDTH // 8, 8, 3)))[nes.beam.line - OVERSCAN]
    for tile in for_range(0, WIDTH // 8):
        pixels = nes.beam.pixels.offset_by(OVERSCAN + 8 * tile)
        for x in range(8):
            line[tile][x].store_vector(colors[pixels[x]].view("<4 x i8>"))
