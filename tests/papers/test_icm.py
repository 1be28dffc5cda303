"""ICM's networks, losses and baselines."""

from dataclasses import replace

import pytest
import torch
from rollouts import (
    CPU,
    build_bonus,
    find_trained_modules,
    get_sequences,
    make_full_minibatch,
    make_random_transitions,
    make_transitions,
)
from torch.nn import functional

from repro.config import load_train_settings
from repro.emulators import mario
from repro.envs.spaces import Spaces
from repro.learners.cores import Lstm
from repro.runs.builders import make_policy

PAPER_SPACES = Spaces((4, 42, 42), (1, 42, 42), 14, "mario")


@pytest.mark.parametrize(
    ("game", "skip", "eta", "entropy", "extrinsic_weight", "steps"),
    [("mario", 12, 0.2, 0.0005, 0, 1_500_000), ("doom_sparse", 4, 0.01, 0.01, 1, 9_000_000)],
)
def test_paper_settings_match_official_code(game, skip, eta, entropy, extrinsic_weight, steps):
    settings = load_train_settings(["paper=icm", "budget=paper", f"env={game}"])
    learner, (stream,) = settings.learner, settings.streams.values()
    assert (settings.protocol.skip, settings.protocol.observation_shape) == (skip, (4, 42, 42))
    assert (settings.bonus.eta, settings.bonus.beta, learner.entropy_weight) == (eta, 0.2, entropy)
    assert (learner.name, settings.num_envs, learner.rollout_steps, learner.gae_lambda) == ("a2c", 20, 20, 1)
    assert (stream.game, stream.bonus, stream.clip, stream.discount, stream.episodic) == (
        extrinsic_weight,
        1,
        1,
        0.99,
        True,
    )
    assert (learner.value_weight, learner.normalize_advantages, stream.divide_by) == (0.25, False, None)
    assert settings.stop_condition == (steps * skip, None)


def test_parameter_counts_match_paper():
    encoder = 4 * 32 * 9 + 32 + 3 * (32 * 32 * 9 + 32)
    policy, icm = (
        make_policy(load_train_settings(["paper=icm"]), PAPER_SPACES, CPU),
        build_bonus("paper=icm", spaces=PAPER_SPACES),
    )
    sizes = [sum(weight.numel() for weight in network.parameters()) for network in (policy, icm)]
    assert sizes == [encoder + 545 * 1024 + 257 * 15, encoder + 577 * 256 + 257 * 14 + 303 * 256 + 257 * 288]
    torch.testing.assert_close(icm.forward_model.hidden.weight.norm(dim=1), torch.full([256], 0.01))


def test_lstm_matches_torch_with_forget_bias_of_one():
    torch.manual_seed(0)
    lstm, cell, x = Lstm(3, 4), torch.nn.LSTMCell(3, 4), torch.randn(5, 2, 3)
    reordered = lstm.gates.weight.view(4, 4, 7)[[0, 2, 1, 3]].flatten(0, 1)
    bias = torch.tensor([0.0, 1, 0, 0]).repeat_interleave(4)
    cell.load_state_dict(
        {"weight_hh": reordered[:, :4], "weight_ih": reordered[:, 4:], "bias_ih": bias, "bias_hh": 0 * bias}
    )
    episode_starts, hidden_state = torch.zeros(5, 2, dtype=torch.bool), torch.randn(2, 8)
    episode_starts[3, 1] = True
    outputs, state = lstm(x, hidden_state, episode_starts)[0], hidden_state.chunk(2, 1)
    for t in range(5):
        state = cell(x[t], tuple(tensor * ~episode_starts[t, :, None] for tensor in state))
        torch.testing.assert_close(outputs[t], state[0])


def test_intrinsic_reward_is_eta_times_half_squared_error():
    icm, transitions = build_bonus("paper=icm bonus.eta=0.3"), make_random_transitions(0)

    def encode(x):
        x = x / 255
        for layer in icm.encoder.layers:
            x = functional.elu(functional.conv2d(x, layer.weight, layer.bias, stride=2, padding=1))
        return x.permute(0, 2, 3, 1).flatten(1)

    inputs = torch.cat([encode(transitions.before), functional.one_hot(transitions.actions.flatten(), 5)], 1)
    errors = icm.forward_model.output(icm.forward_model.hidden(inputs).relu()) - encode(transitions.after)
    torch.testing.assert_close(icm.novelty(transitions), 0.15 * errors.square().sum(1).view(5, 3))


def test_both_losses_train_encoder():
    icm = build_bonus("paper=icm")
    loss, metrics = icm.compute_loss(*get_sequences(make_random_transitions(0)), None)
    assert find_trained_modules(metrics["inverse_nats"], icm) == {"encoder", "inverse_model"}
    assert find_trained_modules(metrics["forward_half_sse"], icm) == {"encoder", "forward_model"}
    torch.testing.assert_close(loss, 0.8 * metrics["inverse_nats"] + 0.2 * metrics["forward_half_sse"])


def test_forward_loss_has_gradient_through_both_observations():
    icm, features = build_bonus("paper=icm"), torch.randn(2, 1, 288, requires_grad=True)
    icm.compute_forward_loss(*features, torch.zeros(1, dtype=torch.int64)).backward()
    assert features.grad.any(2).all()


@pytest.mark.parametrize("name", ["icm", "icm_pixels", "inverse_loss"])
def test_last_step_of_episode_uses_current_observation_as_next(name):
    bonus, transitions = build_bonus(f"paper=icm bonus={name}"), make_random_transitions(0)
    with_episode_end, with_repeated_observation = (
        replace(transitions, ended=transitions.ended.clone()),
        replace(transitions, observations=transitions.observations.clone()),
    )
    with_episode_end.ended[2, 1], with_repeated_observation.observations[3, 1] = True, transitions.observations[2, 1]
    expected = bonus.novelty(transitions).clone()
    assert expected[2, 1] != bonus.novelty(with_repeated_observation)[2, 1]
    expected[2, 1] = bonus.novelty(with_repeated_observation)[2, 1]
    torch.testing.assert_close(bonus.novelty(with_episode_end), expected, rtol=1e-6, atol=0)


@pytest.mark.parametrize(("name", "max_ratio"), [("icm", 0.7), ("icm_pixels", 0.3), ("inverse_loss", 0.3)])
def test_intrinsic_reward_decreases_on_trained_transitions(name, max_ratio):
    overrides = f"paper=icm bonus={name} bonus.channels=[8,8,32] bonus.optimizer.learning_rate=2e-3"
    bonus, transitions = build_bonus(overrides + " bonus.beta=0.8" * (name == "icm")), make_random_transitions(0)
    before = bonus.novelty(transitions).mean()
    bonus.learn(transitions, [make_full_minibatch(transitions)] * 80, torch.Generator())
    assert bonus.novelty(transitions).mean() < max_ratio * before


def test_shuffled_steps_and_whole_sequences_have_equal_loss():
    transitions, losses = make_random_transitions(0), []
    for minibatch in (make_full_minibatch(transitions), torch.randperm(15)[:, None]):
        icm = build_bonus("paper=icm")
        losses.append(icm.learn(transitions, [minibatch], torch.Generator()))
    torch.testing.assert_close(*losses)


def test_x_position_rewards_displacement_except_across_pipes_levels_and_resets():
    x = torch.tensor([250, 260, 255, 40, 50, 52, 60])
    ram, ended = torch.zeros(7, 1, 2048, dtype=torch.uint8), torch.tensor([[False]] * 5 + [[True]])
    ram[:, 0, mario.X_PAGE], ram[:, 0, mario.X], ram[5:, 0, mario.STAGE] = x // 256, x % 256, 1
    oracle = build_bonus("bonus=x_position", spaces=PAPER_SPACES)
    assert oracle.novelty(make_transitions(torch.zeros(7, 1), ended=ended, ram=ram))[:, 0].tolist() == [
        10,
        -5,
        0,
        10,
        0,
        0,
    ]
