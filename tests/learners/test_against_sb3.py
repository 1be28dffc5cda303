"""Our estimator and updates against stable-baselines3's, on the same rollout and the same network."""

import copy

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.logger import Logger
from support import build_test_trainer, compute_advantages

from repro.learners.phase_timer import PhaseTimer

STEPS, NUM_ENVS, DISCOUNT = 7, 3, 0.9
COMMON = (
    f"paper=none env=maze threads=1 precision=float32 num_envs={NUM_ENVS} learner.rollout_steps={STEPS} "
    f"protocol.max_frames=20 streams.extrinsic.discount={DISCOUNT} streams.extrinsic.weight=1 "
    "learner.minibatches=1 learner.clip_rewards=false learner.optimizer.max_gradient_norm=0.5 "
    "learner.entropy_weight=0.01"
)


class AsSb3Policy(torch.nn.Module):
    def __init__(self, policy):
        super().__init__()
        self.network = copy.deepcopy(policy)

    def set_training_mode(self, mode):
        pass

    def evaluate_actions(self, observations, actions):
        episode_starts = torch.zeros(1, len(actions), dtype=torch.bool)
        log_probs, values, _ = self.network(observations[None].byte(), torch.zeros(len(actions), 0), episode_starts)
        distribution = torch.distributions.Categorical(logits=log_probs[0])
        return values[0], distribution.log_prob(actions), distribution.entropy()


def collect_rollout(overrides):
    """Return a trainer whose rollout has random rewards and episode ends, and SB3's buffer of the same."""
    trainer = build_test_trainer(f"{COMMON} {overrides}")
    steps, rollout = trainer.collector.collect(trainer.generator, PhaseTimer()), trainer.rollout
    object.__setattr__(steps, "reward", torch.randn(STEPS, NUM_ENVS, generator=trainer.generator))
    assert steps.ended.any()
    compute_advantages(trainer, steps, torch.zeros(STEPS, NUM_ENVS))
    images = spaces.Box(0, 255, rollout.observations.shape[2:], np.uint8)
    buffer = RolloutBuffer(
        STEPS, images, spaces.Discrete(5), "cpu", trainer.learner.settings.gae_lambda, DISCOUNT, NUM_ENVS
    )
    for t in range(STEPS):
        arrays = (
            tensor[t].numpy()
            for tensor in (rollout.observations, rollout.actions, steps.reward, rollout.episode_starts)
        )
        buffer.add(*arrays, rollout.values[t], rollout.log_probs[t])
    buffer.compute_returns_and_advantage(rollout.values[-1], rollout.episode_starts[-1].numpy())
    return trainer, buffer


@pytest.mark.parametrize("gae_lambda", [0.0, 0.95, 1.0])
def test_advantages_and_returns(gae_lambda):
    trainer, buffer = collect_rollout(f"learner.gae_lambda={gae_lambda}")
    np.testing.assert_allclose(trainer.rollout.advantages, buffer.advantages, atol=1e-5)
    np.testing.assert_allclose(trainer.rollout.returns[..., 0], buffer.returns, atol=1e-5)


def assert_same_update(trainer, buffer, model, make_optimizer):
    model.policy = reference = AsSb3Policy(trainer.policy)
    reference.optimizer, model.rollout_buffer = make_optimizer(reference.parameters()), buffer
    model.set_logger(Logger(None, []))
    before = torch.nn.utils.parameters_to_vector(reference.parameters()).detach()
    model.train()
    metrics = trainer.learner.train_on_minibatches(trainer.learner.sample_minibatches(trainer.generator))
    network, expected = (
        torch.nn.utils.parameters_to_vector(net.parameters()) - before for net in (trainer.policy, reference)
    )
    assert expected.abs().max() > 5e-4
    torch.testing.assert_close(network, expected, atol=3e-6, rtol=1e-3)
    assert float(metrics["value_mse"]) == pytest.approx(model.logger.name_to_value["train/value_loss"], rel=1e-4)
    return metrics


def test_one_ppo_update():
    trainer, buffer = collect_rollout(
        "learner.normalize_advantages=true learner.optimizer.learning_rate=1e-3 learner.optimizer.epsilon=1e-5 "
        "learner.clip_range=0.01"
    )
    model = sb3.PPO(
        "MlpPolicy",
        "CartPole-v1",
        1e-3,
        STEPS * NUM_ENVS,
        STEPS * NUM_ENVS,
        4,
        clip_range=0.01,
        ent_coef=0.01,
        device="cpu",
    )
    metrics = assert_same_update(trainer, buffer, model, lambda weights: torch.optim.Adam(weights, 1e-3, eps=1e-5))
    assert metrics["clipped_fraction"] > 0


def test_one_a2c_update():
    trainer, buffer = collect_rollout("learner=a2c")
    model = sb3.A2C("MlpPolicy", "CartPole-v1", ent_coef=0.01, rms_prop_eps=3.2e-3, device="cpu")
    reference = model.policy.optimizer
    assert_same_update(trainer, buffer, model, lambda weights: type(reference)(weights, **reference.defaults))
