"""The last steps of the previous rollout, from which the backward algorithm recomputes its recurrent state."""

import zlib

import numpy as np
import torch
from torch import Tensor

from repro.learners.policy import Policy
from repro.learners.rollout import RolloutBuffer


class BurnInBuffer:
    """A copy of the last `step_count` steps of `rollout`, updated in place because CUDA graphs hold its addresses."""

    def __init__(self, rollout: RolloutBuffer, step_count: int) -> None:
        first = len(rollout.actions) - step_count
        self._sources = rollout.observations[first:-1], rollout.hidden_states[first], rollout.episode_starts[first:-1]
        self._buffers = [torch.zeros_like(source) for source in self._sources]
        self._observations, self._hidden_state, self._episode_starts = self._buffers
        self._is_filled = rollout.episode_starts.new_zeros(())

    def store_rollout(self) -> None:
        """Copy the end of the current rollout."""
        for buffer, source in zip(self._buffers, self._sources, strict=True):
            buffer.copy_(source)
        self._is_filled.fill_(True)

    def recompute_hidden_state(self, policy: Policy, env_indices: Tensor, recorded_state: Tensor) -> Tensor:
        """Return the state [B, hidden_size] of `policy` after the stored steps of `env_indices` [B], with gradients.

        Before the first `store_rollout`, return `recorded_state`.
        """
        inputs = (
            self._observations[:, env_indices],
            self._hidden_state[env_indices],
            self._episode_starts[:, env_indices],
        )
        return policy(*inputs)[2].where(self._is_filled, recorded_state)

    def state_dict(self) -> dict[str, Tensor]:
        """The observations are compressed, one tensor per step: at `budget=paper` they take over 1 GB."""
        compressed = (zlib.compress(step.contiguous().cpu().numpy().data, level=1) for step in self._observations)
        return self._get_uncompressed_tensors() | {
            f"observations/{index}": torch.frombuffer(bytearray(data), dtype=torch.uint8)
            for index, data in enumerate(compressed)
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Decompress `state` into the buffers, in place."""
        for name, buffer in self._get_uncompressed_tensors().items():
            buffer.copy_(state[name])
        for index, step in enumerate(self._observations):
            data = zlib.decompressobj().decompress(state[f"observations/{index}"].numpy().data, step.numel())
            step.copy_(torch.tensor(np.frombuffer(data, np.uint8)).view(step.shape))

    def _get_uncompressed_tensors(self) -> dict[str, Tensor]:
        return {
            "hidden_state": self._hidden_state,
            "episode_starts": self._episode_starts,
            "is_filled": self._is_filled,
        }
