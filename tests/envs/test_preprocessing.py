"""Observations from real emulators: an independent pipeline, backend agreement, pooling and snapshots."""

import subprocess
import sys
from collections import deque
from contextlib import closing

import cv2
import numpy as np
import pytest
from ale_py import ALEInterface, roms

from repro import make_env, paths
from repro.emulators.games import get_rom_id

SLOW = pytest.mark.slow
ATARI_PROTOCOLS = [name for name in paths.list_config_names("protocol") if "mario" not in name]


def sample_held_actions(seed, step_count, num_envs):
    """Return random actions [step_count, num_envs], each held for five steps."""
    return np.random.default_rng(seed).integers(18, size=(step_count // 5, num_envs)).repeat(5, 0)


def run_reference_pipeline(rom_id, actions):
    """Yield (observation, reward, RAM, game over) from the papers' preprocessing, using only ALE and OpenCV."""
    ale = ALEInterface()
    ale.setFloat("repeat_action_probability", 0.0)
    ale.loadROM(roms.get_rom_path(rom_id))
    ale.reset_game()

    def downsample_screen(screen):
        return cv2.resize(cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY), (84, 84), interpolation=cv2.INTER_AREA)

    stack = deque([np.zeros((84, 84), np.uint8)] * 3 + [downsample_screen(ale.getScreenRGB())], 4)
    yield np.array(stack), 0, ale.getRAM(), False
    for action in actions:
        screens, reward = [], 0
        for _ in range(4):
            reward += ale.act(ale.getMinimalActionSet()[action])
            screens.append(ale.getScreenRGB())
        stack.append(downsample_screen(np.maximum(*screens[-2:])))
        yield np.array(stack), reward, ale.getRAM(), ale.game_over()


@pytest.mark.parametrize(("game", "seed"), [("montezuma", 0), pytest.param("pitfall", 1, marks=SLOW)])
def test_full_episode_matches_an_independent_pipeline(game, seed):
    actions = sample_held_actions(seed, 2500, 1)
    reference_steps = run_reference_pipeline(get_rom_id(game), actions[:, 0])
    ale_env, vcs_env = envs = [make_env(game, 1, backend, "deterministic", threads=1) for backend in ("ale", "vcs")]
    with closing(ale_env), closing(vcs_env):
        np.testing.assert_array_equal([env.reset()[0][0] for env in envs], [next(reference_steps)[0]] * 2)
        for action, (stack, reward, ram, game_over) in zip(actions, reference_steps, strict=True):
            for env in envs:
                observations, rewards, terminated, _, info = env.step(action)
                assert np.array_equal(info["final_obs"][0] if game_over else observations[0], stack)
                assert np.array_equal((info["final_info"] if game_over else info)["ram"][0], ram)
                assert (rewards[0], terminated[0]) == (reward, game_over)
            if game_over:
                return
    pytest.fail(f"The episode did not end within {len(actions)} steps.")


@pytest.mark.parametrize(
    ("protocol", "max_frames", "step_count"),
    [("robustify", 80, 45), *(pytest.param(name, 280, 160, marks=SLOW) for name in ATARI_PROTOCOLS)],
)
def test_backends_agree_for_the_same_seed(protocol, max_frames, step_count):
    ale_env, vcs_env = (
        make_env("montezuma", 3, backend, protocol, threads=2, max_frames=max_frames) for backend in ("ale", "vcs")
    )
    with closing(ale_env), closing(vcs_env):
        np.testing.assert_equal(ale_env.reset(seed=5), vcs_env.reset(seed=5))
        for actions in sample_held_actions(0, step_count, 3):
            np.testing.assert_equal(ale_env.step(actions)[:4], vcs_env.step(actions)[:4])


@pytest.mark.parametrize(
    ("game", "backend", "height", "width", "skip", "pooled_frames"),
    [
        ("montezuma", "vcs", 210, 160, 1, 2),
        ("montezuma", "vcs", 210, 160, 2, 5),
        ("montezuma", "vcs", 210, 160, 3, 4),
        ("montezuma", "ale", 210, 160, 2, 5),
        pytest.param("montezuma", "ale", 210, 160, 1, 2, marks=SLOW),
        pytest.param("mario", "nes", 224, 240, 1, 2, marks=SLOW),
        pytest.param("doom_sparse", "auto", 120, 160, 2, 3, marks=SLOW),
    ],
)
def test_image_is_the_maximum_of_the_episodes_last_screens(game, backend, height, width, skip, pooled_frames):
    settings = {"protocol": "deterministic", "height": height, "width": width, "color": True, "stack": 1, "threads": 1}
    with (
        closing(make_env(game, 2, backend, skip=skip, pooled_frames=pooled_frames, **settings)) as pooled_env,
        closing(make_env(game, 2, backend, skip=1, pooled_frames=1, **settings)) as unpooled_env,
    ):
        for actions in ([3, 2], [2, 3]):
            screens = [unpooled_env.reset(seed=0)[0]]
            np.testing.assert_array_equal(pooled_env.reset(seed=0)[0], screens[0])
            for _ in range(20):
                screens += [unpooled_env.step(actions)[0] for _ in range(skip)]
                np.testing.assert_array_equal(pooled_env.step(actions)[0], np.max(screens[-pooled_frames:], 0))


@pytest.mark.parametrize("backend", ["vcs", pytest.param("ale", marks=SLOW)])
def test_snapshot_restores_in_a_new_process_after_unrelated_steps(backend):
    actions = sample_held_actions(2, 120, 2)
    with closing(make_env("pitfall", 2, backend, threads=1)) as env:
        env.reset(seed=1)
        for action in actions[:60]:
            env.step(action)
        np.savez("snapshot.npz", **env.snapshot())
        np.savez("expected.npz", actions[60:], [env.step(action)[0] for action in actions[60:]])
    script = f"""
import numpy as np, repro
env = repro.make_env("pitfall", 2, "{backend}", threads=1)
for _ in range(37): env.step([3, 11])
env.restore(dict(np.load("snapshot.npz")))
actions, expected = np.load("expected.npz").values()
np.testing.assert_array_equal([env.step(action)[0] for action in actions], expected)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
