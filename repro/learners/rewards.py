"""Reward streams: how extrinsic and intrinsic rewards are combined, clipped and normalized."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn

from repro.nn.normalizers import RewardNormalizer
from repro.validation import Fraction, PositiveFloat


@dataclass(frozen=True)
class Stream:
    """A reward with its own value head: `game` times the extrinsic reward plus `bonus` times the intrinsic reward."""

    game: float
    bonus: float
    discount: Fraction
    episodic: bool
    """Whether the return ends with the episode."""
    weight: float
    """The coefficient of this stream's advantage. Value targets are not weighted."""
    clip: PositiveFloat | None = None
    """The bound on the magnitude of the combined reward."""
    divide_by: Literal["return_spread", "unclipped_return_spread"] | None = None
    """The reward is divided by the running standard deviation of its discounted sum.

    With `return_spread` that follows `clip`, and with `unclipped_return_spread` it precedes it.
    """

    def mix_rewards(
        self, extrinsic_rewards: Tensor | float, intrinsic_rewards: Tensor, normalize: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """Return the weighted and clipped sum. `normalize` performs the division, if `divide_by` is set."""
        rewards = self.game * extrinsic_rewards + self.bonus * intrinsic_rewards
        rewards = normalize(rewards) if self.divide_by == "unclipped_return_spread" else rewards
        rewards = rewards.clamp(-self.clip, self.clip) if self.clip else rewards
        return normalize(rewards) if self.divide_by == "return_spread" else rewards


class RewardMixer:
    """Computes the reward of each of `streams`. With `clip_rewards`, an extrinsic reward is reduced to its sign."""

    def __init__(self, streams: Mapping[str, Stream], clip_rewards: bool, num_envs: int, device: torch.device) -> None:
        self._streams, self._clip_rewards = streams, clip_rewards
        self.normalizers = nn.ModuleDict(
            {name: RewardNormalizer(num_envs, stream.discount) for name, stream in streams.items() if stream.divide_by}
        ).to(device)

    def mix_rewards(self, extrinsic_rewards: Tensor, intrinsic_rewards: Tensor) -> list[Tensor]:
        """Return one reward [T, N] per stream from two rewards [T, N]. Each call updates the normalizers."""
        extrinsic_rewards = extrinsic_rewards.to(intrinsic_rewards.device)
        extrinsic_rewards = extrinsic_rewards.sign() if self._clip_rewards else extrinsic_rewards
        return [
            stream.mix_rewards(extrinsic_rewards, intrinsic_rewards, partial(self._update_and_normalize, name))
            for name, stream in self._streams.items()
        ]

    def scale_intrinsic_rewards(self, intrinsic_rewards: Tensor) -> Tensor:
        """Return the streams' total reward [T, N] without extrinsic rewards, for logging. Nothing is updated."""
        total = torch.zeros_like(intrinsic_rewards)
        for name, stream in self._streams.items():
            total += stream.mix_rewards(0.0, intrinsic_rewards, partial(self._normalize, name))
        return total

    def _update_and_normalize(self, stream_name: str, rewards: Tensor) -> Tensor:
        return self.normalizers[stream_name](rewards)

    def _normalize(self, stream_name: str, rewards: Tensor) -> Tensor:
        return rewards / self.normalizers[stream_name].get_buffer("moments.std")
