import math

import gymnasium
import numpy as np
import pytest
import torch

from repro.classic.deep import empowerment, parameter_noise, soft, vime
from repro.classic.deep.builders import CPU, build_trainer, iterate_rollouts, make_dqn_settings, make_stream, seed_torch
from repro.classic.deep.gaussian import GaussianActor
from repro.classic.deep.networks import predict_outputs
from repro.classic.deep.task_emulator import make_task_env
from repro.classic.deep.tasks import Chain, Grid, MountainCar
from repro.classic.experiments import empowerment as empowerment_study
from repro.classic.experiments import noise as noise_study
from repro.classic.experiments import soft as soft_study
from repro.classic.experiments import vime as vime_study
from repro.envs.spaces import Spaces
from repro.learners.on_policy import OnPolicyLearner
from repro.learners.replay import Sample
from repro.nn.categorical import gather_log_probs


@pytest.fixture(autouse=True)
def rng():
    with seed_torch(np.random.default_rng(1)):
        yield np.random.default_rng(0)


def test_chain_returns_at_both_ends():
    env = make_task_env(Chain(6), 2)
    env.reset(torch.arange(2))
    assert env.observation[0].flatten().tolist() == [255, 255, 0, 0, 0, 0]
    steps = [env.step(torch.tensor([Chain.RIGHT, Chain.LEFT])) for _ in range(14)]
    assert [bool(step.ended.any()) for step in steps] == [False] * 13 + [True]
    assert (steps[-1].score * Chain.REWARD_SCALE).tolist() == pytest.approx([10, 0.013])


def test_mountain_car_matches_gymnasium():
    car, reference_env = MountainCar(), gymnasium.make("MountainCarContinuous-v0").unwrapped
    reference_env.state = np.array([-1.1, -0.05])
    state, terminated, min_position = reference_env.state[None], False, 0
    while not terminated:
        action = 20 if state[0, 1] > 0 else 0
        expected, _, terminated, *_ = reference_env.step(car.FORCES[[action]])
        state, rewards = car.step(state, np.array([action]))
        assert (state[0], rewards[0]) == (pytest.approx(expected, abs=1e-4), terminated)
        min_position = min(min_position, state[0, 0])
    assert min_position == -1.2


def test_sigma_adapts_to_epsilon_greedy_kl_threshold():
    assert parameter_noise.compute_kl_threshold(0.1, 2) == pytest.approx(0.05129, abs=1e-5)
    assert parameter_noise.adapt_sigma(2, torch.tensor([0.01, 0.02, 0.03, 0.2]), 0.05) == pytest.approx(2 * 1.01**2)
    assert parameter_noise.adapt_sigma(2, torch.tensor([0.06]), 0.05) == pytest.approx(2 / 1.01)


def test_perturbed_mlp_applies_separate_perturbation_per_env():
    mlp = parameter_noise.PerturbedMlp([2, 2, 1])
    torch.nn.utils.vector_to_parameters(torch.tensor([1.0, 0, 0, 1, 0, 0, 2, 3, 0]), mlp.parameters())
    hidden_state = torch.tensor([[0.0] * 9, [0, 0, 0, 0, 0, 0, 1, 0, 0.5], [-9, 0, 0, 0, 0, 0, 0, 0, 0]])
    # The hidden activations are (1, 0) in the first two environments and (0, 1) in the third.
    assert mlp(torch.tensor([5.0, 1]).expand(1, 3, 2), hidden_state).flatten().tolist() == pytest.approx(
        [2, 3.5, 3], abs=1e-4
    )


def test_parameter_noise_ppo_trains_with_behaviour_perturbation():
    trainer, policy = noise_study.build_chain_trainer(parameter_noise.ParameterNoisePpo, Chain(4))
    trainer.learner.sigma, trainer.learner.train_on_minibatches = 1.0, lambda minibatches: {}
    list(iterate_rollouts(trainer, 1))
    rollout = trainer.rollout
    assert (rollout.hidden_states == rollout.hidden_states[0]).all()
    assert float(rollout.hidden_states[0].std()) == pytest.approx(1, abs=0.03)
    metrics = OnPolicyLearner.train_on_minibatches(
        trainer.learner, trainer.learner.sample_minibatches(trainer.generator)[:1]
    )
    assert float(metrics["kl_nats"]) == pytest.approx(0, abs=1e-6)
    unperturbed = predict_outputs(policy, rollout.observations[0])[0]
    assert (gather_log_probs(unperturbed, rollout.actions[0]) - rollout.log_probs[0]).abs().mean() > 0.2


@pytest.mark.slow
def test_dqn_reaches_end_of_long_chain_only_with_parameter_noise():
    def count_successes(learner_class):
        trainer, _ = noise_study.build_chain_trainer(learner_class, Chain(40))
        return sum(int((steps.score[-1] >= 1000).sum()) for steps in iterate_rollouts(trainer, 8))

    assert count_successes(noise_study.DqnLearner) == 0
    assert count_successes(parameter_noise.ParameterNoiseDqn) >= 10


def test_soft_value_approaches_maximum_as_alpha_decreases():
    q = torch.tensor([1.0, 2])
    assert [float(soft.compute_soft_value(q, alpha)) for alpha in (1, 0.5, 1e-3)] == pytest.approx(
        [2.3133, 2.0635, 2], abs=1e-4
    )
    assert float(soft.compute_policy_value(torch.log_softmax(q / 0.5, 0), q, 0.5)) == pytest.approx(2.0635, abs=1e-4)
    assert soft.compute_exact_q(Grid(["..G"]), 1e-6, 0.9).amax(1)[:2].tolist() == pytest.approx([-1.9, -1], abs=1e-4)


def test_soft_q_learning_converges_to_exact_soft_values(rng):
    metrics, _ = soft_study.train_agent(soft.SoftQLearner, 0.25, 6000, rng)
    assert (metrics["exact_value"], metrics["value"]) == (
        pytest.approx(-2.16, abs=0.005),
        pytest.approx(-2.16, abs=0.1),
    )


def test_sac_losses_match_hand_computed_values():
    network = soft.SacNetwork([Chain(2).observation_size, 2], entropy_fraction=0.98, initial_alpha=0.5)
    for mlp, outputs in ((network.actor, [0, math.log(3)]), *zip(network.critics, ([1, 4], [2, 3]), strict=True)):
        mlp.layers[0].bias.data = torch.tensor(outputs).float()
    trainer = build_trainer(
        soft.SacLearner, make_dqn_settings(replay_steps=100), make_stream(0.9), network, Chain(2), 1
    )
    observation, ones = torch.zeros(1, 1, 1, 2, dtype=torch.uint8), torch.ones(1)
    total, losses = trainer.learner.compute_loss(Sample(observation, observation, ones.long(), ones, 0.9 * ones, ones))
    # pi = (1/4, 3/4) has entropy 0.5623, so V = 2.5 + 0.2812, and the target is 3.5031.
    expected = {"q_mse": 0.4969**2 + 0.5031**2, "actor": -2.7812, "alpha": 0.5 * (0.5623 - 0.6793)}
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(expected, abs=1e-4)
    assert torch.autograd.grad(total, network.log_alpha)[0] < 0  # entropy below the target increases alpha


def test_gaussian_actor_assigns_bin_mass_to_each_force():
    actor = GaussianActor([1], np.array([-1.0, 0, 1]))
    actor.layers[0].bias.data += 0.5
    assert actor(torch.zeros(1)).exp().tolist() == pytest.approx([0.1587, 0.3413, 0.5], abs=1e-4)


def test_vime_information_gain_matches_kl_of_newton_step():
    rho, mu_gradient, rho_gradient = torch.zeros(1), torch.tensor([0.02]), torch.tensor([0.01])
    sigma = math.log(2)
    updated_posterior = torch.distributions.Normal(-0.02 * sigma**2, math.log1p(math.exp(-0.01 * 2 * sigma**2)))
    kl = torch.distributions.kl_divergence(updated_posterior, torch.distributions.Normal(0, sigma))
    assert float(vime.compute_information_gain(mu_gradient, rho_gradient, rho)) == pytest.approx(1.4414e-4, rel=1e-3)
    assert float(kl) == pytest.approx(1.4414e-4, rel=0.01)


def test_vime_normalizes_by_mean_of_recent_medians():
    bonus = vime.VimeBonus(Spaces((1, 1, 2), (1, 1, 2), 21, "mountain_car"), CPU, MountainCar.FORCES)
    assert bonus.rewards(None, torch.tensor([1.0, 2, 9])).tolist() == [0.5, 1, 4.5]
    assert bonus.rewards(None, torch.tensor([4.0, 6, 8])).tolist() == [1, 1.5, 2]


@pytest.mark.slow
def test_vime_reaches_mountain_car_goal(rng):
    assert max(vime_study.measure_success_rates(vime.VimeBonus, 12, rng)) > 0


def test_exact_empowerment_counts_reachable_cells():
    values = empowerment.compute_exact_empowerment(room := Grid(["." * 11] * 11), 5)
    assert np.exp(values[[0, 60]]) == pytest.approx([21, 61])
    assert set(empowerment.ascend_greedily(room, values)) == {60}


def test_variational_empowerment_matches_exact_value(rng, monkeypatch):
    monkeypatch.setattr(empowerment_study, "HORIZON", 2)
    learned = empowerment_study.estimate_empowerment(Grid(["....."]), 20_000, rng)
    assert np.exp(learned) == pytest.approx([3, 4, 5, 4, 3], rel=0.05)
