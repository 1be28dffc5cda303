"""The feature spaces, normalization and rewards of large-scale curiosity."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from rollouts import CPU, build_bonus, find_trained_modules, get_sequences, make_full_minibatch, make_random_transitions
from support import TINY_RUN_OVERRIDES, build_test_trainer, compute_advantages, read_summary
from torch.distributions import Normal, kl_divergence
from torch.nn import functional

from repro.config import load_train_settings
from repro.envs.spaces import Spaces
from repro.nn.normalizers import ObservationNormalizer
from repro.runs.builders import make_policy
from repro.runs.directory import find_checkpoint
from repro.runs.migrations.checkpoints import migrate_state

FEATURE_SPACE_NAMES = ["pixels", "random_features", "vae", "inverse_features"]
SMALL_OVERRIDES = "learner.minibatches=2 bonus.features=8 bonus.channels=[4,4,4]"


def build_small_bonus(name, overrides=""):
    bonus = build_bonus(f"paper=curiosity bonus={name} bonus.features=16 bonus.channels=[4,4,4] {overrides}")
    bonus.warm_up(make_random_transitions(9))
    return bonus


def test_paper_settings_match_official_code():
    settings = load_train_settings(["paper=curiosity", "budget=paper", "env=breakout"])
    learner, protocol, (stream,) = settings.learner, settings.protocol, settings.streams.values()
    assert (settings.num_envs, learner.rollout_steps, learner.epochs, learner.minibatches) == (128, 128, 3, 8)
    assert (learner.shuffle, learner.normalize_advantages, learner.clip_range) == ("games", "rollout", 0.1)
    assert (stream.game, stream.bonus, stream.episodic, stream.discount, stream.clip) == (0, 1, False, 0.99, None)
    assert (protocol.sticky, protocol.min_noops, protocol.max_noops, protocol.fill_stack) == (0, 1, 30, True)
    assert (settings.warmup_steps, settings.warmup_games, settings.stop_condition) == (10_000, 1, (400_000_000, None))


def test_parameter_counts_match_official_code():
    spaces, convolutions = Spaces((4, 84, 84), (1, 84, 84), 4, "breakout"), 8224 + 32832 + 36928

    def count_parameters(network):
        return sum(weight.numel() for weight in network.parameters())

    policy = make_policy(load_train_settings(["paper=curiosity"]), spaces, CPU)
    assert count_parameters(policy) == convolutions + 3137 * 512 + 2 * 513 * 512 + 513 * 5
    vae = build_bonus("paper=curiosity bonus=vae", spaces=spaces)
    assert count_parameters(vae.forward_model) == 10 * 517 * 512
    assert (
        count_parameters(vae.phi.decoder) == 513 * 4096 + (64 * 16 + 1) * 128 + (128 * 64 + 1) * 64 + (64 * 64 + 1) * 4
    )
    assert (vae.phi.decoder.feature_map_sizes, vae.phi.decoder.margins) == (
        [[8, 8], [16, 16], [32, 32], [96, 96]],
        [(6, 6)] * 2,
    )


@pytest.mark.parametrize(
    ("name", "auxiliary_losses"),
    [
        ("pixels", {}),
        ("random_features", {}),
        ("vae", {"vae_picture_nats": {"encoder", "decoder", "pixel_bias", "raw_scale"}, "vae_kl_nats": {"encoder"}}),
        ("inverse_features", {"inverse_nats": {"encoder", "inverse_model"}}),
    ],
)
def test_forward_loss_does_not_train_feature_space(name, auxiliary_losses):
    bonus, transitions = build_small_bonus(name), make_random_transitions(0)
    states = bonus.prepare_states(transitions).transpose(0, 1)
    loss, metrics = bonus.compute_loss(states, *get_sequences(transitions)[1:], torch.randn(3, 5, bonus.noise_size))
    assert {key: find_trained_modules(value, bonus) for key, value in metrics.items()} == {
        "forward_mse": {"forward_model"},
        **auxiliary_losses,
    }
    torch.testing.assert_close(loss, sum(metrics.values()))
    torch.testing.assert_close(metrics["forward_mse"], bonus.novelty(transitions).mean())


def test_normalization_uses_per_pixel_mean_and_scalar_std():
    encoder, warmup_observations, observations = (
        build_small_bonus("random_features").phi.encoder,
        make_random_transitions(9).before.float(),
        make_random_transitions(0).before,
    )
    x = (observations - warmup_observations.mean(0)) / warmup_observations.std(0, correction=0).mean()
    for layer in encoder.convolutions.layers:
        x = functional.leaky_relu(layer(x), 0.2)
    torch.testing.assert_close(
        encoder(observations), encoder.dense(x.permute(0, 2, 3, 1).flatten(1)), rtol=1e-3, atol=1e-4
    )


def test_vae_loss_is_expected_elbo_over_target_noise():
    vae, (observations, actions, _) = (
        build_small_bonus("vae").phi,
        get_sequences(make_random_transitions(0, step_count=1, num_envs=1)),
    )
    normal_samples = torch.randn(1, 1, 16)
    losses = vae.encode_with_losses(observations, actions, normal_samples)[1]
    mean, raw_scale = vae.encoder(observations[0, :1]).chunk(2, 1)
    posterior = Normal(mean, functional.softplus(raw_scale))
    likelihood = Normal(vae.decoder(mean + posterior.scale * normal_samples[0]), functional.softplus(torch.tensor(1.0)))
    targets = vae.normalizer(observations[0, :1] + torch.linspace(0.01, 0.99, 50).view(-1, 1, 1, 1))
    torch.testing.assert_close(
        losses["vae_picture_nats"], -likelihood.log_prob(targets).mean(0).sum(), rtol=3e-6, atol=0
    )
    torch.testing.assert_close(losses["vae_kl_nats"], kl_divergence(posterior, Normal(0.0, 1.0)).sum())


@pytest.mark.parametrize("name", FEATURE_SPACE_NAMES)
def test_episode_boundary_is_not_masked(name):
    bonus, transitions = build_small_bonus(name), make_random_transitions(0)
    assert torch.equal(bonus.novelty(replace(transitions, ended=~transitions.ended)), bonus.novelty(transitions))


@pytest.mark.parametrize("name", FEATURE_SPACE_NAMES)
def test_trained_transitions_have_lower_reward_than_new_ones(name):
    bonus, transitions = (
        build_small_bonus(name, "bonus.optimizer.learning_rate=2e-3"),
        make_random_transitions(0, step_count=2, num_envs=1),
    )
    bonus.learn(transitions, [make_full_minibatch(transitions)] * 60, torch.Generator())
    assert (
        bonus.novelty(transitions).max()
        < 0.97 * bonus.novelty(make_random_transitions(1, step_count=2, num_envs=1)).min()
    )


def test_mixed_reward_is_normalized_and_return_is_non_episodic():
    reward_overrides = "streams.extrinsic.game=1 streams.extrinsic.bonus=0.01 learner.gae_lambda=1"
    trainer = build_test_trainer(f"paper=curiosity {TINY_RUN_OVERRIDES} {SMALL_OVERRIDES} {reward_overrides}")
    outcomes, bonus = trainer.run_iteration(0).trajectories[0], torch.rand(6, 4)
    outcomes.reward[2, 1], outcomes.game_over[1] = 50, True
    trainer = build_test_trainer(f"paper=curiosity {TINY_RUN_OVERRIDES} {SMALL_OVERRIDES} {reward_overrides}")
    compute_advantages(trainer, outcomes, bonus)
    rewards = outcomes.reward.sign().numpy() + 0.01 * bonus.numpy()
    sums = [sum(0.99 ** (t - k) * rewards[k] for k in range(t + 1)) for t in range(6)]
    expected = sum(0.99**t * rewards[t] for t in range(6)) / np.std(sums)
    np.testing.assert_allclose(trainer.rollout.returns[0, :, 0], expected, rtol=1e-3)


def test_minibatches_are_shuffled_envs_and_advantages_are_normalized_per_rollout(monkeypatch):
    trainer, batches = build_test_trainer(f"paper=curiosity {TINY_RUN_OVERRIDES} {SMALL_OVERRIDES}"), []
    monkeypatch.setattr(trainer.learner.descent, "run", lambda minibatches, **_: batches.extend(minibatches) or {})
    trainer.run_iteration(0)
    orders = torch.cat([indices for indices, _ in batches]).view(3, 4, 6)
    assert (orders.diff() == 4).all()
    assert (orders[..., 0].sort().values == torch.arange(4)).all()
    assert len(orders.unique(dim=0)) > 1
    epoch = torch.cat([advantages for _, advantages in batches[:2]])
    assert (float(epoch.mean()), float(epoch.std())) == pytest.approx((0, 1), abs=1e-4)
    assert abs(batches[0][1].mean()) > 1e-3


def test_one_env_warms_up_policy_and_bonus_normalizers(run_cli):
    run_cli(f"train paper=curiosity {TINY_RUN_OVERRIDES} {SMALL_OVERRIDES} frames=96 out=run")
    assert read_summary("run")["warmup_frames"] == 12 * 4
    trainer = build_test_trainer(f"paper=curiosity {TINY_RUN_OVERRIDES} {SMALL_OVERRIDES}")
    trainer.warm_up(1)
    policy_normalizer, bonus_normalizer = trainer.policy.encoder.standardizer, trainer.bonus.phi.normalizer
    torch.testing.assert_close(
        policy_normalizer.moments.mean, trainer.rollout.observations[:-1, 0].float().mean(0), rtol=1e-4, atol=0
    )
    torch.testing.assert_close(policy_normalizer.state_dict(), bonus_normalizer.state_dict())


def test_init_freezes_observation_statistics(run_cli):
    overrides = f"train paper=curiosity {TINY_RUN_OVERRIDES} {SMALL_OVERRIDES} frames=96"
    run_cli(f"{overrides} out=first")
    run_cli(f"{overrides} init=first env=maze_noise out=second")
    for component in ("policy", "bonus"):
        first, second = (find_checkpoint(run).read(component) for run in ("first", "second"))
        statistic_keys = [name for name in first if name.endswith(("standardizer.spread", "standardizer.moments.mean"))]
        assert [first[name].equal(second[name]) for name in statistic_keys] == [True, True]


@pytest.mark.parametrize("marker", [{"0.is_frozen": torch.tensor(True)}, {"0.moments.count": torch.tensor(0.0)}, {}])
def test_frozen_flag_survives_saving_and_loading(marker):
    network, resumed = torch.nn.Sequential(ObservationNormalizer((2,))), ObservationNormalizer((2,))
    network.load_state_dict(migrate_state("policy", network.state_dict() | marker, format_version=1))
    resumed.load_state_dict(network[0].state_dict())
    resumed.update(torch.tensor([[1, 2], [5, 9]], dtype=torch.uint8))
    assert resumed.is_frozen == (resumed.spread == 255) == bool(marker)


def test_random_features_are_encoded_once_per_iteration(monkeypatch):
    trainer, calls = build_test_trainer(f"paper=curiosity {TINY_RUN_OVERRIDES} {SMALL_OVERRIDES}"), []
    prepare_states = trainer.bonus.prepare_states
    monkeypatch.setattr(trainer.bonus, "prepare_states", lambda batch: calls.append(1) or prepare_states(batch))
    for _ in range(2):
        trainer.run_iteration(0)
    assert len(calls) == 2


def test_learn_does_not_use_features_of_another_rollout():
    metrics = []
    for scored_transitions in (transitions := make_random_transitions(0), make_random_transitions(1)):
        bonus = build_small_bonus("random_features")
        bonus.novelty(scored_transitions)
        metrics.append(bonus.learn(transitions, [make_full_minibatch(transitions)], torch.Generator()))
    torch.testing.assert_close(*metrics, rtol=0, atol=0)


def test_run_without_any_reward_is_rejected(run_cli_expecting_error):
    assert "streams.extrinsic.game=1" in run_cli_expecting_error("train paper=curiosity bonus=none")
