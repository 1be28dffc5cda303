"""The Atari 2600's screen geometry, frame timing and state layout."""

from enum import IntFlag

import numpy as np

CYCLES_PER_LINE = 76
CLOCKS_PER_CYCLE = 3
CLOCKS_PER_LINE = CYCLES_PER_LINE * CLOCKS_PER_CYCLE
BLANK_CLOCKS = 68
WIDTH, HEIGHT = 160, 210

# ALE aborts a frame without VSYNC at the first TIA write from OVERRUN_CYCLE on, or after MAX_INSTRUCTIONS.
OVERRUN_CYCLE = 291 * CYCLES_PER_LINE
MAX_INSTRUCTIONS = 25_000

UNREACHABLE_CYCLE = 1 << 29
"""A sentinel: no frame reaches this cycle, and an event at its negative is too old to have any effect."""


class Control(IntFlag):
    """The controller and console switches held during one frame. The direction bits match the joystick port."""

    NOOP = 0
    FIRE = 1
    RESET = 2
    SELECT = 4
    UP = 16
    DOWN = 32
    LEFT = 64
    RIGHT = 128


SNAPSHOT_VERSION = 1
"""Increment this with any change to the layout or the meaning of `SNAPSHOT`."""

_CONSOLE_FIELDS: list[tuple] = [
    ("tag", "<u4"),  # SNAPSHOT_VERSION in the low byte, then three bytes of the ROM's hash
    ("ram", "u1", (128,)),
    # Times are CPU cycles from the start of the line on which the frame began.
    ("cycle", "<i4"),
    ("timer_set_cycle", "<i4"),
    ("timer_acknowledge_delay", "<i4"),  # cycles from the timer's expiry to the first read after it; 0 until then
    ("vsync_complete_cycle", "<i4"),
    ("hmove_cycle", "<i4"),
    ("paddle_release_cycle", "<i4"),
    ("paddle_resistance", "<i4"),  # 0 with a joystick
    ("score", "<i4"),
    ("lives", "<i4"),
    ("pc", "<u2"),
    ("collisions", "<u2"),  # two bits for each of the TIA's eight collision registers
    ("blanked_line", "<u2"),  # the line whose first eight pixels the latest HMOVE hides; 0 for none
    *[(register, "u1") for register in "axys"],
    # N is bit 7 of `n`, and Z is set when `z` is 0. The other flags are 0 or 1.
    *[(flag, "u1") for flag in "nzcvdi"],
    ("banks", "u1", (4,)),
    ("timer_start", "u1"),
    ("timer_shift", "u1"),
    ("registers", "u1", (42,)),  # TIA registers by address; unused bits are 0
    ("delayed_graphics", "u1", (2,)),
    ("delayed_ball", "u1"),
    ("positions", "u1", (5,)),
    ("first_copy_hidden", "u1", (2,)),
    ("playfield_mirrored", "u1"),
    ("paddle_port", "u1"),
    ("controls", "u1"),
    ("buffer_index", "u1"),  # which of ALE's two screen buffers the frame is rendered to
    ("mid_frame", "u1"),  # the last frame reached MAX_INSTRUCTIONS, and the next one continues it
    ("halted", "u1"),  # the CPU executed an opcode that halts it permanently
    ("game_over", "u1"),
    ("rule_state", "u1"),  # one byte of state for `Game.rules`
    ("padding", "u1", (6,)),  # zeros, up to 256 bytes
]
CONSOLE = np.dtype(_CONSOLE_FIELDS, align=True)
"""The complete state of one console between two frames."""

SNAPSHOT = np.dtype([("current", CONSOLE), ("buffers", CONSOLE, (2,))])
"""The current state, and the states from which ALE's two screen buffers can be reconstructed.

ALE alternates between two buffers and never clears them, so a frame that ends early shows the rest of an older one.
Instead of each buffer's pixels, a snapshot holds the state at the start of the last frame that filled that buffer.
"""

MASK_LANES = 8
MASK = np.dtype(("<u4", (MASK_LANES,)))
"""One bit for each pixel of a line, padded to 256 bits."""

WORKSPACE = np.dtype(
    [
        *_CONSOLE_FIELDS,
        ("masks", MASK, (6,)),  # the pixels that each object covers on a line, given the current registers
        ("screen_address", "<u8"),  # the screen that is being rendered
        ("jump_targets", "<u8"),  # address of the table in which the interpreter records computed jump targets, or 0
        ("beam_clock", "<i4"),  # the colour clock up to which pixels and collisions are computed
        ("instruction_count", "<i4"),
        ("interpreted_count", "<i4"),
        ("first_line", "u1"),  # the line at the top of the screen
        ("rendering", "u1"),
        ("line_end_pending", "u1"),
        ("frame_done", "u1"),
        ("after_computed_jump", "u1"),  # the last instruction's target cannot be found by static analysis
    ],
    align=True,
)
"""A running console: its state, followed by derived values and per-frame values."""
