"""Mario episodes with `one_level=true`."""

from contextlib import closing

import numpy as np
from envs.mario_route import COIN_ROOM_ACTIONS, FLAGPOLE_ACTIONS, PIPE_ENTRY_ACTIONS

from repro import make_env
from repro.emulators import mario


def test_distance_pauses_underground_and_the_episode_ends_at_the_flagpole_or_a_death():
    actions = PIPE_ENTRY_ACTIONS + COIN_ROOM_ACTIONS + FLAGPOLE_ACTIONS + [0] * 5
    walk_right = mario.ACTIONS.index(mario.RIGHT)
    with closing(make_env("mario", 2, protocol="icm_mario", threads=1)) as env:
        env.reset()
        _, rewards, terminated, _, infos = zip(*(env.step([action, walk_right]) for action in actions), strict=True)
    distances, terminated = np.cumsum(rewards, 0), np.array(terminated)
    assert distances[[7, 34, 38, 55, 70], 0].tolist() == [288, 916, 916, 916, 2624]
    assert terminated[:, 0].nonzero()[0].tolist() == [len(actions) - 1]
    assert infos[-1]["final_info"]["score"][0] == 3175
    death_step = terminated[:, 1].argmax()
    assert infos[death_step]["final_info"]["score"][1] == 296
    assert infos[death_step]["lives"][1] == 3
