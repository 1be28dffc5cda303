"""The options of `make_env` for EnvPool and CleanRL scripts, checked against stock ALE under the usual wrappers."""

import copy
import sys
from contextlib import closing
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation, RecordEpisodeStatistics, ReshapeObservation
from gymnasium.wrappers import vector as vector_wrappers
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.env_checker import check_env
from support import DOWN, LEFT, RIGHT

from repro import envpool, make_env
from repro.emulators import vcs
from repro.errors import SettingError
from repro.sb3 import make_vec_env

NOOP_COUNT = 7
DEEPMIND_OPTIONS = {"episodic_life": True, "reward_clip": True, "min_noops": NOOP_COUNT, "max_noops": NOOP_COUNT}
TRAP_ACTIONS = [RIGHT] * 3 + [DOWN] * 2 + [LEFT] * 3 + [DOWN]
"""A maze route that loses one of its lives."""
MONTEZUMA_LEFT = 4
"""From the start, this action walks off the platform and loses a life."""
slow = pytest.mark.slow


def make_wrapped_ale(env_id, **settings):
    """Return `env_id` under stable-baselines3's Atari wrappers with `NOOP_COUNT` no-ops, as a stack [4, 84, 84]."""
    env = AtariWrapper(RecordEpisodeStatistics(gymnasium.make(env_id, **settings)))
    env.set_wrapper_attr("override_num_noops", NOOP_COUNT)
    return FrameStackObservation(ReshapeObservation(env, (84, 84)), 4)


def sample_actions(step_count, num_envs, num_actions):
    """Return random actions [step_count, num_envs], each held for five steps."""
    return np.random.default_rng(0).integers(num_actions, size=(step_count // 5, num_envs)).repeat(5, 0)


@pytest.mark.parametrize(
    ("title", "step_count", "autoreset_mode"),
    [
        ("MontezumaRevenge", 230, AutoresetMode.SAME_STEP),
        ("MontezumaRevenge", 50, AutoresetMode.NEXT_STEP),
        pytest.param("MontezumaRevenge", 500, AutoresetMode.DISABLED, marks=slow),
        pytest.param("Seaquest", 900, AutoresetMode.SAME_STEP, marks=slow),
        pytest.param("Breakout", 600, AutoresetMode.NEXT_STEP, marks=slow),
    ],
)
def test_deepmind_options_match_sb3_wrappers_on_ale(title, step_count, autoreset_mode):
    env_id = f"{title}NoFrameskip-v4"
    expected_env = SyncVectorEnv(
        [lambda: make_wrapped_ale(env_id, render_mode="rgb_array")], autoreset_mode=autoreset_mode
    )
    env = make_env(env_id, threads=1, render_mode="rgb_array", autoreset_mode=autoreset_mode, **DEEPMIND_OPTIONS)
    np.testing.assert_equal(env.reset(seed=0)[0], expected_env.reset(seed=0)[0])
    all_actions = sample_actions(step_count, 1, env.single_action_space.n)
    if title == "MontezumaRevenge":
        all_actions[:] = MONTEZUMA_LEFT
    life_count = game_count = 0
    for actions in all_actions:
        observations, *signals, info = env.step(actions)
        expected_observations, *expected_signals, expected_info = expected_env.step(actions)
        np.testing.assert_equal(signals, expected_signals)
        np.testing.assert_equal(env.render(), expected_env.render())
        is_game_over, end_info = info["terminated"][0], info.get("final_info", info)
        if not is_game_over or autoreset_mode is AutoresetMode.SAME_STEP:  # MaxAndSkipEnv's last image is stale
            np.testing.assert_equal(observations, expected_observations)
        assert ("score" in end_info) == is_game_over
        if is_game_over:
            assert end_info["score"] == expected_info.get("final_info", expected_info)["episode"]["r"]
        life_count, game_count = life_count + signals[1][0], game_count + is_game_over
        if signals[1][0] and autoreset_mode is AutoresetMode.DISABLED:
            observations, expected_observations = (
                each_env.reset(options={"reset_mask": signals[1].copy()})[0] for each_env in (env, expected_env)
            )
            np.testing.assert_equal(observations, expected_observations)
    assert life_count > game_count >= (step_count > 50)


@pytest.mark.parametrize("wrapper", [AtariWrapper, AtariPreprocessing])
def test_atari_wrappers_give_the_same_episode_as_on_ale(wrapper):
    envs = [
        wrapper(gymnasium.make(f"{namespace}MontezumaRevengeNoFrameskip-v4"), terminal_on_life_loss=True)
        for namespace in ("repro/", "")
    ]
    for env in envs:
        env.reset(seed=0)
        env.unwrapped.np_random = np.random.default_rng(0)  # draws the number of no-ops
    assert envs[0].observation_space == envs[1].observation_space
    assert envs[0].unwrapped.get_action_meanings() == envs[1].unwrapped.get_action_meanings()
    for env in envs:
        env.set_wrapper_attr("was_real_done", True)
    np.testing.assert_equal(*(env.reset()[0] for env in envs))
    for _ in range(40):
        actual, expected = (env.step(MONTEZUMA_LEFT) for env in envs)
        np.testing.assert_equal(actual[:4], expected[:4])
        if actual[2]:
            break
    assert actual[4]["lives"] == expected[4]["lives"] == 5
    np.testing.assert_equal(*(env.unwrapped.ale.getRAM() for env in envs))


@pytest.mark.parametrize(
    ("env_id", "settings"),
    [("maze-v0", {}), ("montezuma-v0", {"episodic_life": True}), ("MontezumaRevenge-v5", {})],
)
def test_sb3_check_env_passes_with_its_render_check(env_id, settings):
    with gymnasium.make(f"repro/{env_id}", threads=1, render_mode="rgb_array", **settings) as env:
        check_env(env, warn=False, skip_render_check=False)


@slow
@pytest.mark.parametrize("backend", ["vcs", "ale"])
@pytest.mark.parametrize("rom_id", [game.name for game in vcs.GAMES.values() if len(game.actions) < 18])
def test_full_action_space_matches_ale(rom_id, backend):
    env_id = f"ALE/{rom_id.title()}-v5"
    settings = {"full_action_space": True, "repeat_action_probability": 0.0, "render_mode": "rgb_array"}
    with closing(make_env(env_id, backend=backend, threads=1, **settings)) as env:
        expected_env = gymnasium.make(env_id, **settings).unwrapped
        assert env.get_action_meanings() == expected_env.get_action_meanings()
        env.reset(seed=0)
        expected_env.reset(seed=0)
        for actions in sample_actions(400, 1, 18):
            _, rewards, terminated, _, info = env.step(actions)
            screen, reward, is_terminal, *_ = expected_env.step(actions[0])
            assert (rewards[0], terminated[0]) == (reward, is_terminal)
            if is_terminal:
                break
            np.testing.assert_equal((env.render()[0], info["ram"][0]), (screen, expected_env.ale.getRAM()))


def test_full_action_space_and_render_work_on_the_ale_backend():
    settings = {"full_action_space": True, "repeat_action_probability": 0.0, "render_mode": "rgb_array"}
    expected_env = gymnasium.make("ALE/Freeway-v5", **settings)
    with closing(make_env("freeway", 1, "ale", threads=1, **settings)) as env:
        np.testing.assert_equal(env.render()[0], expected_env.reset(seed=0)[0])
        for action in (10, 17, 6):
            env.step([action])
            np.testing.assert_equal(env.render()[0], expected_env.step(action)[0])


def test_ids_and_option_names_set_the_protocol():
    def get_settings(name, **settings):
        env = make_env(name, threads=1, **settings)
        protocol = env.protocol
        return protocol.sticky, protocol.min_noops, protocol.max_noops, protocol.max_frames, env.options.use_fire_reset

    assert get_settings("montezuma") == get_settings("ALE/MontezumaRevenge-v5") == (0.25, 0, 0, 108_000, False)
    assert get_settings("MontezumaRevenge-v5") == (0, 1, 30, 108_000, True)
    assert get_settings("MontezumaRevenge-v5", protocol="rnd") == (0.25, 0, 0, 18_000, False)
    settings = {"repeat_action_probability": 0.1, "noop_max": 0, "max_episode_steps": 7, "frame_skip": 3}
    assert get_settings("MontezumaRevengeNoFrameskip-v4", **settings) == (0.1, 0, 0, 21, True)
    env = make_env("maze", stack_num=2, img_height=44, img_width=55, gray_scale=False, num_threads=0)
    assert env.single_observation_space.shape == (6, 44, 55)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("Pong-v4", {}, "Pong-v4 is not supported. Use one of Pong-v5, PongNoFrameskip-v4"),
        ("maze", {"sticky": 0, "repeat_action_probability": 0}, "sticky and repeat_action_probability are the same"),
        ("maze", {"repeat_action_probability": 2}, "repeat_action_probability sets sticky"),
        ("maze", {"full_action_space": True}, "full_action_space=True requires an Atari game"),
        ("maze", {"episodic_life": "sometimes"}, "episodic_life"),
        ("maze", {"zero_discount_on_life_loss": True}, "Unknown setting 'zero_discount_on_life_loss'"),
        ("maze", {"legacy_info": True, "autoreset_mode": "NextStep"}, "requires autoreset_mode=SameStep"),
    ],
)
def test_unsupported_options_are_rejected_by_name(name, settings, message):
    with pytest.raises(SettingError, match=message):
        make_env(name, **settings)


def test_reward_clip_reports_the_raw_reward_in_info():
    env = make_env("seaquest", 8, threads=1, reward_clip=True, seed=0)
    steps = [env.step(actions) for actions in sample_actions(200, 8, 18)]
    rewards, raw_rewards = np.array([(step[1], step[4]["reward"]) for step in steps]).swapaxes(0, 1)
    assert raw_rewards.max() >= 20
    np.testing.assert_equal(rewards, np.sign(raw_rewards))


def test_legacy_info_and_sb3_monitor_report_whole_games():
    settings = {"protocol": "deterministic", "episodic_life": True, "max_frames": 4 * len(TRAP_ACTIONS) + 12}
    env, sb3_env = make_env("maze", 2, legacy_info=True, **settings), make_vec_env("maze", 2, **settings)
    sb3_env.reset()
    for action in TRAP_ACTIONS:
        info, sb3_infos = env.step([action, 0])[4], sb3_env.step(np.array([action, 0]))[3]
    assert info["final_info"][1] is info["final_observation"][1] is None
    for life_info in (info["final_info"][0], sb3_infos[0]):
        assert life_info["life_lost"]
        assert "episode" not in life_info
    for _ in range(2):  # the step after the lost life also counts toward the time limit
        info, sb3_infos = env.step([0, 0])[4], sb3_env.step(np.array([0, 0]))[3]
    assert info["final_info"][0]["episode"] == {"r": 0, "l": settings["max_frames"]}
    assert sb3_infos[0]["episode"]["l"] == len(TRAP_ACTIONS) + 2


def test_only_an_unseeded_reset_after_a_lost_life_continues_the_game():
    env = gymnasium.make("repro/maze-v0", protocol="deterministic", episodic_life=True)
    initial_lives = env.reset(seed=0)[1]["lives"]
    assert [env.step(action)[2] for action in TRAP_ACTIONS][-2:] == [False, True]
    assert copy.deepcopy(env).reset(seed=0)[1]["lives"] == initial_lives
    assert copy.deepcopy(env).reset()[1]["lives"] == env.reset()[1]["lives"] == initial_lives - 1
    assert env.reset()[1]["lives"] == initial_lives


def test_send_and_recv_equal_step_and_must_alternate():
    env, expected_env = (make_env("montezuma", 3, threads=threads, seed=1) for threads in (2, 1))
    with pytest.raises(SettingError, match="Call send"):
        env.recv()
    for actions in sample_actions(20, 3, 18):
        env.send(actions)
        for call in (env.reset, env.snapshot, lambda: env.send([0, 0, 0])):
            with pytest.raises(SettingError, match="Call recv"):
                call()
        np.testing.assert_equal(env.recv(), expected_env.step(actions))
    env.close()


@pytest.mark.parametrize("backend", ["vcs", pytest.param("ale", marks=slow)])
def test_restore_copies_one_env_and_leaves_the_others(backend):
    settings = {"skip": 2, "pooled_frames": 4, "autoreset_mode": "NextStep", "render_mode": "rgb_array"}
    with closing(make_env("montezuma", 3, backend, threads=2, seed=0, max_frames=40, **settings)) as env:
        all_actions = sample_actions(30, 3, 18)
        for actions in all_actions[:10]:
            env.step(actions)
        snapshot, full_snapshot, screens = env.snapshot(2), env.snapshot(), env.render()
        expected = np.array([env.step(actions)[0] for actions in all_actions[10:]])
        env.restore(full_snapshot)
        env.restore(snapshot, 0)
        assert env.render()[0].shape == screens[2].shape == (210, 160, 3)
        actual = np.array([env.step(actions[[2, 1, 2]])[0] for actions in all_actions[10:]])
        np.testing.assert_equal(actual, expected[:, [2, 1, 2]])
        for env_indices in (3, -1, [1, 1], [], [0.5]):
            with pytest.raises(SettingError, match="env_indices must be distinct integers from 0 to 2"):
                env.snapshot(env_indices)
        with pytest.raises(SettingError, match="does not match"):
            env.restore(snapshot, [0, 1])


def test_single_env_restores_its_screen():
    env = gymnasium.make("repro/MontezumaRevenge-v5", threads=1).unwrapped
    env.reset(seed=0)
    screen, snapshot = env.step(3)[0], env.snapshot()
    expected = [env.step(action) for action in (3, 4, 3, 4)]
    np.testing.assert_equal(env.restore(snapshot)[0], screen)
    np.testing.assert_equal([env.step(action) for action in (3, 4, 3, 4)], expected)


@pytest.mark.parametrize(
    ("wrapper_name", "arguments"),
    [
        ("NormalizeObservation", ()),
        ("DtypeObservation", (np.float32,)),
        ("FlattenObservation", ()),
        ("ReshapeObservation", ((84, 84, 4),)),
        ("RescaleObservation", (0, 1)),
        ("TransformObservation", (np.flip,)),
    ],
)
def test_vector_observation_wrappers_accept_lost_lives(wrapper_name, arguments):
    env = make_env("maze", 2, protocol="deterministic", episodic_life=True, autoreset_mode="NextStep")
    env = getattr(vector_wrappers, wrapper_name)(env, *arguments)
    env.reset(seed=0)
    for action in [*TRAP_ACTIONS, 0]:
        assert env.step(np.array([action, 0]))[0].shape == env.observation_space.shape


def test_envpool_batches_equal_the_synchronous_pool():
    settings = {"num_envs": 4, "seed": 3, "num_threads": 1, "max_episode_steps": 8, "render_mode": "rgb_array"}
    pool, sync_pool = (envpool.make_gymnasium("MontezumaRevenge-v5", batch_size=size, **settings) for size in (2, 4))
    assert (pool.observation_space.shape, pool.action_space.n) == ((4, 84, 84), 18)
    pool.async_reset()
    expected_observations, expected_info = sync_pool.reset()
    elapsed_steps = []
    for actions in sample_actions(10, 4, 18):
        for expected_ids in ([0, 1], [2, 3]):
            observations, *_, info = pool.recv()
            assert info["env_id"].tolist() == expected_ids
            np.testing.assert_equal(observations, expected_observations[expected_ids])
            np.testing.assert_equal(pool.render(expected_ids), sync_pool.render(expected_ids))
            pool.send(actions[expected_ids], info["env_id"])
        elapsed_steps.append(expected_info["elapsed_step"][0])
        expected_observations, *_, expected_info = sync_pool.step(actions)
    assert elapsed_steps == [0, 1, 2, 3, 4, 5, 6, 0, 1, 2]  # two steps of each episode press FIRE
    with pytest.raises(SettingError, match="of a batch that recv"):
        pool.send([0, 0], [0, 1])
    with pytest.raises(SettingError, match="multiple of batch_size=3"):
        envpool.make_gymnasium("maze", num_envs=4, batch_size=3)


def test_envpool_follows_the_api_of_an_old_gym(monkeypatch):
    monkeypatch.setitem(sys.modules, "gym", SimpleNamespace(__version__="0.23.1", __spec__=1, spaces=gymnasium.spaces))
    pool = envpool.make("maze", env_type="gym", protocol="deterministic", episodic_life=True, reward_clip=True)
    assert pool.reset().shape == (1, 4, 84, 84)
    for action in TRAP_ACTIONS:
        _, rewards, dones, info = pool.step(np.array([action]))
    assert (rewards.dtype, dones[0], info["terminated"][0], info["TimeLimit.truncated"][0]) == (np.float32, 1, 0, 0)
