"""The rewards and end signals of one step of N environments."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True)
class StepResult:
    """Tensors [N, ...] on the CPU, taken before the autoreset. After `stack`, they are [T, N, ...]."""

    raw_reward: Tensor
    """The change in the game's score. It and `score` are int64, or float64 in a Gymnasium environment."""
    reward: Tensor
    """The extrinsic reward before any clipping: `raw_reward`, unless a curriculum replaces it."""
    score: Tensor
    """The undiscounted raw return of the episode so far."""
    life_lost: Tensor
    game_over: Tensor
    """The episode terminated."""
    time_limit: Tensor
    """The episode reached its frame limit, or the environment truncated it."""
    from_reset: Tensor
    """The episode started at the game's initial state, so its score is comparable with published scores."""
    episode_seed: Tensor
    """The seed that, with the episode's actions, reproduces the episode."""
    ram: Tensor

    @property
    def ended(self) -> Tensor:
        """Where the episode terminated or was truncated."""
        return self.game_over | self.time_limit

    @cached_property
    def any_ended(self) -> bool:
        """Whether any episode ended."""
        return bool((self.game_over.numpy() | self.time_limit.numpy()).any())

    def get_tensors(self) -> list[Tensor]:
        """Return the fields in the order of the constructor's parameters."""
        return [getattr(self, field.name) for field in fields(self)]

    @staticmethod
    def stack(steps: Sequence["StepResult"], num_envs: int) -> "StepResult":
        """Combine `steps`, ordered by time and then by environment group, into tensors [T, num_envs, ...]."""
        columns = (torch.cat([getattr(step, field.name) for step in steps]) for field in fields(StepResult))
        return StepResult(*(column.unflatten(0, (-1, num_envs)) for column in columns))
