"""BEB: Kolter and Ng 2009, "Near-Bayesian exploration in polynomial time".

The agent acts greedily in the posterior mean MDP, with rewards R + beta / (1 + n). n is the total Dirichlet count of
the state-action pair, including the prior. The reward function is known; only the transition probabilities are learned.
"""

import numpy as np
from numpy.random import Generator

from repro.arrays import Float64Array
from repro.classic.action_selection import select_greedy
from repro.classic.tabular.mdp import ActionIterator, TransitionStatistics
from repro.classic.tabular.planning import run_policy_iteration


def run_beb(statistics: TransitionStatistics, rng: Generator, beta: float, rewards: Float64Array) -> ActionIterator:
    """Run BEB with bonus coefficient `beta` and the known `rewards` [S, A, S]."""
    q, prior_count = np.zeros_like(statistics.visit_counts), len(rewards)
    while True:
        transitions = statistics.compute_posterior_transitions()
        q = run_policy_iteration(
            (transitions * rewards).sum(-1) + beta / (1 + prior_count + statistics.visit_counts), transitions, q
        )
        yield select_greedy(statistics.get_current_rows(q), rng)
