"""Super Mario Bros. constants: the action set, RAM addresses and the meaning of their values."""

from repro.arrays import BoolArray, Uint8Array

A, B, START, UP, DOWN, LEFT, RIGHT = 1, 2, 8, 16, 32, 64, 128
"""Bits of the controller byte."""
ACTIONS = (0, UP, DOWN, *(arrow | buttons for arrow in (LEFT, RIGHT) for buttons in (0, A, B, A | B)), A, B, A | B)
"""The controller byte of each action, in the order of Pathak et al. 2017."""

X_PAGE, X, Y_PAGE, Y, SCROLL_PAGE, SCROLL = 0x6D, 0x86, 0xB5, 0xCE, 0x71A, 0x71C
X_SPEED, Y_SPEED = 0x57, 0x9F
ENEMY_SLOT_COUNT, ENEMY_PRESENT, ENEMY_TYPE, ENEMY_X_SPEED, ENEMY_X, ENEMY_Y = 5, 0x0F, 0x16, 0x58, 0x87, 0xCF
"""The number of enemy slots, then the base address of each per-slot array."""
FIREBAR_ANGLE, FIREBAR_TYPES = 0xA0, range(0x1B, 0x23)
"""The per-slot array of a firebar's angle, in 32nds of a turn, and the values of ENEMY_TYPE that are firebars."""
WORLD, STAGE, AREA, IN_CLOUDS, WARP_ZONE = 0x75F, 0x75C, 0x760, 0x743, 0x6D6
AREA_TYPE, AREA_MAP = 0x74E, 0x74F
"""The area's type (water, ground, underground or castle), and the index of the loaded map among that type's 32."""
MODE, TASK, PLAYER_STATE, SPARE_LIVES, SIZE = 0x770, 0x772, 0x0E, 0x75A, 0x756
TITLE, PLAYING, CASTLE_WON = range(3)
"""Values of MODE."""
RUNNING = 3
"""The value of TASK after an area has been rendered."""
ENTERING_PIPE, LEVEL_WON, DEAD, IN_CONTROL, DYING = 3, 5, 6, 8, 11
"""Values of PLAYER_STATE."""

LEVEL_COUNT = 32
_WORLDS_WITH_ENTRANCE_AREA = (0, 1, 3, 6)
"""In these worlds, the second stage opens with a walk into a pipe, which has a separate area index."""


def is_in_control(ram: Uint8Array) -> BoolArray:
    """Return whether the player accepts input, for `ram` [..., bytes].

    It is False in a pipe, on a flagpole, during a death and between levels.
    """
    return (ram[..., MODE] == PLAYING) & (ram[..., TASK] == RUNNING) & (ram[..., PLAYER_STATE] == IN_CONTROL)


def get_level_ram_patches(level: int) -> dict[int, int]:
    """Return the RAM values, by address, that select the zero-based `level` when written on the title screen."""
    world, stage = divmod(level, 4)
    return {WORLD: world, STAGE: stage, AREA: stage + (stage > 0 and world in _WORLDS_WITH_ENTRANCE_AREA)}
