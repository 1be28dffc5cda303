"""Bandit algorithms that use a sample or a quantile of each arm's posterior.

Thompson sampling (Thompson 1933) pulls the arm with the largest posterior sample. Bayes-UCB (Kaufmann, Cappe and
Garivier 2012) pulls the arm with the largest quantile of level 1 - 1/t. A Bernoulli arm's posterior is Beta(1 +
successes, 1 + failures). A Gaussian arm has an improper flat prior, so it is first pulled until its posterior is
proper. m is an arm's empirical mean, n its pull count and t the pull index.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.special import betaincinv, rel_entr, stdtrit

from repro.arrays import Float64Array
from repro.classic.bandits.testbed import ArmIterator, ArmStatistics, pull_round_robin


def run_beta_thompson(statistics: ArmStatistics, rng: Generator) -> ArmIterator:
    """Run Thompson sampling on Bernoulli arms."""
    while True:
        successes = statistics.success_counts
        yield rng.beta(1 + successes, 1 + statistics.pull_counts - successes).argmax(1)


def run_gaussian_thompson(statistics: ArmStatistics, rng: Generator, sigma: float) -> ArmIterator:
    """Run Thompson sampling on Gaussian arms with known `sigma`, whose posterior is N(m, sigma^2 / n)."""
    yield from pull_round_robin(statistics, statistics.num_arms)
    while True:
        yield (
            statistics.mean
            + sigma / np.sqrt(statistics.pull_counts) * rng.standard_normal(statistics.mean.shape, np.float32)
        ).argmax(1)


def compute_student_quantiles(statistics: ArmStatistics) -> Float64Array:
    """Return m + sqrt(sample variance / n) * the Student's t quantile with n - 1 degrees of freedom, [runs, arms]."""
    pull_counts = statistics.pull_counts.astype(int)
    unique_counts, quantiles = np.flatnonzero(np.bincount(pull_counts.ravel())), np.zeros(statistics.t)
    quantiles[unique_counts] = stdtrit(unique_counts - 1, 1 - 1 / statistics.t)
    return statistics.mean + np.sqrt(statistics.sample_variance / pull_counts) * quantiles[pull_counts]


def run_gaussian_bayes_ucb(statistics: ArmStatistics, rng: Generator) -> ArmIterator:
    """Run Bayes-UCB on Gaussian arms with unknown variance."""
    yield from pull_round_robin(statistics, statistics.num_arms, rounds=2)
    while True:
        yield compute_student_quantiles(statistics).argmax(1)


def compute_beta_mean(successes: Float64Array, pull_counts: Float64Array, t: int) -> Float64Array:
    """Return the posterior mean, which is the index of the greedy baseline."""
    return (1 + successes) / (2 + pull_counts)


def compute_beta_quantile(successes: Float64Array, pull_counts: Float64Array, t: int) -> Float64Array:
    """Return the posterior quantile of level 1 - 1 / `t`, which is the Bayes-UCB index."""
    return betaincinv(1 + successes, 1 + pull_counts - successes, 1 - 1 / t)


def compute_kl_bound(successes: Float64Array, pull_counts: Float64Array, t: int) -> Float64Array:
    """Return the KL-UCB index (Garivier and Cappe 2011): the largest q with n KL(m, q) <= ln `t`, by bisection."""
    mean = successes / pull_counts.clip(min=1)
    bound, step_size = mean, (1 - mean) / 2
    for _ in range(16):
        candidate = bound + step_size
        is_feasible = pull_counts * (rel_entr(mean, candidate) + rel_entr(1 - mean, 1 - candidate)) <= math.log(t)
        bound, step_size = np.where(is_feasible, candidate, bound), step_size / 2
    return bound


def run_index_policy(
    statistics: ArmStatistics, rng: Generator, compute_index: Callable[[Float64Array, Float64Array, int], Float64Array]
) -> ArmIterator:
    """Pull the Bernoulli arm with the largest `compute_index(successes, pull_counts, t)`.

    Most (successes, pull count) pairs occur in many runs, so the index is computed once per unique pair.
    """
    while True:
        unique_keys, inverse_indices = np.unique(
            statistics.pull_counts * statistics.t + statistics.success_counts, return_inverse=True
        )
        pull_counts, successes = np.divmod(unique_keys, statistics.t)
        yield compute_index(successes, pull_counts, statistics.t)[inverse_indices].argmax(1)
