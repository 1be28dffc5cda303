"""A vectorized simulation of independent bandit problems. Arrays are [runs, arms].

The arms of each run are in random order, so an algorithm may break ties by index.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from repro.arrays import Float64Array, Int64Array


class ArmStatistics:
    """Running pull counts, reward means and sums of squared deviations, each [runs, arms]."""

    def __init__(self, num_runs: int, num_arms: int) -> None:
        self.run_indices, self.num_arms = np.arange(num_runs), num_arms
        self.t = 1  # 1-based index of the next pull
        self.pull_counts = np.zeros((num_runs, num_arms))
        self.mean = np.ones((num_runs, num_arms))  # 1 before an arm's first pull, as in Kuleshov and Precup
        self.squared_deviations = np.zeros((num_runs, num_arms))
        self.last_reward = np.zeros(num_runs)

    def record_pull(self, arm: Int64Array, reward: Float64Array) -> None:
        """Update the statistics of `arm` [runs] with `reward` [runs], by Welford's algorithm."""
        index = self.run_indices, arm
        pull_counts, old_mean = self.pull_counts[index] + 1, self.mean[index]
        new_mean = np.where(pull_counts == 1, reward, old_mean + (reward - old_mean) / pull_counts)
        self.squared_deviations[index] += (reward - old_mean) * (reward - new_mean)
        self.pull_counts[index], self.mean[index], self.last_reward = pull_counts, new_mean, reward
        self.t += 1

    @property
    def sample_variance(self) -> Float64Array:
        """The unbiased reward variance; 0 for an arm with fewer than two pulls."""
        return self.squared_deviations / (self.pull_counts - 1).clip(min=1)

    @property
    def success_counts(self) -> Float64Array:
        """The number of rewards equal to 1, for Bernoulli arms."""
        return np.rint(self.mean * self.pull_counts)


ArmIterator = Iterator[Int64Array]
BanditAlgorithm = Callable[[ArmStatistics, Generator], ArmIterator]


def pull_round_robin(statistics: ArmStatistics, num_arms: int, rounds: int = 1) -> ArmIterator:
    """Yield each of the first `num_arms` arms in order, `rounds` times."""
    for pull in range(num_arms * rounds):
        yield np.full(len(statistics.run_indices), pull % num_arms)


@dataclass(frozen=True)
class BanditResult:
    """The regret of one algorithm on a batch of bandit problems."""

    regret: Float64Array
    """[runs]: the sum over pulls of the best arm's true mean minus the pulled arm's."""
    regret_curve: Float64Array
    """[steps]: the cumulative regret, averaged over runs."""
    best_arm_fraction: float
    """The fraction of runs whose last pull was of the best arm."""


def run_bandits(
    algorithm: BanditAlgorithm,
    means: Float64Array,
    standard_deviations: Float64Array | None,
    steps: int,
    rng: Generator,
) -> BanditResult:
    """Run `algorithm` for `steps` pulls on arms with true `means` [runs, arms].

    Rewards are Gaussian with `standard_deviations` [runs, arms], or Bernoulli if that is None.
    """
    statistics, gaps = ArmStatistics(*means.shape), means.max(1, keepdims=True) - means
    arm_iterator, step_regret = algorithm(statistics, rng), np.zeros(steps)
    for step in range(steps):
        arm = next(arm_iterator)
        index = statistics.run_indices, arm
        if standard_deviations is None:
            statistics.record_pull(arm, (rng.random(len(arm)) < means[index]).astype(float))
        else:
            statistics.record_pull(arm, means[index] + standard_deviations[index] * rng.standard_normal(len(arm)))
        step_regret[step] = gaps[index].mean()
    return BanditResult((gaps * statistics.pull_counts).sum(1), step_regret.cumsum(), float((gaps[index] == 0).mean()))
