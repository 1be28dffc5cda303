"""PCID, from noisy observations, against two Q-learning baselines that observe the lock's latent state."""

import math

import numpy as np
from numpy.random import Generator

from repro.classic.resources import require_memory, track_progress
from repro.classic.result import StudyResult
from repro.classic.sample_complexity import build_sample_complexity_result
from repro.classic.tabular.lock import SOLVED_MEAN_REWARD, CombinationLock, run_lock_q_learning
from repro.classic.tabular.pcid import Pcid

LEVELS = (5, 10, 15, 20, 30, 40, 50)
BATCH_SIZE = 500
METHODS = ("pcid", "optimistic_q", "epsilon_greedy")


def count_pcid_episodes(lock: CombinationLock, episodes: int, rng: Generator) -> float:
    """Return the number of episodes that PCID needs to solve `lock`, or infinity if `episodes` do not suffice."""
    total_reward = 0.0
    for episode_offset, rewards in zip(
        range(0, episodes, BATCH_SIZE), Pcid(lock, rng).iterate_rewards(BATCH_SIZE), strict=False
    ):
        episode_numbers, totals = episode_offset + np.arange(1, BATCH_SIZE + 1), total_reward + rewards.cumsum()
        solved_episodes = episode_numbers[totals > SOLVED_MEAN_REWARD * episode_numbers]
        if solved_episodes.size and solved_episodes[0] <= episodes:
            return int(solved_episodes[0])
        total_reward = totals[-1]
    return math.inf


def count_episodes_per_method(lock: CombinationLock, episodes: int, rng: Generator) -> tuple[float, float, float]:
    """Return the number of episodes that each of `METHODS` needs to solve `lock`."""
    return (
        count_pcid_episodes(lock, episodes, rng),
        run_lock_q_learning(lock.successors, episodes, optimistic=True, learning_rate=0.5, exploration=0.01, rng=rng),
        run_lock_q_learning(
            lock.successors, episodes, optimistic=False, learning_rate=0.1, exploration=1000.0, rng=rng
        ),
    )


def run_experiment(rng: Generator, runs: int, episodes: int, levels: int | None, sigma: float | None) -> StudyResult:
    """Measure sample complexity over `runs` locks, with at most `episodes` each. `levels=None` sweeps `LEVELS`."""
    sizes = [levels] if levels else LEVELS
    require_memory(
        8 * BATCH_SIZE * sizes[-1] + 30 * runs + episodes // BATCH_SIZE, runs=runs, episodes=episodes, levels=levels
    )
    episode_counts = [
        [count_episodes_per_method(CombinationLock(size, sigma, rng), episodes, rng) for _ in range(runs)]
        for size in track_progress(sizes)
    ]
    noise = "random bits" if sigma is None else f"Gaussian noise of {sigma:g}"
    notes = (
        f"A lock is solved once the mean reward exceeds {SOLVED_MEAN_REWARD}. PCID spends {BATCH_SIZE} episodes on "
        "each level, and both Q-learning baselines observe the latent state."
    )
    return build_sample_complexity_result(
        f"the lock, with {noise}", "levels", sizes, METHODS, episode_counts, episodes, notes
    )
