"""The NES's screen geometry, frame timing and state layout.

Time is measured in PPU dots from the start of the frame, which is the line after the last visible line. The timing is
FCEUmm's, including where real hardware differs.
"""

import numpy as np

from repro.emulators.mos6502.cpu import REGISTERS

DOTS_PER_CYCLE = 3
DOTS_PER_LINE = 341
COLUMNS, LINES = 256, 240
OVERSCAN = 8
WIDTH, HEIGHT = COLUMNS - 2 * OVERSCAN, LINES - 2 * OVERSCAN
PREFETCH_TILES = 2
"""The number of tiles that the PPU fetches ahead of the visible one."""
TILES_PER_LINE = COLUMNS // 8 + PREFETCH_TILES

VBLANK_START = DOTS_PER_LINE
NMI_DOT = VBLANK_START + 12
VBLANK_END = 21 * DOTS_PER_LINE
FRAME_DOTS = 262 * DOTS_PER_LINE
VISIBLE_START = FRAME_DOTS - LINES * DOTS_PER_LINE - 8 * PREFETCH_TILES

RAM_SIZE = 0x800
PROGRAM_START = 0x8000
GRAPHICS_SIZE = 0x2000

SNAPSHOT_VERSION = 1
"""Increment this with any change to the layout or the meaning of `NES` up to the end of RAM."""
TAG_SIZE = 8

PPU = np.dtype(
    [
        ("nametables", "u1", (0x800,)),
        ("sprites", "u1", (64, 4)),  # y, tile, attributes, x
        ("palette", "u1", (32,)),
        ("address", "<u2"),  # while rendering, the scroll position: fine y, nametable, coarse y, coarse x
        ("next_address", "<u2"),
        ("fine_x", "u1"),
        ("second_write", "u1"),
        ("control", "u1"),
        ("mask", "u1"),
        ("status", "u1"),
        ("read_buffer", "u1"),
    ]
)

_BEAM = np.dtype(
    [
        ("line", "<i4"),  # equals LINES outside the visible lines
        ("tile", "<i4"),  # the number of tiles fetched on this line
        ("line_ended", "<i4"),
        ("sprites_fetched", "<i4"),
        ("fetched_pixels", "u1", (8 * TILES_PER_LINE,)),  # palette entries, 0 where transparent
        ("pixels", "u1", (COLUMNS + 8,)),  # `fetched_pixels` after fine scrolling, padded for sprites at the edge
    ]
)

_ACCESS = np.dtype([("start_dot", "<i4"), ("end_dot", "<i4"), ("port", "u1"), ("value", "u1")], align=True)
_MAX_ACCESSES = FRAME_DOTS // (3 * DOTS_PER_CYCLE)

CPU_REGISTERS = (*(name for name in REGISTERS if name != "instruction_count"), "pc")

NES = np.dtype(
    [
        ("tag", "u1", (TAG_SIZE,)),  # SNAPSHOT_VERSION, then a prefix of the ROM's hash
        *((name, "<u2" if name in ("cycle", "pc") else "u1") for name in CPU_REGISTERS),
        ("phase", "u1"),  # the dot on which cycle 0 begins
        ("nmi_countdown", "u1"),  # 0: no NMI pending; 1: before the next instruction; 2: after it
        ("short_frame", "u1"),
        ("warm_up_frames", "u1"),
        ("buttons", "u1"),
        ("unread_buttons", "u1", (2,)),
        ("ppu", PPU),
        ("memory", "u1", (0x10000,)),  # the CPU's address space. A snapshot ends with its RAM.
        ("deadline_cycle", "<i4"),  # no instruction starts at or after this cycle
        ("beam", _BEAM),
        ("graphics", "u1", (GRAPHICS_SIZE,)),
        ("tile_rows", "<u8", (GRAPHICS_SIZE // 16, 8)),  # `graphics`, decoded to one byte per pixel
        # Inputs of deferred rendering: the PPU at VISIBLE_START, and the CPU's register accesses since then.
        ("replayed_ppu", PPU),
        ("recorded_ppu", PPU),
        ("access_count", "<i4"),
        ("accesses", _ACCESS, (_MAX_ACCESSES,)),
        ("screen_address", "<u8"),  # the address of the RGB output buffer
    ],
    align=True,
)
SNAPSHOT_SIZE = NES.fields["memory"][1] + RAM_SIZE  # type: ignore[index]
