"""Gymnasium environments under `Env`: spaces, rewards, episode ends, seeds and action repeat."""

import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import corridor_env
import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

from repro.config import load_train_settings
from repro.emulators.backends import make_emulator
from repro.emulators.gymnasium_backend import describe_env
from repro.emulators.gymnasium_loader import make_gymnasium_env
from repro.envs.env import Env
from repro.envs.replay import Episode, replay_episode
from repro.errors import ReproError, SettingError
from repro.runs.rendering import render_episode

CORRIDOR = corridor_env.__file__
IMAGE_SPACE = spaces.Box(0, 255, (4, 5, 3), np.uint8)


def load_protocol_of(name, *overrides):
    return load_train_settings([f"env={name}", "out=unused", *overrides], load_env=True).protocol


@pytest.fixture
def open_env():
    """Return a function that opens an `Env` with the default protocol of its name, and resets it from `seeds`."""
    with ExitStack() as resources:

        def open_and_reset(name, seeds=(0,), threads=1, **changes):
            protocol = replace(load_protocol_of(name), **changes)
            emulator = resources.enter_context(make_emulator(name, len(seeds), protocol.image_spec, threads=threads))
            (env := Env(emulator, protocol)).reset(torch.tensor(seeds))
            return env

        yield open_and_reset


@pytest.fixture
def register_constant_env(monkeypatch):
    """Return a function that registers an environment with a fixed observation, whose reward is the action."""

    def register(observation_space=IMAGE_SPACE, observation=None, action_space=None, reward_scale=1):
        observation = observation_space.sample() if observation is None else observation

        class ConstantEnv(gymnasium.Env):
            def __init__(self):
                self.observation_space, self.action_space = observation_space, action_space or spaces.Discrete(2)

            def reset(self, *, seed=None, options=None):
                return observation, {}

            def step(self, action):
                return observation, action * reward_scale, False, False, {}

        spec = gymnasium.envs.registration.EnvSpec("Constant-v0", ConstantEnv)
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
        return spec.id

    return register


@pytest.mark.parametrize("threads", [1, 2])
def test_float_rewards_termination_and_truncation_come_from_the_environment(open_env, threads):
    env = open_env(CORRIDOR, [5, 6, 7], threads)
    steps = [env.step(torch.tensor([1, 0, int(t >= 2)])) for t in range(5)]
    assert steps[0].reward.tolist() == [0.25, -0.125, -0.125]
    assert (steps[2].game_over.tolist(), steps[2].time_limit.any()) == ([True, False, False], False)
    assert steps[4].game_over.tolist() == [False, False, True]
    assert steps[4].time_limit.tolist() == [False, True, True]
    assert steps[4].score.tolist() == [0.5, -0.625, 0.5]
    assert env.final_observation[2, 0, 0].argmax() == 3
    assert env.observation[2, 0, 0].argmax() == 0


def test_each_episode_has_its_own_seed_which_replays_it(open_env):
    env, first_observations = open_env(CORRIDOR, [-5, 6]), []
    for _ in range(2):
        first_observations += env.observation.clone()
        steps = [env.step(torch.tensor([1, 1])) for _ in range(3)]
    assert len(torch.stack(first_observations).unique(dim=0)) == 4
    episode = Episode(int(steps[-1].episode_seed[1]), bytes([1, 1, 1]), 0.75)
    replayed = [observation for observation, _ in replay_episode(episode, CORRIDOR, env.protocol, "auto")]
    assert torch.equal(replayed[0], first_observations[3])
    assert torch.equal(replayed[-1], env.final_observation[1])
    assert (next(render_episode(episode, CORRIDOR, env.protocol, "auto")) == corridor_env.RENDERED_COLOR).all()
    with pytest.warns(UserWarning, match="not determined by the seed"):
        list(replay_episode(replace(episode, score=1.0), CORRIDOR, env.protocol, "auto"))


def test_frame_skip_sums_rewards_and_stops_at_the_end_of_an_episode(open_env):
    step = open_env(CORRIDOR, skip=4).step(torch.tensor([1]))
    assert (step.score.item(), step.game_over.item()) == (0.75, True)


def test_minigrid_matches_gymnasium_with_its_codes_scaled(open_env):
    env = open_env("MiniGrid-DoorKey-5x5-v0", [3])
    reference = gymnasium.make("MiniGrid-DoorKey-5x5-v0")
    reference.reset(seed=3)
    for action in (0, 2, 1, 3, 2, 1):
        env.step(torch.tensor([action]))
        expected = reference.step(action)[0]["image"] * [25.5, 51, 85] + 0.5
        assert np.array_equal(env.observation[0].permute(1, 2, 0), expected.astype(np.uint8))


def test_atari_keeps_its_own_frame_skip_and_sticky_actions(open_env):
    env = open_env("ALE/MsPacman-v5", [3], max_frames=600)
    assert (env.protocol.skip, env.protocol.sticky, env.protocol.observation_shape) == (4, 0, (4, 84, 84))
    reference = gymnasium.make("ALE/MsPacman-v5")
    reference.reset(seed=3)
    for action in np.random.default_rng(0).integers(9, size=150):
        step = env.step(torch.tensor([action]))
        assert step.reward.item() == reference.step(action)[1]
    assert step.score > 0
    assert step.time_limit
    assert reference.unwrapped.ale.getEpisodeFrameNumber() // 4 == 150
    for changes, message in [({"sticky": 0.25}, "sticky=0, not 0.25"), ({"skip": 16}, "skip=4 and pooled_frames=1")]:
        with pytest.raises(SettingError, match=message):
            Env(env.emulator, replace(env.protocol, **changes))


@pytest.mark.parametrize(
    "name",
    ["ALE/MsPacman-v5"]
    + [
        pytest.param(name, marks=pytest.mark.slow)
        for name in ("ALE/Qbert-v5", "ALE/Breakout-v5", "ALE/MontezumaRevenge-v5", "ALE/Berzerk-v5", "Pong-v0")
    ],
)
def test_fast_atari_reset_gives_the_episodes_of_a_seeded_reset(name):
    env, reference = make_gymnasium_env(name), gymnasium.make(name)
    for seed in (1, 2):
        assert np.array_equal(env.reset(seed=seed)[0], reference.reset(seed=seed)[0])
        for action in np.random.default_rng(seed).integers(env.action_space.n, size=120):
            assert np.array_equal(env.step(action)[0], reference.step(action)[0])


@pytest.mark.parametrize(
    ("space", "value", "expected_shape", "expected_value"),
    [
        (spaces.Box(0, 255, (4, 5), np.uint8), 77, (1, 4, 5), 77),
        (spaces.Box(0, 255, (3, 4, 5), np.uint8), 77, (3, 4, 5), 77),
        (spaces.Box(0, 5, (3, 4, 5), np.uint8), 2, (3, 4, 5), 102),
        (spaces.Box(0, 1, (4, 5, 1), bool), True, (1, 4, 5), 255),
        (spaces.Box(-1, 1, (4, 5, 3), np.float32), 0.5, (3, 4, 5), 191),
        (spaces.Box(0, 255, (100, 120, 3), np.uint8), 77, (4, 84, 84), 77),
    ],
)
def test_image_formats(open_env, register_constant_env, space, value, expected_shape, expected_value):
    env = open_env(register_constant_env(space, np.full(space.shape, value, space.dtype)))
    assert env.observation.shape[1:] == expected_shape
    assert (env.observation[0, -1] == expected_value).all()


def test_actions_are_offset_by_the_start_of_the_space(open_env, register_constant_env):
    env = open_env(register_constant_env(action_space=spaces.Discrete(256, start=-3)), [0, 1])
    assert env.step(torch.tensor([0, 255])).reward.tolist() == [-3, 252]


def test_non_finite_reward_is_rejected(open_env, register_constant_env):
    with pytest.raises(ReproError, match="returned the reward inf"):
        open_env(register_constant_env(reward_scale=np.inf)).step(torch.tensor([1]))


@pytest.mark.parametrize(
    ("kind", "space"),
    [
        ("action", spaces.Box(-1, 1, (2,))),
        ("action", spaces.MultiDiscrete([2, 2])),
        ("action", spaces.Discrete(257)),
        ("observation", spaces.Discrete(4)),
        ("observation", spaces.Box(0, 1, (4,))),
        ("observation", spaces.Box(0, 1, (10, 10, 4))),
        ("observation", spaces.Box(-np.inf, np.inf, (5, 5))),
        ("observation", spaces.Dict(left=IMAGE_SPACE, right=IMAGE_SPACE)),
    ],
)
def test_unsupported_space_is_refused_by_name(register_constant_env, kind, space):
    with pytest.raises(SettingError, match=re.escape(f"env=Constant-v0 has the {kind} space {space}.")):
        describe_env(register_constant_env(**{f"{kind}_space": space}))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "must define a function make_env"),
        ("def make_env(size): ...", "missing a required argument: 'size'"),
        ("def make_env(): return 3", "must return a gymnasium.Env, not int"),
    ],
)
def test_invalid_factory_is_refused(source, message):
    Path("factory.py").write_text(source)
    with pytest.raises(SettingError, match=message):
        describe_env("factory.py")
