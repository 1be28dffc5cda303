"""Upper confidence bounds: Auer, Cesa-Bianchi and Fischer 2002, "Finite-time analysis of the multiarmed bandit
problem".

    UCB1:        m + sqrt(2 ln t / n)
    UCB1-Tuned:  m + sqrt(ln t / n * min(1/4, variance + sqrt(2 ln t / n)))

m is an arm's empirical mean, n its pull count and t the pull index. As published, both first pull each arm once.
Kuleshov and Precup's regrets are reproduced only without that round, with m initialized to 1 and n + 1 in place of n,
so both variants are implemented.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from repro.arrays import Float64Array
from repro.classic.bandits.testbed import ArmIterator, ArmStatistics, pull_round_robin


def compute_ucb1_bonus(statistics: ArmStatistics, n: Float64Array) -> Float64Array:
    """Return the UCB1 exploration bonus for pull counts `n` [runs, arms]."""
    return np.sqrt(2 * math.log(statistics.t) / n)


def compute_tuned_bonus(statistics: ArmStatistics, n: Float64Array) -> Float64Array:
    """Return the UCB1-Tuned exploration bonus for pull counts `n` [runs, arms]."""
    variance_bound = statistics.squared_deviations / n + compute_ucb1_bonus(statistics, n)
    return np.sqrt(math.log(statistics.t) / n * variance_bound.clip(max=0.25))


def run_ucb(
    statistics: ArmStatistics,
    rng: Generator,
    compute_bonus: Callable[[ArmStatistics, Float64Array], Float64Array],
    initial_round: bool = False,
) -> ArmIterator:
    """Pull argmax (m + `compute_bonus`). With `initial_round`, first pull each arm once; without it, use n + 1."""
    if initial_round:
        yield from pull_round_robin(statistics, statistics.num_arms)
    while True:
        yield (
            statistics.mean
            + compute_bonus(statistics, statistics.pull_counts if initial_round else statistics.pull_counts + 1)
        ).argmax(1)
