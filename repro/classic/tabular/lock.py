"""The combination lock of Du et al. 2019, and two Q-learning baselines that observe its latent state.

Each level has two good states and an absorbing dead state. In a good state, one randomly assigned action keeps the
state, the next action swaps it, and the other two lead to the dead state. A good final state has reward 1 with
probability 0.5.
"""

import math

import numba
import numpy as np
from numpy.random import Generator

from repro.arrays import Float64Array, Int64Array

NUM_STATES, NUM_ACTIONS, DEAD = 3, 4, 2
SLIP_PROBABILITY, REWARD_PROBABILITY = 0.1, 0.5
SOLVED_MEAN_REWARD = REWARD_PROBABILITY / 2
"""The lock is solved once the mean reward over all episodes so far exceeds this value."""


class CombinationLock:
    """A batched lock with `levels` levels. `sigma` selects the observation noise; see `sample_observations`."""

    def __init__(self, levels: int, sigma: float | None, rng: Generator) -> None:
        self.levels, self._sigma, self._rng = levels, sigma, rng
        self.successors = np.full((levels, NUM_STATES, NUM_ACTIONS), DEAD)
        for state, identity_actions in enumerate(rng.integers(NUM_ACTIONS, size=(2, levels))):
            self.successors[range(levels), state, identity_actions] = state
            self.successors[range(levels), state, (identity_actions + 1) % NUM_ACTIONS] = 1 - state

    def step(self, level: int, states: Int64Array, actions: Int64Array) -> Int64Array:
        """Return the next latent states [episodes]. The two good states swap with probability `SLIP_PROBABILITY`."""
        states = self.successors[level, states, actions]
        return np.where((states != DEAD) & (self._rng.random(len(states)) < SLIP_PROBABILITY), 1 - states, states)

    def sample_observations(self, states: Int64Array) -> Float64Array:
        """Return the one-hot `states` followed by one random bit per level, [episodes, NUM_STATES + levels].

        If `sigma` is not None, the bits are zero and Gaussian noise is added to every component.
        """
        observations = np.eye(NUM_STATES, NUM_STATES + self.levels)[states]
        if self._sigma is not None:
            return observations + self._sigma * self._rng.standard_normal(observations.shape, np.float32)
        observations[:, NUM_STATES:] = self._rng.integers(2, size=(len(states), self.levels), dtype=bool)
        return observations

    def sample_rewards(self, states: Int64Array) -> Float64Array:
        """Return the terminal rewards [episodes] for the final latent `states`."""
        return 1.0 * ((states != DEAD) & (self._rng.random(len(states)) < REWARD_PROBABILITY))


@numba.njit
def run_lock_q_learning(
    successors: Int64Array, episodes: int, optimistic: bool, learning_rate: float, exploration: float, rng: Generator
) -> float:
    """Return the number of episodes that Q-learning needs to solve the lock, or infinity if `episodes` do not suffice.

    If `optimistic` (Jin et al. 2018), Q is initialized to 1 and `exploration` * sqrt(levels / n) is added to the
    targets. Otherwise the agent is epsilon-greedy, with epsilon decaying from 1 to 0.01 over `exploration` episodes.
    """
    levels, total_reward = len(successors), 0
    q, visit_counts = np.zeros((levels + 1, NUM_STATES, NUM_ACTIONS)), np.zeros((levels, NUM_STATES, NUM_ACTIONS))
    q[:levels] = 1.0 if optimistic else 0.0
    for episode in range(1, episodes + 1):
        state, epsilon = 0, 0.0 if optimistic else max(0.01, 1 - episode / exploration)
        for level in range(levels):
            action = first_action = int(NUM_ACTIONS * rng.random())
            if rng.random() >= epsilon:
                for offset in range(1, NUM_ACTIONS):  # scanning from a random action breaks ties
                    if q[level, state, (first_action + offset) % NUM_ACTIONS] > q[level, state, action]:
                        action = (first_action + offset) % NUM_ACTIONS
            next_state = successors[level, state, action]
            if next_state != DEAD and rng.random() < SLIP_PROBABILITY:
                next_state = 1 - next_state
            reward = level == levels - 1 and next_state != DEAD and rng.random() < REWARD_PROBABILITY
            visit_counts[level, state, action] += 1
            bonus = exploration * math.sqrt(levels / visit_counts[level, state, action]) if optimistic else 0.0
            value, target = q[level, state, action], reward + q[level + 1, next_state].max() + bonus
            q[level, state, action] = min(1.0, value + learning_rate * (target - value))
            state, total_reward = next_state, total_reward + reward
        if total_reward > SOLVED_MEAN_REWARD * episode:
            return episode
    return math.inf
