"""The recency bonus of Dyna-Q+: Sutton 1990, "Integrated architectures for learning, planning, and reacting".

The agent acts greedily in the learned model, with rewards R + weight * sqrt(steps since the pair's last visit). Dyna
performs a few backups per step, whereas this plans to convergence. An unvisited pair is modelled as a self-loop.
"""

import numpy as np
from numpy.random import Generator

from repro.classic.action_selection import select_greedy
from repro.classic.tabular.mdp import ActionIterator, TransitionStatistics
from repro.classic.tabular.planning import run_policy_iteration


def run_recency_bonus(statistics: TransitionStatistics, rng: Generator, weight: float) -> ActionIterator:
    """Run the model-based agent with bonus coefficient `weight`."""
    q, self_loops = np.zeros_like(statistics.visit_counts), np.eye(statistics.visit_counts.shape[1])[:, None]
    while True:
        rewards, transitions = statistics.estimate_model()
        transitions = np.where(statistics.visit_counts[..., None] > 0, transitions, self_loops)
        q = run_policy_iteration(rewards + weight * np.sqrt(statistics.t - statistics.last_visit_step), transitions, q)
        yield select_greedy(statistics.get_current_rows(q), rng)
