from functools import partial

import numpy as np
import pytest

from repro.classic.bandits import gittins, heuristics, poker, posterior, ucb
from repro.classic.bandits.testbed import ArmStatistics, run_bandits
from repro.classic.experiments import bandits

RUN_COUNT = 20_000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def make_statistics(*rewards_by_arm, runs=1):
    statistics = ArmStatistics(runs, len(rewards_by_arm))
    for arm, rewards in enumerate(rewards_by_arm):
        for reward in rewards:
            statistics.record_pull(np.full(runs, arm), np.full(runs, float(reward)))
    return statistics


def measure_arm_frequencies(arm_iterator, arms, skipped_pulls=0):
    """Return the fraction of runs that pull each arm, after `skipped_pulls` pulls that are not recorded."""
    for _ in range(skipped_pulls):
        next(arm_iterator)
    pulled_arms = next(arm_iterator)
    return np.bincount(pulled_arms, minlength=arms) / len(pulled_arms)


def test_arm_statistics_track_mean_and_unbiased_variance():
    statistics = make_statistics([1, 2, 6], [0.5], [])
    assert (statistics.mean.tolist(), statistics.sample_variance.tolist(), statistics.t) == (
        [[3, 0.5, 1]],
        [[7, 0, 0]],
        5,
    )


def test_regret_uses_true_means(rng):
    def alternate_arms(statistics, rng):
        while True:
            yield np.array([statistics.t % 2])

    result = run_bandits(alternate_arms, np.array([[0.75, 0.5]]), np.ones((1, 2)), 5, rng)
    assert result.regret_curve.tolist() == [0.25, 0.25, 0.5, 0.5, 0.75]
    assert (result.regret.tolist(), result.best_arm_fraction) == ([0.75], 0)


@pytest.mark.parametrize(
    ("algorithm", "skipped_pulls", "expected"),
    [
        (partial(heuristics.run_epsilon_greedy, epsilon=0.3), 0, [0.1, 0.8, 0.1]),
        (partial(heuristics.run_decaying_epsilon, c=0.8), 0, [0.2, 0.6, 0.2]),  # epsilon is 0.8 * 3 / 4
        (partial(heuristics.run_softmax, tau=0.5), 0, [0.090, 0.665, 0.245]),
        (partial(heuristics.run_pursuit, beta=0.5), 2, [1 / 12, 10 / 12, 1 / 12]),
    ],
)
def test_stochastic_algorithms_match_expected_arm_probabilities(algorithm, skipped_pulls, expected, rng):
    assert measure_arm_frequencies(
        algorithm(make_statistics([0], [1], [0.5], runs=RUN_COUNT), rng), 3, skipped_pulls
    ) == pytest.approx(expected, abs=0.01)


def test_optimistic_initial_value_counts_as_one_reward(rng):
    statistics = make_statistics([1, 1, 1], [0.2])
    assert next(heuristics.run_optimistic_initialization(statistics, rng, initial_value=2.5)) == 0  # 1.375 against 1.35
    assert next(heuristics.run_optimistic_initialization(statistics, rng, initial_value=2.7)) == 1  # 1.425 against 1.45


def test_reinforcement_comparison_prefers_arm_with_reward_above_baseline(rng):
    statistics = ArmStatistics(RUN_COUNT, 2)
    arm_iterator = heuristics.run_reinforcement_comparison(statistics, rng, alpha=0.5, beta=0.5)
    statistics.record_pull(first := next(arm_iterator), np.full(RUN_COUNT, 3.0))
    statistics.record_pull(
        second := next(arm_iterator), np.full(RUN_COUNT, 2.0)
    )  # equals the baseline, so the update is 0
    assert [(second == first).mean(), (next(arm_iterator) == first).mean()] == pytest.approx([0.731, 0.731], abs=0.01)


def test_ucb_bonuses_match_formulas():
    statistics = make_statistics([0.4, 0.6] * 499, [1])
    assert ucb.compute_ucb1_bonus(statistics, statistics.pull_counts)[0] == pytest.approx([0.11766, 3.71692], abs=1e-5)
    assert ucb.compute_tuned_bonus(statistics, statistics.pull_counts)[0] == pytest.approx([0.02973, 1.31413], abs=1e-5)


@pytest.mark.parametrize("name", ["softmax", "ucb1", "ucb1_tuned"])
def test_regret_matches_kuleshov_and_precup(name, rng):
    algorithm = bandits.build_algorithms(bandits.find_closest_setting(10, 0.01), 0.01, 1000)[name]
    means = rng.random((300, 10))
    regret = run_bandits(algorithm, means, np.full_like(means, 0.01), 1000, rng).regret.mean()
    assert regret == pytest.approx({"softmax": 4.18, "ucb1": 127, "ucb1_tuned": 34.7}[name], rel=0.05)


def test_poker_information_value_scales_with_remaining_pulls():
    statistics = make_statistics([0.9, 1.1], [-0.5, 1.5], [])
    # delta is 0.3536, the standard errors are 0.1, 1 and 0.7778, and the untried arm's imputed mean is 0.75.
    assert poker.compute_prices(statistics, 0).tolist() == [[1, 0.5, 0.75]]
    assert poker.compute_prices(statistics, 10)[0] == pytest.approx([1.0007, 1.1954, 1.5239], abs=1e-3)


def test_thompson_sampling_matches_posterior_probability_of_best_arm(rng):
    assert measure_arm_frequencies(posterior.run_beta_thompson(make_statistics([1], [0], runs=RUN_COUNT), rng), 2)[
        0
    ] == pytest.approx(5 / 6, abs=0.01)
    gaussian = posterior.run_gaussian_thompson(make_statistics([1, 1], [0, 0], runs=RUN_COUNT), rng, sigma=1)
    assert measure_arm_frequencies(gaussian, 2, skipped_pulls=2)[0] == pytest.approx(0.841, abs=0.01)


def test_bayes_ucb_and_kl_ucb_indices_match_formulas():
    assert posterior.compute_beta_quantile(np.array([1.0, 0]), np.ones(2), 100) == pytest.approx([0.99**0.5, 0.9])
    # At t = 10, Student's quantiles for 1 and 6 degrees of freedom are 3.078 and 1.440.
    assert posterior.compute_student_quantiles(make_statistics([0, 2], range(7)))[0] == pytest.approx(
        [4.078, 4.176], abs=1e-3
    )
    assert posterior.compute_kl_bound(np.zeros(1), np.array([2.0]), 100) == pytest.approx(0.9, abs=1e-4)


def test_beta_gittins_indices_match_reference_values():
    assert gittins.compute_beta_indices(3, 0.8)[2, 1] == pytest.approx(0.6714, abs=2e-4)
    indices = gittins.compute_beta_indices(3, 0.9)
    assert [indices[0, 0], indices[1, 0], indices[0, 1]] == pytest.approx([0.7029, 0.8001, 0.5001], abs=2e-4)
    # Both arms have mean 0.5, and the arm with fewer pulls has the higher index.
    assert next(gittins.run_beta_gittins(make_statistics([1, 0], []), None, indices)) == 1


def test_gaussian_gittins_bonus_is_asymptotically_proportional_to_one_over_n():
    # For large n the mean is a random walk with steps of 1 / n, and this is its optimal stopping boundary in steps.
    assert 1000 * gittins.compute_gaussian_bonuses(0.99)[-1] == pytest.approx(
        1 / np.sqrt(-2 * np.log(0.99)) - 0.5826, rel=0.1
    )
