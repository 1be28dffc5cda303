"""The TIA's registers, and the mask of pixels that each of its six objects covers on a line."""

from enum import IntEnum
from functools import cache

import numpy as np
from numpy.typing import NDArray

from repro.emulators.mos6502.ir import Value, rotate_left, select, splat
from repro.emulators.mos6502.memory import Array, Record
from repro.emulators.vcs.state import MASK_LANES, WIDTH

PLAYER_0, PLAYER_1, MISSILE_0, MISSILE_1, BALL, PLAYFIELD = OBJECTS = range(6)


class Register(IntEnum):
    """The TIA's write addresses. Per-object registers are consecutive, in the order of `OBJECTS`."""

    VSYNC, VBLANK, WSYNC, RSYNC, NUSIZ0, NUSIZ1, COLUP0, COLUP1 = range(0x00, 0x08)
    COLUPF, COLUBK, CTRLPF, REFP0, REFP1, PF0, PF1, PF2 = range(0x08, 0x10)
    RESP0, RESP1, RESM0, RESM1, RESBL = range(0x10, 0x15)
    GRP0, GRP1, ENAM0, ENAM1, ENABL = range(0x1B, 0x20)
    HMP0, HMP1, HMM0, HMM1, HMBL, VDELP0, VDELP1, VDELBL = range(0x20, 0x28)
    RESMP0, RESMP1, HMOVE, HMCLR, CXCLR = range(0x28, 0x2D)


# Indexed by the low three bits of NUSIZ: the offset of each copy, and the width in pixels of each bit of a player.
COPY_OFFSETS = ((0,), (0, 16), (0, 32), (0, 16, 32), (0, 64), (0,), (0, 32, 64), (0,))
PLAYER_SCALES = (1, 1, 1, 1, 1, 2, 1, 4)
_PIXELS = np.arange(WIDTH)


def pack_masks(pixels: NDArray[np.bool_]) -> NDArray[np.uint32]:
    """Pack `pixels` [..., at most 256] into bit masks [..., MASK_LANES]."""
    padded = np.zeros((*pixels.shape[:-1], 32 * MASK_LANES), bool)
    padded[..., : pixels.shape[-1]] = pixels
    return np.packbits(padded, axis=-1, bitorder="little").view(np.uint32)


def _build_windows(offsets: tuple[int, ...], width: int) -> NDArray[np.uint32]:
    """Return, for each object position, the mask of runs of `width` pixels at `offsets` from that position."""
    covered = np.zeros(WIDTH, bool)
    for start in offsets:
        covered[start : start + width] = True
    return pack_masks(covered[(_PIXELS - _PIXELS[:, None]) % WIDTH])


@cache
def _build_player_windows() -> NDArray[np.uint32]:
    """Return masks indexed by [size, first copy hidden, position]. A scaled player starts one pixel late."""
    return np.array(
        [
            [_build_windows(tuple(start + (scale > 1) for start in offsets[hidden:]), 8 * scale) for hidden in (0, 1)]
            for offsets, scale in zip(COPY_OFFSETS, PLAYER_SCALES, strict=True)
        ]
    )


@cache
def _build_player_patterns() -> NDArray[np.uint32]:
    """Return the graphic tiled over 32 pixels, indexed by [size, reflection, graphic]."""
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(bool)
    columns = [(np.arange(32) - (scale > 1)) // scale % 8 for scale in PLAYER_SCALES]
    return np.array([[pack_masks(bits[:, column])[:, 0], pack_masks(bits[:, 7 - column])[:, 0]] for column in columns])


@cache
def _build_missile_windows() -> NDArray[np.uint32]:
    """Return masks indexed by [size, width, position]. The ball uses those of a single missile."""
    return np.array([[_build_windows(offsets, 1 << width) for width in range(4)] for offsets in COPY_OFFSETS])


@cache
def _build_playfield_masks() -> NDArray[np.uint32]:
    """Return masks indexed by [register, mirrored, value]."""
    cells = (
        [(0, bit_index) for bit_index in range(4, 8)]
        + [(1, 7 - bit_index) for bit_index in range(8)]
        + [(2, bit_index) for bit_index in range(8)]
    )
    register_index, bit_index = np.repeat([cells + cells, cells + cells[::-1]], 4, axis=1).transpose(2, 0, 1)[
        :, :, None
    ]
    is_set = np.arange(256)[:, None] >> bit_index & 1 == 1
    return np.array([pack_masks(is_set & (register_index == register)) for register in range(3)])


def load_mask(vcs: Record, object_index: int) -> Value:
    """Return the mask of the object `object_index` as a vector."""
    return vcs.masks[object_index].load_vector(MASK_LANES)


def update_masks(vcs: Record, *object_indices: int) -> None:
    """Recompute the masks of `object_indices` from the registers."""
    for object_index in object_indices:
        if object_index == PLAYFIELD:
            mask = _compute_playfield_mask(vcs)
        else:
            mask = (
                _compute_player_mask(vcs, object_index)
                if object_index <= PLAYER_1
                else _compute_ball_mask(vcs)
                if object_index == BALL
                else _compute_missile_mask(vcs, object_index)
            )
        vcs.masks[object_index].store_vector(mask)


def _compute_player_mask(vcs: Record, player: int) -> Value:
    # Copy offsets and the line width are multiples of the graphic's width. The mask is therefore the graphic, tiled
    # over the whole line, ANDed with the copies' windows.
    registers, position = vcs.registers, vcs.positions[player]
    size = registers[Register.NUSIZ0 + player] & 7
    delayed = registers[Register.VDELP0 + player]
    graphic = select(delayed, vcs.delayed_graphics[player], registers[Register.GRP0 + player])
    pattern = Array.from_constant(_build_player_patterns())[size][registers[Register.REFP0 + player] >> 3 & 1][graphic]
    window = Array.from_constant(_build_player_windows())[size][vcs.first_copy_hidden[player]][position]
    return splat(rotate_left(pattern, position), MASK_LANES) & window.load_vector(MASK_LANES)


def _compute_missile_mask(vcs: Record, missile: int) -> Value:
    registers, player = vcs.registers, missile - MISSILE_0
    size = registers[Register.NUSIZ0 + player]
    window = Array.from_constant(_build_missile_windows())[size & 7][size >> 4 & 3][vcs.positions[missile]]
    enabled = registers[Register.ENAM0 + player] & ~registers[Register.RESMP0 + player]
    return _load_window_if_enabled(enabled, window)


def _compute_ball_mask(vcs: Record) -> Value:
    registers = vcs.registers
    window = Array.from_constant(_build_missile_windows())[0][registers[Register.CTRLPF] >> 4 & 3][vcs.positions[BALL]]
    return _load_window_if_enabled(
        select(registers[Register.VDELBL], vcs.delayed_ball, registers[Register.ENABL]), window
    )


def _load_window_if_enabled(enabled: Value, window: Array) -> Value:
    return splat(0 - (enabled >> 1 & 1), MASK_LANES) & window.load_vector(MASK_LANES)


def _compute_playfield_mask(vcs: Record) -> Value:
    table = Array.from_constant(_build_playfield_masks())
    left, middle, right = (
        table[register_index][vcs.playfield_mirrored][vcs.registers[Register.PF0 + register_index]].load_vector(
            MASK_LANES
        )
        for register_index in range(3)
    )
    return left | middle | right
