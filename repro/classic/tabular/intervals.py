"""Strehl and Littman 2008, "An analysis of model-based interval estimation for Markov decision processes".

    MBIE:     Q = R + a * max reward / sqrt(n) + g max T'V,  over the T' within b / sqrt(n) of T in L1 distance
    MBIE-EB:  Q = R + c * max reward / sqrt(n) + g T V

R and T are estimated from a state-action pair's n samples. An unvisited pair has value max reward / (1 - g).
"""

from functools import partial

import numpy as np
from numpy.random import Generator

from repro.arrays import Float64Array
from repro.classic.action_selection import select_greedy
from repro.classic.tabular.mdp import ActionIterator, TransitionStatistics
from repro.classic.tabular.planning import DISCOUNT, run_policy_iteration


def compute_optimistic_transitions(
    transitions: Float64Array, radius: Float64Array, values: Float64Array
) -> Float64Array:
    """Return the T' within L1 distance `radius` [runs, S, A] of `transitions` that maximizes T' `values`.

    Probability mass of up to `radius` / 2 moves from the lowest-valued next states to the highest-valued one.
    """
    optimistic, run_indices, states_by_value = transitions.copy(), np.arange(len(values)), values.argsort(1).T
    movable_mass = remaining_mass = radius / 2
    for state in states_by_value[:-1]:
        moved_mass = np.minimum(optimistic[run_indices, :, :, state], remaining_mass)
        optimistic[run_indices, :, :, state] -= moved_mass
        remaining_mass = remaining_mass - moved_mass
    optimistic[run_indices, :, :, states_by_value[-1]] += movable_mass - remaining_mass
    return optimistic


def run_mbie(statistics: TransitionStatistics, rng: Generator, a: float, b: float, max_reward: float) -> ActionIterator:
    """Run MBIE with confidence interval coefficients `a` for rewards and `b` for transitions."""
    q = np.zeros_like(statistics.visit_counts)
    while True:
        (rewards, transitions) = statistics.estimate_model()
        interval_width = 1 / np.sqrt(statistics.visit_counts.clip(min=1))
        rewards = np.where(
            statistics.visit_counts > 0, rewards + a * max_reward * interval_width, max_reward / (1 - DISCOUNT)
        )
        q = run_policy_iteration(
            rewards, partial(compute_optimistic_transitions, transitions, b * interval_width) if b else transitions, q
        )
        yield select_greedy(statistics.get_current_rows(q), rng)


def run_mbie_eb(statistics: TransitionStatistics, rng: Generator, c: float, max_reward: float) -> ActionIterator:
    """Run MBIE-EB with bonus coefficient `c`."""
    return run_mbie(statistics, rng, c, 0, max_reward)
