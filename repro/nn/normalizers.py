"""Running normalization statistics. They are buffers, so they are saved with the module that owns them."""

from typing import Any

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor, nn

_MAX_CHUNK_ELEMENTS = 2**21
"""Bounds the float64 copy, which for a whole rollout would take eight times the memory of its uint8 images."""


@njit(nogil=True, cache=True)
def _accumulate_bytes(samples: NDArray[np.uint8], total: NDArray, total_of_squares: NDArray) -> None:
    """Add `samples` [B, K] and their squares to the float64 totals [K], without a float64 copy."""
    for index in range(len(samples)):
        sample = np.ascontiguousarray(samples[index])
        for column in range(len(sample)):
            value = np.float64(sample[column])
            total[column] += value
            total_of_squares[column] += value * value


class RunningMoments(nn.Module):
    """The running `mean` and `std` of samples of `shape`, accumulated in float64.

    The prior is that of OpenAI Baselines' `RunningMeanStd`: mean 0, variance 1, count 1e-4.
    """

    count: Tensor
    total: Tensor
    total_of_squares: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.register_buffer("count", torch.tensor(1e-4, dtype=torch.float64))
        self.register_buffer("total", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("total_of_squares", torch.full(shape, 1e-4, dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("std", torch.ones(shape))

    def update(self, samples: Tensor) -> None:
        """Add `samples` [B, *shape] to the statistics."""
        assert samples.shape[1:] == self.mean.shape
        if samples.is_cpu and samples.dtype == torch.uint8 and samples.dim() > 1:
            totals = (total.view(-1).numpy() for total in (self.total, self.total_of_squares))
            _accumulate_bytes(samples.flatten(1).numpy(), *totals)
        else:
            for chunk in samples.split(max(_MAX_CHUNK_ELEMENTS // self.mean.numel(), 1)):
                values = chunk.to(torch.float64, copy=True)
                self.total += values.sum(0)
                self.total_of_squares += values.square_().sum(0)
        self.count += len(samples)
        mean = self.total / self.count
        self.mean.copy_(mean)
        # The prior implies this lower bound on the variance. It is enforced because rounding errors can violate it.
        self.std.copy_((self.total_of_squares / self.count - mean.square()).maximum(1e-4 / self.count).sqrt())


class RewardNormalizer(nn.Module):
    """Divides rewards by the running standard deviation of their discounted sum, F_t = discount * F_{t-1} + r_t.

    There is one sum per environment. It runs along the time axis and is never reset. No mean is subtracted.
    """

    discounted_sums: Tensor

    def __init__(self, num_envs: int, discount: float) -> None:
        super().__init__()
        self._discount = discount
        self.register_buffer("discounted_sums", torch.zeros(num_envs))
        self.moments = RunningMoments()

    def forward(self, rewards: Tensor) -> Tensor:
        """Update the statistics with `rewards` [T, N], then return the normalized rewards [T, N]."""
        assert rewards.shape[1:] == self.discounted_sums.shape
        sums = [self.discounted_sums]
        for reward in rewards:
            sums.append(torch.add(reward, sums[-1], alpha=self._discount))
        self.moments.update(torch.cat(sums[1:]))
        self.discounted_sums.copy_(sums[-1])
        return rewards / self.moments.std


class ObservationNormalizer(nn.Module):
    """Subtracts the per-pixel mean and divides by one scalar, the mean of the per-pixel standard deviations.

    The result is not clipped. Before the first `update`, it only divides by 255.
    """

    spread: Tensor
    """The scalar divisor."""
    is_frozen = False
    """Whether `update` has no effect. The state dict has the key `is_frozen` only if it is True."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.moments = RunningMoments(shape)
        self.register_buffer("spread", torch.tensor(255.0))

    def update(self, observations: Tensor) -> None:
        """Add uint8 `observations` [B, *shape] to the statistics, unless they are frozen."""
        if self.is_frozen:
            return
        self.moments.update(observations)
        # The lower bound keeps later observations finite in scale if the warm-up observations are nearly constant.
        self.spread.copy_(self.moments.std.mean().clamp(min=0.1))

    def forward(self, observations: Tensor) -> Tensor:
        """Return `observations` [..., *shape] normalized, as float32."""
        return (observations - self.moments.mean) / self.spread

    def _save_to_state_dict(self, destination: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if self.is_frozen:
            destination[f"{prefix}is_frozen"] = torch.tensor(True)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *args: Any) -> None:
        self.is_frozen = bool(state.pop(f"{prefix}is_frozen", False))
        super()._load_from_state_dict(state, prefix, *args)
