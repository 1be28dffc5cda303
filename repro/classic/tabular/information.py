"""Still and Precup 2012, "An information-theoretic approach to curiosity-driven reinforcement learning".

A policy that maximizes return and predictive power I(S, A; S'), with a penalty on its coding cost I(A; S), is a fixed
point of

    pi(a|s)  proportional to  p(a) exp((alpha Q(s, a) + KL(p(s'|s, a) || p(s'))) / lam),

where Q and the marginals p(a) and p(s') are those of pi. Without the KL term, and with a uniform p(a), this is
Boltzmann exploration at temperature lam / alpha.

The update is the stationarity condition of that objective, and has not been compared with the paper's text. It is
damped, and the marginals are those of a chain that restarts in a uniform state with probability 0.001 per step, whose
stationary distribution always exists. Policies, rewards and Q are [problems, S, A]; transitions are [problems, S, A,
S].
"""

import numpy as np
from scipy.special import rel_entr, softmax

from repro.arrays import Float64Array
from repro.classic.tabular.planning import compute_bellman_backup, evaluate_policy

RESTART_PROBABILITY, DAMPING = 1e-3, 0.1


def compute_occupancy(policy: Float64Array, transitions: Float64Array) -> Float64Array:
    """Return the stationary distribution p(s, a) of `policy`."""
    num_states = policy.shape[1]
    inflow = (1 - RESTART_PROBABILITY) * np.einsum("rsa,rsan->rns", policy, transitions)
    restarts = np.full(num_states, RESTART_PROBABILITY / num_states)
    return policy * np.linalg.solve(np.eye(num_states) - inflow, restarts)[..., None]


def compute_predictive_gain(occupancy: Float64Array, transitions: Float64Array) -> Float64Array:
    """Return KL(p(s'|s, a) || p(s')), whose expectation under `occupancy` is the predictive power."""
    next_state_marginal = np.einsum("rsa,rsan->rn", occupancy, transitions)
    return rel_entr(transitions, next_state_marginal[:, None, None].clip(min=1e-300)).sum(-1)


def compute_coding_cost(occupancy: Float64Array) -> Float64Array:
    """Return the mutual information I(A; S) of `occupancy`, [problems]."""
    return rel_entr(occupancy, occupancy.sum(1, keepdims=True) * occupancy.sum(2, keepdims=True)).sum((1, 2))


def compute_policy_update(
    q: Float64Array, gain: Float64Array, action_marginal: Float64Array, alpha: Float64Array | float, lam: float
) -> Float64Array:
    """Return the right-hand side of the fixed-point equation, where `gain` is the KL term and `action_marginal` is
    p(a).
    """
    return softmax(np.log(action_marginal.clip(min=1e-300)) + (alpha * q + gain) / lam, axis=-1)


def compute_q_values(policy: Float64Array, rewards: Float64Array, transitions: Float64Array) -> Float64Array:
    """Return the exact Q of `policy`."""
    values = evaluate_policy((policy * rewards).sum(2), np.einsum("rsa,rsan->rsn", policy, transitions))
    return compute_bellman_backup(rewards, transitions, values)


def improve_policy(
    policy: Float64Array, rewards: Float64Array, transitions: Float64Array, alpha: Float64Array | float, lam: float
) -> Float64Array:
    """Return `policy` after one damped fixed-point iteration."""
    occupancy, q = compute_occupancy(policy, transitions), compute_q_values(policy, rewards, transitions)
    updated_policy = compute_policy_update(
        q, compute_predictive_gain(occupancy, transitions), occupancy.sum(1, keepdims=True), alpha, lam
    )
    return policy + DAMPING * (updated_policy - policy)
