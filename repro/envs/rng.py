"""Random number generators whose state can be stored in a snapshot or a checkpoint."""

import json

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repro.arrays import BoolArray, Int64Array

# Knuth's 64-bit linear congruential generator (MMIX). Only its top 24 bits are used.
_MULTIPLIER = 6364136223846793005
_INCREMENT = 1442695040888963407
_OUTPUT_BITS = 24


def spawn_seeds(seed: int | None, count: int) -> Tensor:
    """Return independent seeds [count] derived from `seed`, so that runs with seeds 0 and 1 share no stream."""
    return torch.from_numpy(np.random.SeedSequence(seed).generate_state(count, np.uint64).view(np.int64))


class VectorRng:
    """One random stream per environment, each with a single int64 of state. A call yields `sample_count` values."""

    def __init__(self, num_envs: int, sample_count: int) -> None:
        self.state = np.zeros(num_envs, np.int64)
        # k steps of the generator are one multiplication and one addition, so sampling needs no loop.
        jumps = [(_MULTIPLIER, _INCREMENT)]
        while len(jumps) < sample_count:
            multiplier, increment = jumps[-1]
            jumps.append((multiplier * _MULTIPLIER % 2**64, (increment * _MULTIPLIER + _INCREMENT) % 2**64))
        self._multipliers, self._increments = np.array(jumps, np.uint64).T

    def seed(self, seeds: Int64Array, env_mask: BoolArray) -> None:
        """Set the state to `seeds` [N] where `env_mask` [N] is True."""
        np.copyto(self.state, seeds, where=env_mask)

    def sample_uniform(self, env_mask: BoolArray) -> NDArray[np.float32]:
        """Return uniform samples [N, sample_count] in [0, 1). Only streams where `env_mask` [N] is True advance."""
        states = self.state.view(np.uint64)[:, None] * self._multipliers + self._increments
        self.seed(states[:, -1].view(np.int64), env_mask)
        return (states >> (64 - _OUTPUT_BITS)).astype(np.float32) / np.float32(2**_OUTPUT_BITS)


class CheckpointableGenerator(np.random.Generator):
    """A NumPy generator with `state_dict` and `load_state_dict`, for use as a checkpoint component."""

    def __init__(self, seed: int) -> None:
        super().__init__(np.random.PCG64(seed % 2**64))

    def state_dict(self) -> dict[str, Tensor]:
        return {"state": torch.tensor(list(json.dumps(self.bit_generator.state).encode()), dtype=torch.uint8)}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.bit_generator.state = json.loads(state["state"].numpy().tobytes())
