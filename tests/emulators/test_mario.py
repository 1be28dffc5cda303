"""Super Mario Bros.: actions, levels, rewards, lives, backends and ROM lookup."""

from contextlib import closing

import numpy as np
import pytest
from envs.mario_route import COIN_ROOM_ACTIONS, FLAGPOLE_ACTIONS, PIPE_ENTRY_ACTIONS

from repro import make_env
from repro.emulators import mario, nes
from repro.emulators.mario import DOWN, LEFT, RIGHT, UP, A, B
from repro.emulators.mario_emulator import MarioEmulator
from repro.emulators.mario_rom import read_mario_rom
from repro.envs.ram_maps import RAM_MAPS
from repro.errors import ReproError

WALK_RIGHT = mario.ACTIONS.index(RIGHT)
WATER, GROUND, UNDERGROUND, CASTLE = range(4)
AREA_TYPES = {0: GROUND, 1: UNDERGROUND, 2: GROUND, 3: CASTLE, 5: WATER, 13: UNDERGROUND, 25: WATER, 31: CASTLE}


def make_mario(level=0):
    return MarioEmulator(nes.Console, read_mario_rom(), level)


def get_position(emulator):
    return RAM_MAPS["mario"].locate_player(emulator.get_status()[0])


def sum_rewards(emulator, actions):
    return emulator.step(np.repeat(actions, 12).tolist(), 0)[0]


def test_action_set_matches_the_icm_paper():
    horizontal_actions = [arrow | buttons for arrow in (LEFT, RIGHT) for buttons in (0, A, B, A | B)]
    assert list(mario.ACTIONS) == [0, UP, DOWN, *horizontal_actions, A, B, A | B]
    assert make_mario().num_actions == 14


def test_episode_can_start_on_every_level():
    emulators = [make_mario(level) for level in range(32)]
    rams, lives, _ = zip(*(emulator.get_status() for emulator in emulators), strict=True)
    assert [int(get_position(emulator).level) for emulator in emulators] == list(range(32))
    assert mario.is_in_control(np.array(rams)).all()
    assert set(lives) == {3}
    assert {level: rams[level][mario.AREA_TYPE] for level in AREA_TYPES} == AREA_TYPES


def test_reward_is_the_increase_in_maximum_scroll_within_a_level():
    emulator = make_mario()
    assert sum_rewards(emulator, PIPE_ENTRY_ACTIONS) == 823
    assert sum_rewards(emulator, COIN_ROOM_ACTIONS) == 2560 - 823
    assert sum_rewards(emulator, FLAGPOLE_ACTIONS + [0] * 105) == 3116 - 2560
    assert (get_position(emulator).level, get_position(emulator).x) == (1, 40)
    assert sum_rewards(emulator, [WALK_RIGHT] * 8) == emulator.get_status()[0][mario.SCROLL] > 0


def test_death_decrements_lives_immediately_and_progress_is_rewarded_once():
    emulator, lives, reward_by_lives = make_mario(), [], {3: 0, 2: 0, 1: 0, 0: 0}
    while not emulator.get_status()[2]:
        lives.append(emulator.get_status()[1])
        reward_by_lives[lives[-1]] += emulator.act(WALK_RIGHT)
        if emulator.get_status()[1] < lives[-1]:
            assert emulator.get_status()[0][mario.PLAYER_STATE] == mario.DYING
    assert (np.diff(lives) <= 0).all()
    assert reward_by_lives == {3: 184, 2: 2, 1: 0, 0: 0}  # the second life hits the Goomba two pixels further right


def test_backends_agree_and_a_snapshot_restores_into_a_new_emulator():
    actions_before, actions_after = np.random.default_rng(0).integers(7, 14, (2, 25, 2))

    def run_actions(env, actions):
        return [(*step[:4], step[4]["ram"]) for step in map(env.step, actions)]

    results = {}
    for backend in ("nes", "retro"):
        settings = {"num_envs": 2, "backend": backend, "threads": 1, "max_frames": 160}
        with closing(make_env("mario_1_2", **settings)) as env:
            results[backend] = [env.reset(seed=0)[0], run_actions(env, actions_before)]
            snapshot = env.snapshot()
            results[backend].append(run_actions(env, actions_after))
        with closing(make_env("mario_1_2", **settings)) as new_env:
            assert new_env.backend == backend
            run_actions(new_env, actions_after[:3])
            new_env.restore(snapshot)
            np.testing.assert_equal(run_actions(new_env, actions_after), results[backend][-1])
    np.testing.assert_equal(results["nes"], results["retro"])


def test_missing_rom_error_names_both_sources(monkeypatch):
    monkeypatch.delenv("MARIO_ROM", raising=False)
    monkeypatch.setattr("repro.emulators.mario_rom.find_spec", lambda name: None)
    with pytest.raises(ReproError, match=r"Set MARIO_ROM .* gym-super-mario-bros"):
        make_env("mario")


def test_invalid_rom_is_rejected(monkeypatch, tmp_path):
    rom, path = read_mario_rom(), tmp_path / "custom.nes"
    monkeypatch.setenv("MARIO_ROM", str(path))
    for content in (None, rom[:-1], b"ZIP" + rom[3:]):
        if content:
            path.write_bytes(content)
        with pytest.raises(ReproError, match=r"custom\.nes is not a Super Mario Bros\. ROM"):
            make_env("mario")
    path.write_bytes(rom)
    assert read_mario_rom() == rom
    with pytest.raises(ReproError, match="did not boot as Super Mario Bros"):
        MarioEmulator(nes.Console, rom[:16] + b"\xea" * (len(rom) - 16), 0)
