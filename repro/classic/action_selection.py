"""Batched action selection: each function returns one action index per run, [runs]."""

import numpy as np
from numpy.random import Generator

from repro.arrays import Float64Array, Int64Array


def select_greedy(values: Float64Array, rng: Generator) -> Int64Array:
    """Return the argmax of `values` [runs, actions]. Ties within rounding error are broken at random."""
    best = values.max(1, keepdims=True)
    return np.where(values >= best - 1e-10 * abs(best), rng.random(values.shape), -1).argmax(1)


def randomize_actions(actions: Int64Array, num_actions: int, epsilon: float, rng: Generator) -> Int64Array:
    """Replace each of `actions` [runs] by a uniformly sampled action with probability `epsilon`."""
    return np.where(rng.random(len(actions)) < epsilon, rng.integers(num_actions, size=len(actions)), actions)


def sample_categorical(weights: Float64Array, rng: Generator) -> Int64Array:
    """Sample an index from each row of the unnormalized probabilities `weights` [runs, actions]."""
    cumulative = weights.cumsum(1)
    return (cumulative > rng.random((len(weights), 1)) * cumulative[:, -1:]).argmax(1)


def sample_boltzmann(values: Float64Array, temperature: float, rng: Generator) -> Int64Array:
    """Sample from softmax(`values` / `temperature`), where `values` is [runs, actions]."""
    exponents = (values - values.max(1, keepdims=True)) / temperature
    return sample_categorical(np.exp(exponents.clip(min=-100)), rng)  # exp is slow where it underflows
