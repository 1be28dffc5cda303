"""Gittins indices: Gittins 1979, "Bandit processes and dynamic allocation indices".

An arm's index is the constant payoff L per step at which retiring and continuing have equal value. With discount g, the
advantage of continuing is

    A(state) = E[reward] - L + g E[max(0, A(next state))],

so the index is the root of A. Backward induction over a grid gives the root for every state. It starts 7 / (1 - g)
pulls beyond the last required state, where the discount weight is about 0.001.
"""

import math
from functools import cache

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from repro.arrays import Float64Array
from repro.classic.bandits.testbed import ArmIterator, ArmStatistics, pull_round_robin

_MAX_TABULATED_PULLS = 1000
"""For larger pull counts n, the Gaussian bonus is extrapolated as 1 / n."""


def compute_beta_indices(max_pulls: int, discount: float) -> Float64Array:
    """Return the indices [successes, failures] of a Bernoulli arm with a uniform prior, for up to `max_pulls` pulls."""
    payoffs, spacing = np.linspace(0, 1, 401, retstep=True)
    depth, indices = max_pulls + _get_lookahead(discount), np.zeros((max_pulls + 1, max_pulls + 1))
    advantage = ((1 + np.arange(depth + 1)[:, None]) / (2 + depth) - payoffs) / (1 - discount)
    for pull_count in reversed(range(depth)):
        successes = np.arange(pull_count + 1)
        success_probability = (1 + successes[:, None]) / (2 + pull_count)
        continuation = discount * advantage.clip(min=0)
        advantage = success_probability * (1 + continuation[1:] - continuation[:-1]) + continuation[:-1] - payoffs
        if pull_count <= max_pulls:
            root_index = (advantage <= 0).argmax(1)
            above, below = advantage[successes, root_index - 1], advantage[successes, root_index]
            indices[successes, pull_count - successes] = payoffs[root_index] + spacing * below / (above - below)
    return indices


@cache
def compute_gaussian_bonuses(discount: float) -> Float64Array:
    """Return a table whose entry n - 1 is (index - m) / sigma after n pulls with mean m, under a flat prior.

    The grid variable is z = (m - L) sqrt(n) / sigma, which one pull maps to z sqrt(1 + 1/n) + N(0, 1/n).
    """
    z, spacing = np.linspace(-8, 8, 3201, retstep=True)
    depth, bonuses = _MAX_TABULATED_PULLS + _get_lookahead(discount), []
    advantage = z / math.sqrt(depth) / (1 - discount)
    for n in range(depth - 1, 0, -1):
        continuation = gaussian_filter1d(advantage.clip(min=0), 1 / math.sqrt(n) / spacing, mode="nearest", truncate=6)
        advantage = z / math.sqrt(n) + discount * np.interp(z * math.sqrt(1 + 1 / n), z, continuation)
        bonuses.append(-np.interp(0, advantage, z) / math.sqrt(n))
    return np.array(bonuses[::-1][:_MAX_TABULATED_PULLS])


def run_beta_gittins(statistics: ArmStatistics, rng: Generator, indices: Float64Array) -> ArmIterator:
    """Pull the Bernoulli arm with the largest entry in `indices`, a table from `compute_beta_indices`."""
    while True:
        successes = statistics.success_counts.astype(int)
        yield indices[successes, statistics.pull_counts.astype(int) - successes].argmax(1)


def run_gaussian_gittins(statistics: ArmStatistics, rng: Generator, sigma: float, discount: float) -> ArmIterator:
    """Pull each arm once, then the arm with the largest index for reward standard deviation `sigma` and `discount`."""
    bonuses = sigma * compute_gaussian_bonuses(discount)
    yield from pull_round_robin(statistics, statistics.num_arms)
    while True:
        clipped_counts = statistics.pull_counts.clip(max=_MAX_TABULATED_PULLS)
        yield (
            statistics.mean + bonuses[clipped_counts.astype(int) - 1] * clipped_counts / statistics.pull_counts
        ).argmax(1)


def _get_lookahead(discount: float) -> int:
    return math.ceil(7 / (1 - discount))
