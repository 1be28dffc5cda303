"""Q-learning (Watkins 1989), with undirected exploration or with a frequency bonus (after Thrun 1992).

    Q(s, a) += learning rate * (r + g max(Q + B)(s') - Q(s, a)),    B = weight / sqrt(1 + visit count)

Actions are selected from Q + B. The bonus is part of the target, so that it propagates to distant states.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from repro.arrays import Float64Array, Int64Array
from repro.classic.action_selection import randomize_actions, sample_boltzmann, select_greedy
from repro.classic.tabular.mdp import ActionIterator, TransitionStatistics
from repro.classic.tabular.planning import DISCOUNT

LEARNING_RATE = 0.1


def run_epsilon_greedy(statistics: TransitionStatistics, rng: Generator, epsilon: float) -> ActionIterator:
    """Run Q-learning that takes a uniformly random action with probability `epsilon`."""
    return run_q_learning(
        statistics, lambda values: randomize_actions(select_greedy(values, rng), values.shape[1], epsilon, rng)
    )


def run_boltzmann(statistics: TransitionStatistics, rng: Generator, temperature: float) -> ActionIterator:
    """Run Q-learning that samples actions from softmax(Q / `temperature`)."""
    return run_q_learning(statistics, lambda values: sample_boltzmann(values, temperature, rng))


def run_frequency_bonus(statistics: TransitionStatistics, rng: Generator, weight: float) -> ActionIterator:
    """Run greedy Q-learning with a frequency bonus of coefficient `weight`."""
    return run_q_learning(statistics, lambda values: select_greedy(values, rng), weight)


def run_q_learning(
    statistics: TransitionStatistics, select_action: Callable[[Float64Array], Int64Array], bonus_weight: float = 0
) -> ActionIterator:
    """Run Q-learning, where `select_action` maps Q + B [runs, A] to actions [runs]."""
    q = np.zeros_like(statistics.visit_counts)

    def compute_action_values() -> Float64Array:
        return statistics.get_current_rows(q) + bonus_weight / np.sqrt(
            1 + statistics.get_current_rows(statistics.visit_counts)
        )

    while True:
        action = select_action(compute_action_values())
        index = statistics.run_indices, statistics.state, action
        yield action
        q[index] += LEARNING_RATE * (statistics.last_reward + DISCOUNT * compute_action_values().max(1) - q[index])
