"""DQN's replay buffer. It stores each image once, and assembles the frame stacks when it samples."""

import math
from typing import NamedTuple

import numpy as np
import scipy  # submodules load on first use
import torch
from torch import Tensor

from repro.envs.protocol import Protocol

NEGLIGIBLE_DISCOUNT = 1e-4
"""Rewards whose cumulative discount is below this may be omitted from a return."""
BLOCK_BYTES = 1 << 27


class Sample(NamedTuple):
    """B transitions, as tensors [B, ...]."""

    observations: Tensor
    next_observations: Tensor
    actions: Tensor
    rewards: Tensor
    discounts: Tensor
    returns: Tensor
    """The discounted return to the end of the episode."""


class ImageBlock:
    """`row_count` rows of a ring buffer of images, which a checkpoint saves as one file."""

    def __init__(self, ring: Tensor, first_row: int, row_count: int, written_count: Tensor) -> None:
        self._images = ring[first_row : first_row + row_count]
        self._first_row, self._ring_size, self._written_count = first_row, len(ring), written_count

    @property
    def version(self) -> int:
        """The number of rows that have ever been written to this block."""
        wrap_count, head = divmod(int(self._written_count), self._ring_size)
        return wrap_count * len(self._images) + min(max(head - self._first_row, 0), len(self._images))

    def state_dict(self) -> dict[str, Tensor]:
        """Return the rows that have been written."""
        return {"pictures": self._images[: self.version]}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Copy the rows in `state` into the ring buffer."""
        self._images[: len(state["pictures"])] = state["pictures"]


class ReplayBuffer:
    """One ring buffer per environment, of `capacity` steps in total.

    A step can be sampled once its episode has ended, because only then is its Monte Carlo return known.
    """

    def __init__(self, capacity: int, num_envs: int, protocol: Protocol, discount: float, device: torch.device) -> None:
        self._protocol, self._discount, self._row_count = protocol, discount, capacity // num_envs
        self._horizon = math.log(NEGLIGIBLE_DISCOUNT, max(discount, NEGLIGIBLE_DISCOUNT)) if discount < 1 else math.inf
        shape = (self._row_count, num_envs)
        # Uninitialized, so that pages are allocated only as the buffer fills.
        self._images = torch.empty(*shape, *protocol.image_spec.shape, dtype=torch.uint8, device=device)
        self._actions = torch.zeros(shape, dtype=torch.int16)
        self._rewards, self._returns = torch.zeros(shape), torch.zeros(shape)
        self._starts, self._ends = torch.zeros(shape, dtype=torch.bool), torch.zeros(shape, dtype=torch.bool)
        self._written_count = torch.zeros((), dtype=torch.int64)
        self._finished_counts = torch.zeros(num_envs, dtype=torch.int64)
        """For each environment, the number of written steps whose return is known."""
        block_rows = max(BLOCK_BYTES // self._images[0].nbytes, 1)
        first_rows = range(0, self._row_count, block_rows)
        self.blocks = [ImageBlock(self._images, first, block_rows, self._written_count) for first in first_rows]

    def add(self, images: Tensor, actions: Tensor, rewards: Tensor, episode_starts: Tensor, ends: Tensor) -> None:
        """Append [T, N] steps. `images` are each observation's newest, and `ends` marks a return's last reward."""
        first = int(self._written_count)
        rows = torch.arange(first, first + len(actions)) % self._row_count
        self._images[rows] = images
        for column, values in ((self._actions, actions), (self._rewards, rewards), (self._starts, episode_starts)):
            column[rows] = values.to(column)
        self._ends[rows] = False
        self._written_count += len(actions)
        for step, env_index in ends.nonzero().tolist():
            self._finish_episode(env_index, first + step + 1)
        # An episode that would outlast its ring buffer releases the steps that are older than the discount's horizon.
        is_long = self._written_count - self._finished_counts > max(self._row_count / 2, 2 * self._horizon)
        for env_index in is_long.nonzero()[:, 0].tolist():
            self._compute_returns(env_index, int(self._written_count))
            self._finished_counts[env_index] = self._written_count - math.ceil(self._horizon)

    def end_episodes(self) -> None:
        """End the return of every episode in progress at its last written step."""
        for env_index in (self._finished_counts < self._written_count).nonzero()[:, 0].tolist():
            self._finish_episode(env_index, int(self._written_count))

    @property
    def steps_added(self) -> int:
        """The number of steps ever added, summed over the environments."""
        return int(self._written_count) * len(self._finished_counts)

    def __len__(self) -> int:
        """Return the number of steps that can be sampled."""
        return int(self._count_available_steps().sum())

    def sample(self, batch_size: int, generator: torch.Generator) -> Sample:
        """Return `batch_size` transitions, sampled uniformly with replacement."""
        bounds, stack, device = self._count_available_steps().cumsum(0), self._protocol.stack, self._images.device
        indices = torch.randint(int(bounds[-1]), (batch_size,), generator=generator)
        env_indices = torch.searchsorted(bounds, indices, right=True)
        steps = self._finished_counts[env_indices] - (bounds[env_indices] - indices)
        window = steps[:, None] + torch.arange(1 - stack, 2)
        is_start = self._starts[window[:, :-1] % self._row_count, env_indices[:, None]]
        episode_start = window[:, :-1].where(is_start, 0).amax(1, True)
        # The image after an episode's last step may not be written yet. Its value is discounted by 0.
        image_rows = window.clamp(episode_start, self._written_count - 1) % self._row_count
        image_indices = (image_rows * len(bounds) + env_indices[:, None]).flatten().to(device)
        images = self._images.flatten(0, 1).index_select(0, image_indices).unflatten(0, window.shape)
        if not self._protocol.fill_stack:
            images *= (window >= episode_start).to(device)[..., None, None, None]
        at = steps % self._row_count, env_indices
        columns = self._actions[at].long(), self._rewards[at], self._discount * ~self._ends[at], self._returns[at]
        return Sample(images[:, :-1].flatten(1, 2), images[:, 1:].flatten(1, 2), *(each.to(device) for each in columns))

    def state_dict(self) -> dict[str, Tensor]:
        """Return the state without the images, which `blocks` save."""
        columns = {name: column[: int(self._written_count)] for name, column in self._get_columns().items()}
        return columns | {"written": self._written_count, "finished": self._finished_counts}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Restore the result of `state_dict`."""
        self._written_count.copy_(state["written"])
        self._finished_counts.copy_(state["finished"])
        for name, column in self._get_columns().items():
            column[: int(self._written_count)] = state[name]

    def _get_columns(self) -> dict[str, Tensor]:
        floats = {"rewards": self._rewards, "returns": self._returns}
        return floats | {"actions": self._actions, "starts": self._starts, "ends": self._ends}

    def _count_available_steps(self) -> Tensor:
        overwritten_count = int(self._written_count) - self._row_count
        oldest_complete_stack = overwritten_count + self._protocol.stack - 1 if overwritten_count > 0 else 0
        return (self._finished_counts - oldest_complete_stack).clamp(min=0)

    def _finish_episode(self, env_index: int, stop: int) -> None:
        self._compute_returns(env_index, stop)
        self._ends[(stop - 1) % self._row_count, env_index], self._finished_counts[env_index] = True, stop

    def _compute_returns(self, env_index: int, stop: int) -> None:
        first = max(int(self._finished_counts[env_index]), int(self._written_count) - self._row_count)
        reversed_rows = torch.arange(stop - 1, first - 1, -1) % self._row_count
        returns = scipy.signal.lfilter([1], [1, -self._discount], self._rewards[reversed_rows, env_index].numpy())
        self._returns[reversed_rows, env_index] = torch.from_numpy(returns.astype(np.float32))
