"""Bandit heuristics, following Kuleshov and Precup 2014, "Algorithms for multi-armed bandit problems".

m is an arm's empirical mean, n its pull count, p its selection probability, K the number of arms and t the pull index.
"""

import numpy as np
from numpy.random import Generator

from repro.classic.action_selection import randomize_actions, sample_boltzmann, sample_categorical
from repro.classic.bandits.testbed import ArmIterator, ArmStatistics


def run_epsilon_greedy(statistics: ArmStatistics, rng: Generator, epsilon: float) -> ArmIterator:
    """Pull a uniformly random arm with probability `epsilon`, and otherwise argmax m."""
    while True:
        yield randomize_actions(statistics.mean.argmax(1), statistics.num_arms, epsilon, rng)


def run_decaying_epsilon(statistics: ArmStatistics, rng: Generator, c: float) -> ArmIterator:
    """Run epsilon-greedy with epsilon = min(1, `c` K / t) (Auer, Cesa-Bianchi and Fischer 2002)."""
    while True:
        yield randomize_actions(
            statistics.mean.argmax(1), statistics.num_arms, c * statistics.num_arms / statistics.t, rng
        )


def run_softmax(statistics: ArmStatistics, rng: Generator, tau: float) -> ArmIterator:
    """Sample arms with p proportional to exp(m / `tau`)."""
    while True:
        yield sample_boltzmann(statistics.mean, tau, rng)


def run_optimistic_initialization(statistics: ArmStatistics, rng: Generator, initial_value: float) -> ArmIterator:
    """Pull argmax (`initial_value` + n m) / (1 + n): the initial value counts as one reward (Sutton and Barto 1998)."""
    while True:
        yield ((initial_value + statistics.pull_counts * statistics.mean) / (1 + statistics.pull_counts)).argmax(1)


def run_pursuit(statistics: ArmStatistics, rng: Generator, beta: float) -> ArmIterator:
    """Sample from p, initially uniform, with the update p += `beta` (1[argmax m] - p) (Thathachar and Sastry 1985)."""
    probabilities = np.full_like(statistics.mean, 1 / statistics.num_arms)
    while True:
        yield sample_categorical(probabilities, rng)
        probabilities *= 1 - beta
        probabilities[statistics.run_indices, statistics.mean.argmax(1)] += beta


def run_reinforcement_comparison(statistics: ArmStatistics, rng: Generator, alpha: float, beta: float) -> ArmIterator:
    """Sample from p = softmax(h) (Sutton 1984).

    After reward r, h[arm] += `beta` (r - baseline) and baseline += `alpha` (r - baseline).
    """
    preferences, baseline = np.zeros_like(statistics.mean), np.ones(len(statistics.run_indices))
    while True:
        yield (arm := sample_boltzmann(preferences, 1.0, rng))
        advantage = statistics.last_reward - baseline
        preferences[statistics.run_indices, arm] += beta * advantage
        baseline += alpha * advantage
