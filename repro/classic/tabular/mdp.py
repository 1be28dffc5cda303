"""Finite MDPs, and a vectorized simulation of independent agents in one of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from repro.arrays import Float64Array, Int64Array
from repro.classic.action_selection import sample_categorical


@dataclass(frozen=True)
class Mdp:
    """A finite MDP with S states and A actions."""

    initial_distribution: Float64Array  # [S]
    transitions: Float64Array  # [S, A, S]
    rewards: Float64Array  # [S, A, S]

    @property
    def expected_rewards(self) -> Float64Array:
        """The expected reward of each state-action pair."""
        return (self.transitions * self.rewards).sum(-1)

    def compute_optimal_return(self, steps: int) -> float:
        """Return the maximum expected undiscounted return over `steps` steps."""
        values, rewards = np.zeros_like(self.initial_distribution), self.expected_rewards
        for _ in range(steps):
            values = (rewards + self.transitions @ values).max(1)
        return float(self.initial_distribution @ values)


class TransitionStatistics:
    """Each run's current state and empirical counts: [runs, S, A], and [runs, S, A, S] for `transition_counts`."""

    def __init__(self, state: Int64Array, num_states: int, num_actions: int) -> None:
        self.run_indices, self.state, self.t = np.arange(len(state)), state, 0
        self.visit_counts, self.reward_sums, self.last_visit_step = np.zeros((3, len(state), num_states, num_actions))
        self.transition_counts = np.zeros((*self.visit_counts.shape, num_states))
        self.last_reward = np.zeros(len(state))

    def record_transition(self, action: Int64Array, reward: Float64Array, next_state: Int64Array) -> None:
        """Record one transition per run from `self.state`, and advance to `next_state` [runs]."""
        self.t += 1
        index = self.run_indices, self.state, action
        self.visit_counts[index] += 1
        self.reward_sums[index] += reward
        self.last_visit_step[index] = self.t
        self.transition_counts[(*index, next_state)] += 1
        self.state, self.last_reward = next_state, reward

    def get_current_rows(self, table: Float64Array) -> Float64Array:
        """Index `table` [runs, S, A] by each run's current state, giving [runs, A]."""
        return table[self.run_indices, self.state]

    def estimate_model(self) -> tuple[Float64Array, Float64Array]:
        """Return the mean rewards and the transition frequencies. Both are zero for an unvisited pair."""
        visit_counts = self.visit_counts.clip(min=1)
        return self.reward_sums / visit_counts, self.transition_counts / visit_counts[..., None]

    def compute_posterior_transitions(self) -> Float64Array:
        """Return the posterior mean transition probabilities under a Dirichlet prior with one count per next state."""
        return (self.transition_counts + 1) / (self.visit_counts[..., None] + self.transition_counts.shape[-1])


ActionIterator = Iterator[Int64Array]
Agent = Callable[[TransitionStatistics, Generator], ActionIterator]


@dataclass(frozen=True)
class RunResult:
    """The trajectories of a batch of runs."""

    rewards: Float64Array  # [steps, runs]
    states: Int64Array  # [steps, runs], the state after each step


def run_agents(agent: Agent, mdp: Mdp, runs: int, steps: int, rng: Generator) -> RunResult:
    """Run `runs` independent copies of `agent` in `mdp` for `steps` steps, without resets."""
    statistics = TransitionStatistics(
        sample_categorical(np.tile(mdp.initial_distribution, (runs, 1)), rng), *mdp.transitions.shape[:2]
    )
    actions, result = agent(statistics, rng), RunResult(np.zeros((steps, runs)), np.zeros((steps, runs), np.int64))
    for step in range(steps):
        state, action = statistics.state, next(actions)
        result.states[step] = next_state = sample_categorical(mdp.transitions[state, action], rng)
        result.rewards[step] = reward = mdp.rewards[state, action, next_state]
        statistics.record_transition(action, reward, next_state)
    return result
