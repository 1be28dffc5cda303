"""The policy components that several papers share. A paper's own policy is in its package."""

import torch
from torch import Tensor, nn

from repro.envs.spaces import Spaces
from repro.learners.policy import Policy, PolicySettings
from repro.nn.layers import RELU_GAIN, Linear, NatureCnn, space_to_depth


class Trunk(nn.Module):
    """`NatureCnn` and a linear layer of `settings.trunk_width` units, computed in `dtype`."""

    def __init__(
        self, settings: PolicySettings, spaces: Spaces, dtype: torch.dtype, last_kernel: int, gain: float = RELU_GAIN
    ) -> None:
        super().__init__()
        self._dtype = dtype
        self.convolutions = NatureCnn(spaces.observation_shape, settings.channels, last_kernel, gain=gain)
        self.dense = Linear(self.convolutions.out_features, settings.trunk_width)

    def forward(self, observations: Tensor) -> Tensor:
        """Map uint8 `observations` [T, B, C, H, W] to float32 pre-activations [T, B, trunk_width]."""
        width = self.dense.out_features
        if index := self.convolutions.index_windows(observations, width, self._dtype, False, time_major=True):
            return self.convolutions.encode_windows(index, index.normalize_patches(0, 255), self.dense)
        pixels = space_to_depth(observations).to(self._dtype)
        return self.dense(self.convolutions(pixels, input_scale=1 / 255)).float()


class NaturePolicy(Policy):
    """DQN's network (Mnih et al. 2015), with the actor-critic heads and initialization of OpenAI Baselines."""

    def __init__(self, settings: PolicySettings, spaces: Spaces, num_values: int, trunk_dtype: torch.dtype) -> None:
        super().__init__()
        self.trunk = Trunk(settings, spaces, trunk_dtype, last_kernel=3)
        self.dense = Linear(settings.trunk_width, settings.core_width) if settings.core_width else None
        width = settings.core_width or settings.trunk_width
        self.logits, self.values = Linear(width, spaces.num_actions, gain=0.01), Linear(width, num_values, gain=1.0)

    def forward(
        self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        x = self.trunk(observations).relu()
        x = self.dense(x).relu() if self.dense else x
        return self.logits(x).log_softmax(-1), self.values(x), hidden_state
