"""The stable-baselines3 `VecEnv` adapter and `BonusCallback`."""

import numpy as np
import pytest
import torch
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common import env_util
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.torch_layers import FlattenExtractor
from support import MAZE_SOLUTION, RIGHT, ROOT

from repro.errors import SettingError
from repro.paths import list_config_names
from repro.sb3 import BonusCallback, make_vec_env

SMALL_OBSERVATION = {"height": 44, "width": 44, "stack": 1}
BONUSES = sorted({*list_config_names("bonus"), str(ROOT / "examples" / "disagreement.py")} - {"none", "own"})
SLOW_BONUSES = {"coex", "cts", "pixelcnn"}
"""These take seconds to compile or to train on one rollout."""


def make_small_model(algorithm, env=None, **settings):
    env = env or make_vec_env("maze", 3, max_frames=12, **SMALL_OBSERVATION)
    return algorithm("MlpPolicy", env, n_steps=5, seed=0, device="cpu", policy_kwargs={"net_arch": []}, **settings)


def test_vec_env_reports_truncation_scores_and_terminal_observations():
    env = make_vec_env("maze", 2, protocol="deterministic", max_frames=4 * len(MAZE_SOLUTION))
    initial_observations = env.reset()
    for action in MAZE_SOLUTION:
        observations, rewards, dones, (solved_info, idle_info) = env.step(np.array([action, 0]))
    assert (rewards.tolist(), dones.tolist()) == ([1, 0], [True, True])
    assert (solved_info["TimeLimit.truncated"], idle_info["TimeLimit.truncated"]) == (False, True)
    assert (solved_info["episode"]["r"], idle_info["episode"]["l"]) == (1, len(MAZE_SOLUTION))
    np.testing.assert_array_equal(observations, initial_observations)
    assert (solved_info["terminal_observation"] != initial_observations[0]).any()


def test_intrinsic_reward_propagates_to_earlier_advantages():
    class LastStepBonusCallback(BonusCallback):
        def _init_callback(self):
            super()._init_callback()
            self.bonus.novelty = lambda transitions: torch.eye(5)[-1, :, None].expand(5, 3)

    advantages = []
    for weight in (0, 2):
        model = make_small_model(A2C, make_vec_env("maze", 3, **SMALL_OBSERVATION), gamma=0.5, gae_lambda=1)
        model.learn(15, LastStepBonusCallback("lifelong_visits", weight=weight))
        advantages.append(model.rollout_buffer.advantages.reshape(3, 5))
    np.testing.assert_allclose(advantages[1] - advantages[0], [[0.125, 0.25, 0.5, 1, 2]] * 3, atol=1e-5)


@pytest.mark.parametrize(
    "bonus",
    [pytest.param(bonus, marks=[pytest.mark.slow] * (bonus in SLOW_BONUSES)) for bonus in BONUSES],
    ids=lambda bonus: bonus.rpartition("/")[2],
)
def test_every_bonus_trains_with_ppo(bonus):
    model = make_small_model(PPO, batch_size=15, n_epochs=1)
    model.learn(30, BonusCallback(bonus, "recipe=maze"), log_interval=None)
    assert np.isfinite(dict(model.logger.name_to_value)["bonus/reward_per_step"])
    assert np.isfinite(model.rollout_buffer.advantages).all()


@pytest.mark.parametrize("is_third_party", [False, True])
def test_callback_passes_episode_ends_and_final_observations(is_third_party):
    settings = SMALL_OBSERVATION | {"max_frames": 12}
    env = env_util.make_vec_env("repro/maze-v0", 3, env_kwargs=settings) if is_third_party else None
    model, callback, rollouts = make_small_model(A2C, env), BonusCallback("noveld", "recipe=maze"), []
    model.policy.action_net.bias.data[RIGHT] = 20
    model.learn(0, callback)
    callback.bonus.warm_up = rollouts.append
    model.learn(15, callback)
    transitions = rollouts[0]
    assert transitions.truncated[:, 0].tolist() == [0, 0, 1, 0, 0]
    assert transitions.episode_starts[:, 0].tolist() == [1, 0, 0, 1, 0]
    assert not (transitions.terminated | transitions.life_lost).any()
    assert not transitions.extrinsic_reward.any()  # SB3 has added the bootstrapped value to its own copy
    assert transitions.final_observations.shape == (3, 1, 44, 44)
    assert not transitions.final_observations.equal(transitions.observations[3])


def test_callback_supports_third_party_envs_and_round_trips_through_save():
    model = make_small_model(A2C, env_util.make_vec_env("repro/maze-v0", 2, env_kwargs=SMALL_OBSERVATION))
    model.learn(20, callback := BonusCallback("rnd", "recipe=maze"))
    for _ in range(2):
        callback.save("bonus.safetensors")
    model.save("model.zip")
    with pytest.raises(SettingError, match="would be overwritten"):
        callback.save("model.zip")
    model.learn(0, loaded_callback := BonusCallback("rnd", "recipe=maze", saved="bonus.safetensors"))
    torch.testing.assert_close(callback.bonus.state_dict(), loaded_callback.bonus.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(
        callback.bonus.descent.state_dict(), loaded_callback.bonus.descent.state_dict(), rtol=0, atol=0
    )
    with pytest.raises(SettingError, match="from RAM"):
        model.learn(10, BonusCallback("x_position"))
    with pytest.raises(SettingError, match="PPO or A2C"):
        DQN("MlpPolicy", model.env, buffer_size=10).learn(10, BonusCallback("rnd"))


class DifferenceExtractor(FlattenExtractor):
    """Subtracts the initial observation, so that the policy need not learn to ignore the walls."""

    def __init__(self, space, initial_observations):
        super().__init__(space)
        self._initial_observations = torch.tensor(initial_observations) / 255

    def forward(self, observations):
        return 4 * (observations - self._initial_observations).flatten(1)


@pytest.mark.slow
def test_ppo_solves_the_maze_only_with_the_bonus():
    def make_ppo():
        env = make_vec_env("maze", 64, protocol="deterministic", height=11, width=11, stack=1, max_frames=400)
        extractor_kwargs = {
            "features_extractor_class": DifferenceExtractor,
            "features_extractor_kwargs": {"initial_observations": env.reset()[0]},
        }
        settings = {"n_steps": 32, "batch_size": 512, "n_epochs": 3, "gamma": 0.95, "ent_coef": 0.04, "seed": 0}
        return PPO(
            "MlpPolicy", env, 5e-3, device="cpu", policy_kwargs=extractor_kwargs | {"net_arch": [64]}, **settings
        )

    def evaluate_model(model):
        return evaluate_policy(model, model.env, 64, deterministic=False)[0]

    model_with_bonus, callback = make_ppo(), BonusCallback("lifelong_visits", weight=0.1)
    while model_with_bonus.num_timesteps < 400_000:
        model_with_bonus.learn(10_240, callback, reset_num_timesteps=False)
        if np.mean([episode["r"] for episode in model_with_bonus.ep_info_buffer]) > 0.9:
            break
    assert evaluate_model(model_with_bonus) > 0.8
    assert evaluate_model(make_ppo().learn(model_with_bonus.num_timesteps)) == 0


def test_callback_rejects_an_override_that_does_not_affect_the_bonus():
    with pytest.raises(SettingError, match=r"learner\.epochs=2 has no effect"):
        BonusCallback("rnd", "learner.epochs=2")
    BonusCallback("icm", "learner.optimizer.learning_rate=0.5")
