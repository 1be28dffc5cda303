"""The ViZDoom tasks."""

import os
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support import read_summary
from vizdoom import GameVariable

from repro import make_env
from repro.emulators.doom import DoomEmulator
from repro.errors import SettingError


def get_pose(emulator):
    variables = (GameVariable.POSITION_X, GameVariable.POSITION_Y, GameVariable.ANGLE)
    return tuple(map(emulator._vizdoom.get_game_variable, variables))


@pytest.mark.parametrize(("start", "expected"), [("sparse", (240, -176, 0)), ("very_sparse", (544, -672, 180))])
def test_sparse_start_matches_the_paper(start, expected):
    with closing(DoomEmulator(start, noisy=False)) as emulator:
        for seed in range(4):
            emulator.reset(seed)
            assert get_pose(emulator) == pytest.approx(expected, abs=0.01)


def test_dense_task_has_17_starts_and_the_vest_gives_reward_1():
    with closing(DoomEmulator(None, noisy=False)) as emulator:
        start_positions = set()
        for seed in range(80):
            emulator.reset(seed)
            start_positions.add(get_pose(emulator)[:2])
        assert len(start_positions) == 17
        emulator._start = (1040, -300, 270)
        emulator.reset(0)
        assert emulator.step([0] * 4, 1)[0] == 0
        reward, screens = emulator.step([1] * 40, 2)
        assert (reward, len(screens), emulator.get_status()[2]) == (1, 2, True)


def test_noise_covers_43_percent_of_the_screen_and_changes_every_tic():
    with closing(DoomEmulator("sparse", noisy=True)) as emulator:
        emulator.reset(0)
        emulator.step([0] * 20, 0)
        first_screen, second_screen = emulator.step([0] * 4, 2)[1]
    changed_mask = (first_screen != second_screen).any(-1)
    assert changed_mask.mean() == pytest.approx(1 - 100 * 160 / 168**2, abs=0.001)
    assert not changed_mask[:100, :160].any()


def test_episode_is_seeded_and_truncated_at_525_steps_and_close_stops_all_processes():
    actions = np.random.default_rng(0).integers(4, size=(10, 1))
    with closing(make_env("doom_noisy", protocol="icm_doom", threads=1)) as env:
        first, other_seed, repeated = (
            [env.reset(seed=seed)[0], *(env.step(action)[0] for action in actions)] for seed in (0, 1, 0)
        )
        assert np.array_equal(first, repeated)
        assert not np.array_equal(first, other_seed)
        assert [env.step([0])[3][0] for _ in range(515)] == [False] * 514 + [True]
        with pytest.raises(SettingError, match="requires snapshots"):
            env.snapshot()
        worker_pid = env.emulator.workers[0].process.pid
        children_files = Path(f"/proc/{worker_pid}/task").glob("*/children")
        (doom_pid,) = {int(pid) for file in children_files for pid in file.read_text().split()}
    for pid in (worker_pid, doom_pid):
        with pytest.raises(ProcessLookupError):
            os.getpgid(pid)
    assert not list(Path().iterdir())


def test_resumed_run_restarts_its_episodes(run_cli):
    args = "train paper=icm bonus=none env=doom budget=smoke num_envs=2 learner.rollout_steps=4 threads=1 out=run"
    run_cli(args, "learner=a2c frames=32")
    assert "every episode restarts" in run_cli(args, "learner=a2c frames=64")
    assert read_summary("run")["frames"] == 64
