"""POKER: Vermorel and Mohri 2005, "Multi-armed bandit algorithms and empirical evaluation".

    price = m + delta * H * P[mu >= best m + delta],    mu ~ N(m, s^2 / n)
    delta = (best m - the m of rank sqrt(q)) / sqrt(q)

m, s and n are an arm's empirical mean, standard deviation and pull count. H is the number of remaining pulls and q the
number of arms tried. Where an arm has too few pulls to estimate m or s, the average over the other arms is imputed. The
rank is rounded up, since rank 1 gives delta = 0 and thus no exploration. Two arms are first pulled twice each, so that
s is defined.
"""

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

from repro.arrays import Float64Array
from repro.classic.bandits.testbed import ArmIterator, ArmStatistics, pull_round_robin


def compute_prices(statistics: ArmStatistics, remaining_pulls: int) -> Float64Array:
    """Return each arm's price [runs, arms] with H = `remaining_pulls`."""
    tried_mask = statistics.pull_counts > 0
    mean = _impute_mean(statistics.mean, tried_mask)
    standard_deviation = _impute_mean(np.sqrt(statistics.sample_variance), statistics.pull_counts > 1)
    sorted_means, sqrt_tried_count = np.sort(np.where(tried_mask, statistics.mean, -np.inf)), np.sqrt(tried_mask.sum(1))
    best_mean = sorted_means[:, -1:]
    reference_mean = sorted_means[statistics.run_indices, -np.ceil(sqrt_tried_count).astype(int), None]
    delta = (best_mean - reference_mean) / sqrt_tried_count[:, None]
    standard_error = (standard_deviation / np.sqrt(statistics.pull_counts.clip(min=1))).clip(min=1e-12)
    return mean + delta * remaining_pulls * ndtr((mean - best_mean - delta) / standard_error)


def run_poker(statistics: ArmStatistics, rng: Generator, horizon: int) -> ArmIterator:
    """Pull the arm with the highest price, in a run of `horizon` pulls."""
    yield from pull_round_robin(statistics, min(2, statistics.num_arms), rounds=2)
    while True:
        yield compute_prices(statistics, horizon - statistics.t + 1).argmax(1)


def _impute_mean(values: Float64Array, valid_mask: np.ndarray) -> Float64Array:
    return np.where(valid_mask, values, (values * valid_mask).sum(1, keepdims=True) / valid_mask.sum(1, keepdims=True))
