"""The privileged RAM features of each game with which `recipe=fast` trains. The final policy sees none of it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from repro.arrays import Uint8Array
from repro.emulators import mario, maze
from repro.envs.ram_maps import TREASURE_ROOM


@dataclass(frozen=True)
class PrivilegedFeatureSpec:
    """How to read one game's RAM [N, bytes] for the waypoint graph and the teacher."""

    achievement_addresses: tuple[int, ...]
    """The bytes that record which items are collected and which doors are open."""
    observed_addresses: tuple[int, ...]
    """The teacher's inputs: the state of the player and of moving objects. Timers are excluded, because a teacher that
    can predict a hazard learns timings that the student cannot see on the screen."""
    room_type_address: int
    """A byte that is equal in rooms with the same layout, whose embeddings in the teacher start equal."""
    derive_features: Callable[[Uint8Array], list[NDArray]] = lambda ram: []
    """Returns further input bytes."""
    get_hazard_phase: Callable[[Uint8Array], NDArray] = lambda ram: np.zeros(len(ram), np.int64)
    """Returns the visible phase, 0 to 3, of the room's periodic hazards."""
    cell_size: int = 8
    """The side length of a waypoint."""
    has_stale_entry_position: bool = False
    """Whether the first frame in a room still has the position in the previous room, which is at its opposite edge."""
    has_removable_objects: bool = False
    """Whether the achievement bytes are a level, then one bit per object that is cleared when the object is gone."""
    timed_room: int | None = None
    """A room without hazards that the player leaves when a timer expires."""
    locate_item: Callable[[Uint8Array], NDArray] = lambda ram: np.zeros((len(ram), 2), np.int64)
    """Returns the x and y [N, 2] of the item in `timed_room`, which moves whenever it is collected."""


def _get_mario_enemies(ram: Uint8Array) -> list[NDArray]:
    """Return each enemy's type, speed (a firebar's angle) and offset from Mario, or zeros where a slot is empty."""
    addresses = (mario.ENEMY_PRESENT, mario.ENEMY_TYPE, mario.ENEMY_X_SPEED, mario.ENEMY_X, mario.ENEMY_Y)
    present, enemy_type, speed, x, y = (ram[:, address : address + mario.ENEMY_SLOT_COUNT] for address in addresses)
    angle = ram[:, mario.FIREBAR_ANGLE : mario.FIREBAR_ANGLE + mario.ENEMY_SLOT_COUNT]
    speed = np.where(np.isin(enemy_type, mario.FIREBAR_TYPES), angle << 3, speed)
    return [
        column * (present != 0) for column in (enemy_type << 2, speed, x - ram[:, [mario.X]], y - ram[:, [mario.Y]])
    ]


FEATURE_SPECS = {
    "montezuma": PrivilegedFeatureSpec(
        achievement_addresses=(57, *range(67, 79)),
        observed_addresses=(2, 30, 42, 43, 44, 45, 47, 49, 52, 53, 55, 56, 84, 86, 88, 90),
        room_type_address=3,
        derive_features=lambda ram: [ram[:, 44] - ram[:, 42], ram[:, 47] - ram[:, 42], ram[:, 45] - ram[:, 43]],
        get_hazard_phase=lambda ram: (ram[:, 27] == 209) + 2 * (ram[:, 34] == 214),  # laser gates, vanishing floors
        has_stale_entry_position=True,
        has_removable_objects=True,
        timed_room=TREASURE_ROOM,
        locate_item=lambda ram: np.stack([ram[:, 44], 255 - ram[:, 45]], 1),
    ),
    "pitfall": PrivilegedFeatureSpec(
        achievement_addresses=(109, 110, 111, 112),
        observed_addresses=(18, 30, 92, 93, 97, 98, 99, 100, 101, 102, 103, 104, 105, 106, 107, 108, 116, 117),
        room_type_address=20,
        # The obstacle and ground types, and the offsets of the logs and the scorpion from the player.
        derive_features=lambda ram: [
            ram[:, 19] << 5,
            ram[:, 20] << 5,
            ram[:, 98] - ram[:, 97],
            ram[:, 99] - ram[:, 97],
        ],
        # Crocodiles' mouths, and pits that are fully open or shut.
        get_hazard_phase=lambda ram: np.where(
            ram[:, 20] == 4, ram[:, 83] >> 7, (ram[:, 116] == 0) + 2 * (ram[:, 116] == 210)
        ),
    ),
    "mario": PrivilegedFeatureSpec(
        # Each 256-pixel page is a stage, so that a demonstration that ends within a level has a goal.
        achievement_addresses=(mario.WORLD, mario.STAGE, mario.AREA_TYPE, mario.X_PAGE),
        observed_addresses=(mario.X, mario.Y, mario.X_SPEED, mario.Y_SPEED, mario.PLAYER_STATE, mario.SIZE),
        room_type_address=mario.AREA_TYPE,
        derive_features=_get_mario_enemies,
        cell_size=32,
    ),
    "maze": PrivilegedFeatureSpec(
        achievement_addresses=(maze.HAS_KEY, maze.WON),
        observed_addresses=(maze.X, maze.Y),
        room_type_address=maze.ROOM,
        cell_size=1,
    ),
}
