"""The reference Atari emulator."""

import numpy as np
import pytest

from repro.emulators.ale import AleEmulator
from repro.emulators.base import undo_score_rollover
from repro.emulators.games import get_rom_id, is_atari, list_game_names

SAMPLED_GAMES = list(filter(is_atari, list_game_names()))[::8]


@pytest.mark.parametrize(
    "game", [*SAMPLED_GAMES[:2], *(pytest.param(game, marks=pytest.mark.slow) for game in SAMPLED_GAMES[2:])]
)
def test_restored_snapshot_reproduces_rewards_and_ram(game):
    emulator = AleEmulator(get_rom_id(game))
    actions = np.random.default_rng(3).integers(emulator.num_actions, size=12).repeat(5)

    def run_actions():
        return [(emulator.act(action), emulator.get_status()[0].tobytes()) for action in actions]

    run_actions()
    snapshot, expected = emulator.snapshot(), run_actions()
    emulator.restore(snapshot)
    assert run_actions() == expected


def test_score_rollover_is_a_positive_reward():
    assert undo_score_rollover(np.array([-999_900, -100, 0, 3000])).tolist() == [100, -100, 0, 3000]
