"""The mazes."""

from itertools import zip_longest

import numpy as np
import pytest
from support import DOWN, LEFT, MAZE_SOLUTION, RIGHT, TO_THE_DOOR, UP

from repro import make_env
from repro.emulators import maze
from repro.emulators.games import MAZES
from repro.envs.ram_maps import RAM_MAPS

SWITCH_ACTIONS = [RIGHT] * 3 + [DOWN] * 2 + [RIGHT] * 5 + [DOWN] * 3 + [LEFT] * 2 + [DOWN] * 3 + [LEFT] * 2 + [UP] * 3
SWITCH_TO_FIRST_GOAL_ACTIONS = [DOWN] * 3 + [RIGHT] * 2 + [UP] * 3 + [RIGHT] * 2 + [UP] * 5 + [LEFT] * 3


def make_maze(name, num_envs=1, seed=0):
    env = make_env(name, num_envs, protocol="deterministic", height=44, width=44, stack=1)
    env.reset(seed=seed)
    return env


def run_actions(env, actions):
    return [env.step([action] * env.num_envs) for action in actions]


def count_distinct_images(name, actions, initial_actions=()):
    env = make_maze(name)
    run_actions(env, initial_actions)
    return len({step[0].tobytes() for step in run_actions(env, actions)})


def test_goal_gives_one_reward_and_the_door_requires_the_key():
    env = make_maze("maze", 2)
    steps = [env.step(actions) for actions in zip_longest(MAZE_SOLUTION, TO_THE_DOOR, fillvalue=LEFT)]
    assert [step[1][0] for step in steps] == [0] * (len(steps) - 1) + [1]
    assert steps[-1][2].tolist() == [True, False]
    assert RAM_MAPS["maze"].locate_player(steps[-1][4]["ram"]).room[1] == 3


def test_channel_switches_on_every_move_in_maze_noise_and_on_one_action_in_maze_tv():
    assert [count_distinct_images(name, [0] * 6) for name in ("maze", "maze_noise", "maze_tv")] == [1, 6, 1]
    assert count_distinct_images("maze_tv", [maze.SWITCH_CHANNEL] * 6) == 6
    assert [make_maze(name).single_action_space.n for name in MAZES] == [5, 5, 6, 5]


def test_tv_covers_45_percent_of_the_image_in_the_first_room_only():
    images = np.array([step[0] for step in run_actions(make_maze("maze_noise"), [0] * 6)])
    assert (images != images[0]).any(0).mean() == pytest.approx(5 / 11)
    assert count_distinct_images("maze_noise", [0] * 6, initial_actions=MAZE_SOLUTION[:9]) == 1


@pytest.mark.parametrize("name", ["maze_noise", "maze_tv"])
def test_tv_does_not_change_the_solution(name):
    rewards = [step[1][0] for step in run_actions(make_maze(name), MAZE_SOLUTION)]
    assert rewards == [0] * (len(MAZE_SOLUTION) - 1) + [1]


def test_switch_samples_one_of_three_goals_and_only_that_goal_is_rewarded():
    env = make_maze("maze_switch", 24)
    goal_indices = run_actions(env, SWITCH_ACTIONS)[-1][4]["ram"][:, maze.HAS_KEY]
    assert set(goal_indices) == {1, 2, 3}
    scores = sum(step[1] for step in run_actions(env, SWITCH_TO_FIRST_GOAL_ACTIONS))
    assert np.array_equal(scores, goal_indices == 1)
    actions_without_switch = [RIGHT] * 3 + [DOWN] * 2 + [RIGHT] * 5 + [UP] * 2 + [LEFT] * 3
    assert not any(step[1] for step in run_actions(make_maze("maze_switch"), actions_without_switch))


@pytest.mark.parametrize("name", ["maze_noise", "maze_tv"])
def test_channels_are_seeded_and_restored_by_a_snapshot(name):
    def collect_images(env):
        return np.array([step[0] for step in run_actions(env, [env.single_action_space.n - 1] * 4)])

    env, other_env = make_maze(name), make_maze(name, seed=1)
    snapshot = env.snapshot()
    expected = collect_images(env)
    assert np.array_equal(collect_images(make_maze(name)), expected)
    assert not np.array_equal(collect_images(other_env), expected)
    other_env.restore(snapshot)
    assert np.array_equal(collect_images(other_env), expected)
