from functools import partial

import numpy as np
import pytest

from repro.classic.experiments.lock import count_episodes_per_method
from repro.classic.tabular import beb, information, intervals, known_pairs, q_learning, recency, tasks
from repro.classic.tabular.lock import DEAD, CombinationLock
from repro.classic.tabular.mdp import Mdp, run_agents
from repro.classic.tabular.pcid import Decoder
from repro.classic.tabular.planning import run_policy_iteration


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def run_two_armed_mdp(agent, steps, rewards=(1, 0.5)):
    """Return the reward at each step of a single-state MDP whose two actions have `rewards`."""
    mdp = Mdp(np.ones(1), np.ones((1, 2, 1)), np.reshape(rewards, (1, 2, 1)))
    return run_agents(agent, mdp, 1, steps, np.random.default_rng(0)).rewards[:, 0]


def find_suboptimal_steps(agent, steps):
    """Return the 1-based steps that take the worse action, except the first two, whose order is a random tie-break."""
    return [step for step, reward in enumerate(run_two_armed_mdp(agent, steps), 1) if reward < 1 and step > 2]


def test_tasks_have_expected_optimal_returns():
    mdps = tasks.make_river_swim(), tasks.make_six_arms(), tasks.make_chain(), tasks.make_robot()
    assert all(np.allclose(mdp.transitions.sum(2), 1) for mdp in mdps)
    totals = [mdp.compute_optimal_return(steps) for mdp, steps in zip(mdps, (5000, 5000, 1000), strict=False)]
    assert totals == pytest.approx([3.34e6, 29.4e6, 3666], rel=2e-3)


def test_policy_iteration_returns_exact_q_values():
    transitions = np.array([[[[1.0, 0], [0, 1]], [[0, 1], [1, 0]]]])
    q = run_policy_iteration(np.array([[[1.0, 0], [2, 0]]]), transitions, np.zeros((1, 2, 2)))
    assert q.ravel() == pytest.approx([37.1, 38, 40, 36.1])


def test_q_learning_update_uses_learning_rate():
    observed_values = []

    def select_first_action(values):
        observed_values.append(values[0, 0])
        return np.zeros(1, int)

    run_two_armed_mdp(lambda statistics, rng: q_learning.run_q_learning(statistics, select_first_action), 3)
    assert observed_values == pytest.approx([0, 0.1, 0.1995])


@pytest.mark.parametrize(
    ("agent", "expected_fallen_fraction"),
    [
        (partial(q_learning.run_epsilon_greedy, epsilon=0), 0.75),
        (partial(q_learning.run_epsilon_greedy, epsilon=0.1), 0),
        (partial(q_learning.run_boltzmann, temperature=0.5), 0),
    ],
)
def test_only_greedy_q_learning_stays_in_fallen_state(agent, expected_fallen_fraction, rng):
    fallen = run_agents(agent, tasks.make_robot(), 400, 600, rng).states[-200:] == tasks.FALLEN
    assert fallen.all(0).mean() == pytest.approx(expected_fallen_fraction, abs=0.06)


def test_frequency_bonus_affects_action_selection_and_target():
    observed_values = []

    def select_first_action(values):
        observed_values.append(values[0].tolist())
        return np.zeros(1, int)

    run_two_armed_mdp(
        lambda statistics, rng: q_learning.run_q_learning(statistics, select_first_action, bonus_weight=2), 2
    )
    assert observed_values == [[2, 2], [pytest.approx(0.1 * (1 + 0.95 * 2) + 2**0.5), 2]]


def test_recency_bonus_revisits_action_periodically():
    # 0.21 sqrt(steps) exceeds the gap of 0.5 after 6 steps.
    assert set(np.diff(find_suboptimal_steps(partial(recency.run_recency_bonus, weight=0.21), 40))) == {7}


@pytest.mark.parametrize(
    "agent", [partial(known_pairs.run_r_max, m=4, max_reward=2), partial(known_pairs.run_e3, m=4, threshold=0.1)]
)
def test_known_pairs_are_not_explored_further(agent):
    rewards = run_two_armed_mdp(agent, 30)
    assert (rewards[:8].sum(), rewards[8:].min()) == (6, 1)


@pytest.mark.parametrize(("threshold", "reward"), [(0.01, 6), (1, 0)])
def test_e3_explores_only_if_escape_probability_exceeds_threshold(threshold, reward, rng):
    # Action 0 returns to the initial state with reward 0.001. Action 1 advances, and has reward 6 in the last state.
    transitions, rewards = np.zeros((2, 4, 2, 4))
    transitions[:, 0, 0], transitions[range(4), 1, [1, 2, 3, 3]], rewards[:, 0, 0], rewards[3, 1, 3] = 1, 1, 0.001, 6
    result = run_agents(
        partial(known_pairs.run_e3, m=2, threshold=threshold), Mdp(np.eye(4)[0], transitions, rewards), 5, 80, rng
    )
    assert result.rewards[-1] == pytest.approx(reward, abs=0.01)


def test_mbie_moves_half_of_radius_from_worst_successors_to_best():
    optimistic = intervals.compute_optimistic_transitions(
        np.array([[[[0.5, 0.1, 0.4]]]]), np.array([[[0.6]]]), np.array([[5.0, 1, 9]])
    )
    assert optimistic.ravel() == pytest.approx([0.3, 0, 0.7])


def test_mbie_eb_bonus_is_inverse_square_root_of_count():
    # 0.5 + 1 / sqrt(n) exceeds 1 + 1 / sqrt(m) at m = 5 for n = 1, and at m = 24 for n = 2.
    assert find_suboptimal_steps(partial(intervals.run_mbie_eb, c=0.5, max_reward=2), 60) == [7, 27]


def test_beb_bonus_is_inverse_count():
    # With the prior's count, 0.5 + 2.9 / (2 + n) exceeds 1 + 2.9 / (2 + m) at (n, m) = (0, 2), (1, 5), (2, 11).
    rewards = run_two_armed_mdp(partial(beb.run_beb, beta=2.9, rewards=np.array([[[1], [0.5]]])), 30)
    assert (np.flatnonzero(rewards < 1) + 1).tolist() == [3, 7, 14]


def test_still_precup_policy_without_predictive_gain_is_softmax():
    policy = information.compute_policy_update(np.array([1.0, 0]), np.zeros(2), np.full(2, 0.5), alpha=2, lam=4)
    assert policy == pytest.approx([0.6225, 0.3775], abs=1e-4)


def test_still_precup_policy_without_reward_prefers_predictable_action():
    transitions = np.array([[[[0, 1], [0.5, 0.5]], [[1, 0], [0.5, 0.5]]]])
    policy = np.full((1, 2, 2), 0.5)
    gain = information.compute_predictive_gain(information.compute_occupancy(policy, transitions), transitions)
    assert gain[0, 0] == pytest.approx([np.log(2), 0])
    improved = information.improve_policy(policy, np.zeros((1, 2, 2)), transitions, alpha=1, lam=1)
    assert improved[0, :, 0] == pytest.approx(0.5 + 0.1 * (2 / 3 - 0.5))


def test_random_policy_passes_each_lock_level_with_probability_one_half(rng):
    lock, states = CombinationLock(3, None, rng), np.zeros(20_000, int)
    for level in range(3):
        states = lock.step(level, states, rng.integers(4, size=len(states)))
    assert [(states != DEAD).mean(), lock.sample_rewards(states).mean()] == pytest.approx([1 / 8, 1 / 16], abs=0.007)


@pytest.mark.parametrize("sigma", [None, 0.1])
def test_pcid_decoder_recovers_latent_states(sigma, rng):
    lock, actions = CombinationLock(10, sigma, rng), rng.integers(4, size=500)
    latent_states = lock.step(0, np.zeros(500, int), actions)
    decoded = Decoder.fit(lock.sample_observations(latent_states), np.eye(4)[actions], rng)(
        lock.sample_observations(latent_states)
    )
    assert len(set(zip(latent_states, decoded, strict=True))) == len(set(decoded)) == 3


def test_pcid_solves_lock_that_epsilon_greedy_does_not(rng):
    pcid, optimistic, epsilon_greedy = count_episodes_per_method(CombinationLock(20, None, rng), 25_000, rng)
    assert (pcid, epsilon_greedy) == (pytest.approx(19_500, rel=0.05), np.inf)
    assert optimistic < 2000
