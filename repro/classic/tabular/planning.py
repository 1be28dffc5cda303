"""Exact planning in each run's model. A transition row of zeros is terminal."""

from collections.abc import Callable

import numpy as np

from repro.arrays import Float64Array

DISCOUNT = 0.95


def compute_bellman_backup(rewards: Float64Array, transitions: Float64Array, values: Float64Array) -> Float64Array:
    """Return Q [runs, S, A] = R + g T V for `transitions` [runs, S, A, S] and `values` [runs, S]."""
    return rewards + DISCOUNT * np.einsum("rsan,rn->rsa", transitions, values)


def evaluate_policy(rewards: Float64Array, transitions: Float64Array) -> Float64Array:
    """Return V [runs, S] of a policy from its `rewards` [runs, S] and `transitions` [runs, S, S]."""
    return np.linalg.solve(np.eye(rewards.shape[1]) - DISCOUNT * transitions, rewards[..., None])[..., 0].astype(float)


def run_policy_iteration(
    rewards: Float64Array, transitions: Float64Array | Callable[[Float64Array], Float64Array], initial_q: Float64Array
) -> Float64Array:
    """Return the optimal Q [runs, S, A], warm-started from `initial_q`. `transitions` may be a function of V."""
    run_indices, state_indices = np.arange(len(rewards))[:, None], np.arange(rewards.shape[1])
    values = initial_q.max(2)
    while True:
        model = transitions(values) if callable(transitions) else transitions
        q = compute_bellman_backup(rewards, model, values)
        greedy_index = run_indices, state_indices, q.argmax(2)
        if abs(q[greedy_index] - values).max() <= 1e-12 * (1 + abs(values).max()):
            return q
        values = evaluate_policy(rewards[greedy_index], model[greedy_index])
