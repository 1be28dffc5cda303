"""Player positions and predicates decoded from RAM."""

import numpy as np
import pytest

from repro.emulators.backends import make_emulator
from repro.envs.ram_maps import RAM_MAPS


def make_ram(values_by_address):
    ram = np.zeros(128, np.uint8)
    ram[list(values_by_address)] = list(values_by_address.values())
    return ram


@pytest.mark.parametrize(("game", "expected"), [("montezuma", (0, 1, 77, 20)), ("pitfall", (0, 0, 16, 32))])
def test_initial_position(game, expected):
    with make_emulator(game, 1, None, threads=1) as emulator:
        position = RAM_MAPS[game].locate_player(emulator.buffers.ram.numpy())
    assert (position.level, position.room, position.x, position.y) == expected


def test_room_id_includes_the_level():
    assert RAM_MAPS["montezuma"].locate_player(make_ram({57: 2, 3: 23})).room_id == 535


def test_pitfall_rooms_are_indexed_rightward_and_wrap_around():
    screen_codes = [0xC4, 0x89, 0x12, 0x25, 0x4B, 0xE2]
    assert [RAM_MAPS["pitfall"].locate_player(make_ram({1: code})).room for code in screen_codes] == [
        0,
        1,
        2,
        3,
        4,
        254,
    ]


def test_pitfall_clock_expires_only_at_zero():
    clocks = [(0x20, 0), (0, 0x01), (0x01, 0), (0, 0)]
    ram = np.array([make_ram({88: minutes, 89: seconds}) for minutes, seconds in clocks])
    assert RAM_MAPS["pitfall"].is_clock_expired(ram).tolist() == [False, False, False, True]
