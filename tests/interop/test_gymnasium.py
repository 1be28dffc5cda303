"""The Gymnasium adapters, checked against Gymnasium's wrappers and reference implementations."""

import copy
from contextlib import closing
from itertools import cycle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.wrappers.vector import NormalizeObservation, RecordEpisodeStatistics
from support import DOWN, LEFT, MAZE_SOLUTION, RIGHT

from repro import make_env
from repro.emulators.games import list_game_names
from repro.errors import SettingError


def test_every_game_is_registered():
    names = {spec.name for spec in gymnasium.registry.values() if (spec.namespace, spec.version) == ("repro", 0)}
    assert names == set(list_game_names())


def test_make_env_returns_a_vector_env_with_same_step_autoreset():
    with closing(make_env("maze", 3, max_frames=8)) as env:
        assert isinstance(env, VectorEnv)
        assert env.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP
        assert env.reset(seed=0)[0] in env.observation_space
        assert not env.step([0, 1, 2])[3].any()
        *_, truncated, info = env.step([0, 1, 2])
        assert truncated.all()
        assert info["final_obs"][0] in env.single_observation_space


def test_invalid_actions_raise_and_leave_the_env_usable():
    with closing(make_env("montezuma", 2, "ale", threads=1)) as env:
        for actions, message in [
            ([0, 18], "Action 18 .environment 1. is out of range"),
            ([-1, 0], "out of range"),
            ([0], "2 integers"),
            ([0.5, 1], "2 integers"),
        ]:
            with pytest.raises(SettingError, match=message):
                env.step(actions)
            assert env.step([0, 17])[0].shape == (2, 4, 84, 84)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("game", ["maze", "montezuma"])
def test_single_env_passes_check_env(game):
    with gymnasium.make(f"repro:repro/{game}-v0", render_mode="rgb_array", threads=1) as env:
        check_env(env.unwrapped)


def test_single_env_terminal_observation_matches_the_vector_final_obs():
    vector_env = RecordEpisodeStatistics(gymnasium.make_vec("repro:repro/maze-v0", 3, protocol="deterministic"))
    single_env = gymnasium.make("repro:repro/maze-v0", protocol="deterministic")
    assert vector_env.metadata["autoreset_mode"] == AutoresetMode.SAME_STEP
    initial_observations, _ = vector_env.reset(seed=0)
    single_env.reset(seed=0)
    for action in MAZE_SOLUTION:
        observations, rewards, terminations, _, infos = vector_env.step(np.array([0, action, 0]))
        observation, reward, terminated, _, info = single_env.step(action)
        assert observations in vector_env.observation_space
        assert (reward, terminated) == (rewards[1], terminations[1])
    assert terminated
    assert infos["_episode"].tolist() == [False, True, False]
    assert infos["episode"]["r"][1] == info["score"] == 1
    np.testing.assert_array_equal(observation, infos["final_obs"][1])
    np.testing.assert_array_equal(single_env.reset()[0], initial_observations[1])


@pytest.mark.parametrize("backend", ["vcs", pytest.param("ale", marks=pytest.mark.slow)])
def test_terminal_step_reports_the_lives_of_the_ended_episode(backend):
    with gymnasium.make("repro/breakout-v0", backend=backend, threads=1) as env:
        assert env.reset(seed=0)[1]["lives"] == 5
        while not (result := env.step(1))[2]:
            assert result[4]["lives"] > 0
    assert (result[4]["lives"], result[4]["life_lost"]) == (0, True)


@pytest.mark.parametrize("autoreset_mode", AutoresetMode)
def test_autoreset_mode_matches_sync_vector_env(autoreset_mode):
    settings = {"id": "repro/maze-v0", "num_envs": 3, "protocol": "deterministic", "max_frames": 4 * len(MAZE_SOLUTION)}
    actual_env = gymnasium.make_vec(autoreset_mode=autoreset_mode, **settings)
    expected_env = gymnasium.make_vec(
        vectorization_mode="sync", vector_kwargs={"autoreset_mode": autoreset_mode}, **settings
    )
    assert actual_env.metadata["autoreset_mode"] == autoreset_mode
    np.testing.assert_equal(actual_env.reset(seed=0), expected_env.reset(seed=0))
    trap_actions = [RIGHT] * 3 + [DOWN] * 2 + [LEFT] * 3 + [DOWN]
    for actions in zip(cycle([0]), MAZE_SOLUTION * 3, cycle(trap_actions)):
        *actual, actual_info = actual_env.step(np.array(actions))
        *expected, expected_info = expected_env.step(np.array(actions))
        np.testing.assert_equal(actual, expected)
        np.testing.assert_equal(actual_info["lives"], expected_info["lives"])
        assert actual_info.keys() >= expected_info.keys()
        ended = actual[2] | actual[3]
        if ended.any() and autoreset_mode is AutoresetMode.SAME_STEP:
            for key, values in expected_info["final_info"].items():
                np.testing.assert_equal(actual_info["final_info"][key][ended], values[ended])
        if ended.any():
            actual_env = copy.deepcopy(actual_env)
        if ended.any() and autoreset_mode is AutoresetMode.DISABLED:
            with pytest.raises(SettingError, match="autoreset is disabled"):
                actual_env.step(np.array(actions))
            np.testing.assert_equal(
                *(env.reset(options={"reset_mask": ended})[0] for env in (actual_env, expected_env))
            )


def test_observation_wrappers_accept_next_step_autoreset():
    env = NormalizeObservation(gymnasium.make_vec("repro/maze-v0", 2, autoreset_mode=AutoresetMode.NEXT_STEP))
    env.reset(seed=0)
    assert env.step(np.zeros(2, int))[0].dtype == np.float32


def test_recorded_episode_lengths_count_every_step():
    env = RecordEpisodeStatistics(gymnasium.make_vec("repro/maze-v0", 1, max_frames=40))
    env.reset(seed=0)
    infos = [env.step([0])[4] for _ in range(30)]
    assert [info["episode"]["l"][0] for info in infos if "episode" in info] == [10, 10, 10]


def test_reset_reopens_a_closed_env():
    with gymnasium.make("repro/montezuma-v0", backend="ale", threads=1) as env:
        env.reset(seed=0)
        expected = env.step(3)
        env.close()
        with pytest.raises(SettingError, match="has been closed"):
            env.step(3)
        env.reset(seed=0)
        np.testing.assert_equal(env.step(3), expected)


def test_oversized_env_is_rejected_before_it_is_allocated():
    with pytest.raises(SettingError, match="num_envs=1000000000 observations"):
        gymnasium.make_vec("repro/maze-v0", 10**9)
