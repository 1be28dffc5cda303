"""The policy network of large-scale curiosity (`policy=curiosity`), and a variant with bounded features."""

import torch
from torch import Tensor
from torch.nn import functional

from repro.envs.spaces import Spaces
from repro.learners.policy import Policy, PolicySettings
from repro.nn.layers import Linear, init_normalized_columns_
from repro.papers.curiosity.encoder import NormalizedEncoder


class CuriosityPolicy(Policy):
    """`NormalizedEncoder`, two ReLU layers and linear heads. All rows, even the logits', start with L2 norm 1."""

    def __init__(self, settings: PolicySettings, spaces: Spaces, num_values: int, trunk_dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype, trunk_width, width = trunk_dtype, settings.trunk_width, settings.core_width
        self.encoder = NormalizedEncoder(spaces.observation_shape, settings.channels, trunk_width, trunk_dtype)
        shapes = (trunk_width, width), (width, width), (width, spaces.num_actions), (width, num_values)
        self.first, self.second, self.logits, self.values = (
            Linear(*shape, 1.0, init_normalized_columns_) for shape in shapes
        )

    def forward(
        self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        x = self.second(self.first(self.encode_observations(observations).to(self._dtype)).relu()).relu().float()
        return self.logits(x).log_softmax(-1), self.values(x), hidden_state

    def encode_observations(self, observations: Tensor) -> Tensor:
        """Map uint8 `observations` [T, B, C, H, W] to float32 features [T, B, trunk_width]."""
        features: Tensor = self.encoder(observations, time_major=True)
        return features


class BoundedPolicy(CuriosityPolicy):
    """Not from the paper: divides the features by sqrt(1 + their mean square), which bounds their RMS by 1.

    An image of a new room is far from the mean image. With unbounded features, its large gradients inflate Adam's
    second-moment estimates and stall learning.
    """

    def encode_observations(self, observations: Tensor) -> Tensor:
        features = super().encode_observations(observations)
        return functional.rms_norm(features, features.shape[-1:], eps=1.0)
