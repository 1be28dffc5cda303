"""R-max and E3, in which a state-action pair becomes *known* after m samples and its model is then frozen.

R-max (Brafman and Tennenholtz 2002) values an unknown pair at max reward / (1 - g), and acts greedily.

E3 (Kearns and Singh 2002) keeps two policies over the known pairs: one maximizes reward, and the other the discounted
probability of reaching an unknown pair. It follows the second while that probability exceeds a threshold. In a state
with unknown pairs it takes the least visited action.
"""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from repro.arrays import Float64Array
from repro.classic.action_selection import select_greedy
from repro.classic.tabular.mdp import ActionIterator, TransitionStatistics
from repro.classic.tabular.planning import DISCOUNT, run_policy_iteration


def run_r_max(statistics: TransitionStatistics, rng: Generator, m: int, max_reward: float) -> ActionIterator:
    """Run R-max with `m` samples per known pair."""
    for q in _iterate_q_values(statistics, m, unknown_value=max_reward / (1 - DISCOUNT)):
        yield select_greedy(statistics.get_current_rows(q), rng)


def run_e3(statistics: TransitionStatistics, rng: Generator, m: int, threshold: float) -> ActionIterator:
    """Run E3 with `m` samples per known pair, exploring while the discounted escape probability exceeds `threshold`."""
    exploitation = _iterate_q_values(statistics, m, unknown_value=0)
    exploration = _iterate_q_values(statistics, m, unknown_value=1, reward_weight=0)
    for exploitation_q, exploration_q in zip(exploitation, exploration, strict=True):
        visit_counts = statistics.get_current_rows(statistics.visit_counts)
        escape_probabilities = statistics.get_current_rows(exploration_q)
        action_values = np.where(
            escape_probabilities.max(1, keepdims=True) > threshold,
            escape_probabilities,
            statistics.get_current_rows(exploitation_q),
        )
        yield select_greedy(np.where(visit_counts.min(1, keepdims=True) < m, -visit_counts, action_values), rng)


def _iterate_q_values(
    statistics: TransitionStatistics, m: int, unknown_value: float, reward_weight: float = 1
) -> Iterator[Float64Array]:
    """Yield Q [runs, S, A] before each step. A run replans only when one of its pairs becomes known."""
    rewards = np.full_like(statistics.visit_counts, unknown_value)
    transitions = np.zeros_like(statistics.transition_counts)
    q, known_mask = rewards.copy(), np.zeros(rewards.shape, bool)
    while True:
        if (newly_known := ~known_mask & (statistics.visit_counts >= m)).any():
            mean_rewards, frequencies = statistics.estimate_model()
            rewards[newly_known] = reward_weight * mean_rewards[newly_known]
            transitions[newly_known] = frequencies[newly_known]
            known_mask[newly_known] = True
            changed_runs = newly_known.any((1, 2))
            q[changed_runs] = run_policy_iteration(rewards[changed_runs], transitions[changed_runs], q[changed_runs])
        yield q
