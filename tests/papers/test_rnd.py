"""RND's intrinsic reward, normalization and predictor training."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rollouts import CPU, SPACES, build_bonus, make_random_transitions, make_transitions
from support import TINY_RUN_OVERRIDES, build_test_trainer, make_scripted_env
from torch.nn import functional

from repro.config import load_train_settings
from repro.learners.on_policy import OnPolicyLearner
from repro.learners.rollout import RolloutBuffer
from repro.learners.trainer import compose_trainer
from repro.nn.normalizers import RewardNormalizer, RunningMoments
from repro.runs.builders import make_policy


def build_small_bonus(*overrides, num_envs=3):
    return build_bonus(" ".join(["bonus.features=32", *overrides]), num_envs)


def test_paper_settings_match_official_code():
    settings = load_train_settings(["paper=rnd", "budget=paper"])
    learner, streams = settings.learner, settings.streams
    assert (settings.num_envs, learner.rollout_steps, learner.epochs, learner.minibatches) == (128, 128, 4, 4)
    assert settings.stop_condition == (30_000 * 128 * 128 * 4, None)
    assert (learner.gae_lambda, learner.clip_range, learner.entropy_weight, learner.value_weight) == (
        0.95,
        0.1,
        1e-3,
        0.5,
    )
    assert [(stream.discount, stream.episodic, stream.weight) for stream in streams.values()] == [
        (0.999, True, 2),
        (0.99, False, 1),
    ]
    for optimizer in (learner.optimizer, settings.bonus.optimizer):
        assert (optimizer.learning_rate, optimizer.epsilon, optimizer.max_gradient_norm) == (1e-4, 1e-8, None)
    assert not any([learner.shuffle, learner.normalize_advantages, learner.end_at_life_loss, learner.clip_values])
    assert (settings.warmup_steps, settings.protocol.name, learner.at_time_limit) == (6400, "rnd", "end")


def test_novelty_is_prediction_error_on_newest_whitened_image():
    bonus, transitions = build_small_bonus(), make_random_transitions(0)
    warmup_transitions = make_transitions(
        make_random_transitions(1).observations // 8, transitions.actions, transitions.ended
    )
    bonus.warm_up(warmup_transitions)
    images = warmup_transitions.observations[:-1, :, -1:].flatten(0, 1).double()
    x = ((transitions.after[:, -1:] - images.mean(0)) / images.std(0, correction=0)).clamp(-5, 5).float()
    assert (x == 5).any()

    def embed(network):
        y = x
        for layer in network.convolutions.layers:
            y = functional.leaky_relu(layer(y), 0.2)
        y = network.dense[0](y.permute(0, 2, 3, 1).flatten(1))
        for layer in network.dense[1:]:
            y = layer(y.relu())
        return y

    assert (len(bonus.target.dense), len(bonus.predictor.dense)) == (1, 3)
    expected = (embed(bonus.predictor) - embed(bonus.target)).square().mean(1).view(5, 3)
    torch.testing.assert_close(bonus.novelty(transitions), expected, rtol=1e-3, atol=0)


def test_training_lowers_novelty_and_keeps_target_frozen():
    bonus, transitions = build_small_bonus("bonus.optimizer.learning_rate=1e-3"), make_random_transitions(0)
    bonus.warm_up(transitions)
    target = copy.deepcopy(bonus.target.state_dict())
    bonus.learn(transitions, [torch.arange(15)] * 150, torch.Generator())
    torch.testing.assert_close(bonus.target.state_dict(), target, rtol=0, atol=0)
    trained_novelty, new_novelty = bonus.novelty(transitions), bonus.novelty(make_random_transitions(1))
    assert trained_novelty.max() < new_novelty.min()
    assert trained_novelty.mean() < new_novelty.mean() / 4


def test_reward_normalizer_divides_by_std_of_per_env_discounted_sum():
    normalizer, generator, sums, history = RewardNormalizer(3, 0.9), torch.Generator().manual_seed(0), np.zeros(3), []
    for _ in range(2):
        rewards = torch.rand(5, 3, generator=generator)
        for step in rewards.numpy():
            history.append(sums := 0.9 * sums + step)
        np.testing.assert_allclose(normalizer(rewards), rewards.numpy() / np.std(history), rtol=1e-3)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=4), st.integers(0, 99))
def test_running_moments_do_not_depend_on_batch_boundaries(sizes, seed):
    samples = torch.randint(256, (sum(sizes) + 20, 3), generator=torch.Generator().manual_seed(seed))
    moments = RunningMoments((3,))
    for batch in samples.split([20, *sizes]):
        moments.update(batch)
    torch.testing.assert_close(moments.mean, samples.float().mean(0), rtol=1e-4, atol=0)
    torch.testing.assert_close(moments.std, samples.float().std(0, correction=0), rtol=1e-4, atol=0)


@pytest.mark.parametrize(("num_envs", "expected_batch_size"), [(8, 40), (32, 160), (128, 160)])
def test_predictor_batch_size_is_capped_at_32_envs(num_envs, expected_batch_size, monkeypatch):
    bonus, batches = build_small_bonus(num_envs=num_envs), []
    monkeypatch.setattr(bonus.descent, "run", lambda minibatches: batches.extend(minibatches))
    bonus.learn(make_random_transitions(0, num_envs=num_envs), [torch.arange(5 * num_envs)] * 2, torch.Generator())
    assert [len(batch[0]) for batch in batches] == [expected_batch_size] * 2


@pytest.mark.parametrize("update", [True, False])
def test_pixel_statistics_can_be_frozen_after_warm_up(update):
    bonus = build_small_bonus(f"bonus.update_statistics={update}")
    bonus.warm_up(make_random_transitions(0))
    bonus.rewards(make_random_transitions(1), torch.ones(5, 3))
    assert round(float(bonus.pixels.count)) == (30 if update else 15)


@pytest.mark.parametrize("name", ["rnd", "dynamics"])
def test_only_dynamics_baseline_uses_action_and_frame_stack(name):
    bonus, transitions = build_small_bonus(f"bonus={name}"), make_random_transitions(0)
    bonus.warm_up(transitions)
    other_stack = transitions.observations.clone()
    other_stack[:, :, :-1] = 0
    for changed in (
        make_transitions(transitions.observations, (transitions.actions + 1) % 5, transitions.ended),
        make_transitions(other_stack, transitions.actions, transitions.ended),
    ):
        assert torch.equal(bonus.novelty(changed), bonus.novelty(transitions)) == (name == "rnd")


def test_last_step_of_episode_is_scored_on_next_episodes_first_image():
    settings = load_train_settings(["learner.rollout_steps=4", "learner.minibatches=1"])
    env = make_scripted_env([10], min_noops=1, max_noops=1)
    policy = make_policy(settings, SPACES, CPU)
    rollout = RolloutBuffer([env], policy, settings.learner.rollout_steps, len(settings.streams))
    learner = OnPolicyLearner(settings.learner, settings.streams, policy, rollout, CPU)
    trainer = compose_trainer([env], learner, 0, build_small_bonus(num_envs=1))
    trainer.run_iteration(0)
    assert trainer.bonus._get_inputs(trainer.rollout.transitions)[0][:, 0, 0, 0].tolist() == [5, 9, 1, 5]


def test_policy_updates_start_at_policy_start_frames():
    trainer = build_test_trainer(f"{TINY_RUN_OVERRIDES} learner.policy_start_frames=96")
    networks = (trainer.policy.logits, trainer.bonus.predictor.dense[0])
    for frames, expected in ((0, [False, True]), (96, [True, True])):
        before = [network.weight.clone() for network in networks]
        trainer.run_iteration(frames)
        assert [not torch.equal(old, network.weight) for old, network in zip(before, networks, strict=True)] == expected


@pytest.mark.parametrize("name", ["rnd", "dynamics"])
@pytest.mark.parametrize(("hidden_width", "expected_widths"), [("null", [32, 32, 32]), (48, [48, 48, 32])])
def test_hidden_width_sizes_only_the_predictors_hidden_layers(name, hidden_width, expected_widths):
    bonus = build_small_bonus(f"bonus={name} bonus.hidden_width={hidden_width}")
    assert [layer.out_features for layer in bonus.predictor.dense] == expected_widths
    assert [layer.out_features for layer in bonus.target.dense] == [32]
    assert (bonus.novelty(make_random_transitions(0)) > 0).all()
