"""Still and Precup's policy in the robot MDP with a known model, as a function of the return weight alpha."""

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from repro.classic.result import Panel, StudyResult
from repro.classic.tabular import information, tasks

ALPHAS = (0, 0.03, 0.1, 0.3, 1, 3)
LAM = 0.5


def run_experiment(rng: Generator, steps: int) -> StudyResult:
    """Run `steps` fixed-point iterations for each of `ALPHAS`. `rng` is unused."""
    robot, alphas = tasks.make_robot(), np.reshape(ALPHAS, (-1, 1, 1))
    rewards, transitions = (np.stack([array] * len(ALPHAS)) for array in (robot.expected_rewards, robot.transitions))
    policy = np.full_like(rewards, 0.5)
    for _ in range(steps):
        previous_policy, policy = policy, information.improve_policy(policy, rewards, transitions, alphas, LAM)
    occupancy = information.compute_occupancy(policy, transitions)
    q = information.compute_q_values(policy, rewards, transitions)
    curves = {
        "reward_per_step": (occupancy * rewards).sum((1, 2)),
        "predictive_power": (occupancy * information.compute_predictive_gain(occupancy, transitions)).sum((1, 2)),
        "coding_cost": information.compute_coding_cost(occupancy),
    }
    fast_probabilities = {
        f"fast_if_{name}": policy[:, state, tasks.FAST] for state, name in enumerate(tasks.ROBOT_STATE_NAMES)
    }
    rows = [
        {"alpha": alpha}
        | {name: round(float(values[row]), 4) + 0.0 for name, values in (curves | fast_probabilities).items()}
        for row, alpha in enumerate(ALPHAS)
    ]
    boltzmann_policy = information.compute_policy_update(q, np.zeros_like(q), np.full(2, 0.5), alphas, LAM)
    softmax_gap = abs(boltzmann_policy - softmax(q * alphas / LAM, axis=-1)).max()
    last_change = abs(policy - previous_policy).max()
    return StudyResult(
        {f"The robot's policy at lam {LAM}": rows},
        f"Information is in nats. The last of {steps:,} iterations changed the policy by {last_change:.0e}. Without "
        f"the predictive term and with uniform p(a), the update is within {softmax_gap:.0e} of softmax at lam / alpha. "
        "The study is deterministic.",
        [Panel("The robot's policy", "alpha", "reward, or nats", curves, x=[str(alpha) for alpha in ALPHAS])],
        {"policies": rows, "last_change": last_change, "softmax_gap": softmax_gap},
    )
