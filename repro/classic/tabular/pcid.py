"""PCID: Du et al. 2019, "Provably efficient RL with rich observations via latent state decoding".

Observations of one latent state share a backward distribution, p(previous state, action | observation). For each level,
PCID reaches a random decoded state and takes a random action; regresses that (state, action) on the new observation;
clusters the predictions into the next level's states; estimates the transitions; and plans a policy that reaches each
new state.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.cluster.vq import kmeans, vq

from repro.arrays import Float64Array, Int64Array
from repro.classic.tabular.lock import NUM_ACTIONS, NUM_STATES, CombinationLock

MIN_CLUSTER_SIZE = 30


@dataclass(frozen=True)
class Decoder:
    """Maps observations to state indices by linear regression and the nearest centroid."""

    weights: Float64Array
    centroids: Float64Array

    @classmethod
    def fit(cls, observations: Float64Array, labels: Float64Array, rng: Generator) -> "Decoder":
        """Regress one-hot `labels` on `observations`, and cluster the predictions by k-means.

        k is the largest value up to `NUM_STATES` for which every cluster has at least `MIN_CLUSTER_SIZE` members.
        """
        weights = np.linalg.lstsq(observations, labels)[0].astype(float)
        predictions = observations @ weights
        for cluster_count in range(NUM_STATES, 0, -1):
            centroids = kmeans(predictions, cluster_count, iter=10, rng=rng)[0]
            if np.bincount(vq(predictions, centroids)[0]).min() >= MIN_CLUSTER_SIZE:
                break
        return cls(weights, centroids)

    def __call__(self, observations: Float64Array) -> Int64Array:
        return vq(observations @ self.weights, self.centroids, check_finite=False)[0]


class Pcid:
    """The PCID agent. It uses only the observations and rewards of `lock`, never its latent states."""

    def __init__(self, lock: CombinationLock, rng: Generator) -> None:
        self._lock, self._rng = lock, rng
        self._decoders: list[Decoder] = []
        self._transitions: list[Float64Array] = []

    def iterate_rewards(self, batch_size: int) -> Iterator[Float64Array]:
        """Yield episode rewards [batch_size]: one exploration batch per level, then exploitation indefinitely."""
        lock, rng, state_count = self._lock, self._rng, 1
        for level in range(lock.levels):
            latent_states, decoded_states = self._roll_out(
                np.eye(state_count), rng.integers(state_count, size=batch_size)
            )
            actions = rng.integers(NUM_ACTIONS, size=batch_size)
            latent_states = lock.step(level, latent_states, actions)
            observations = lock.sample_observations(latent_states)
            previous_one_hot = np.eye(state_count * NUM_ACTIONS)[decoded_states * NUM_ACTIONS + actions]
            self._decoders.append(decoder := Decoder.fit(observations, previous_one_hot, rng))
            next_one_hot = np.eye(len(decoder.centroids))[decoder(observations)]
            counts = (previous_one_hot.T @ next_one_hot).reshape(state_count, NUM_ACTIONS, -1)
            self._transitions.append(counts / counts.sum(2, keepdims=True).clip(min=1))
            state_count = len(decoder.centroids)
            # The remaining actions of an exploration episode are random, and may still reach the reward.
            for later_level in range(level + 1, lock.levels):
                latent_states = lock.step(later_level, latent_states, rng.integers(NUM_ACTIONS, size=batch_size))
            yield (rewards := lock.sample_rewards(latent_states))
        state_values = rewards @ next_one_hot / next_one_hot.sum(0).clip(min=1)
        while True:
            yield lock.sample_rewards(self._roll_out(state_values[:, None], np.zeros(batch_size, int))[0])

    def _roll_out(self, goal_values: Float64Array, goal_indices: Int64Array) -> tuple[Int64Array, Int64Array]:
        """Run through the levels learned so far, and return the final latent and decoded states [episodes].

        Each column of `goal_values` [states, goals] is a terminal value function. Episode i maximizes column
        `goal_indices[i]`.
        """
        policies = []
        for transitions in reversed(self._transitions):
            q = transitions @ goal_values
            policies.append(q.argmax(1))
            goal_values = q.max(1)
        latent_states = decoded_states = np.zeros_like(goal_indices)
        for level, (policy, decoder) in enumerate(zip(reversed(policies), self._decoders, strict=True)):
            latent_states = self._lock.step(level, latent_states, policy[decoded_states, goal_indices])
            decoded_states = decoder(self._lock.sample_observations(latent_states))
        return latent_states, decoded_states
