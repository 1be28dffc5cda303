"""ICM's policy network (`policy=icm`)."""

import torch
from torch import Tensor

from repro.envs.spaces import Spaces
from repro.learners.cores import Lstm
from repro.learners.policy import Policy, PolicySettings
from repro.nn.layers import Linear, init_normalized_columns_
from repro.papers.icm.encoder import IcmEncoder


class IcmPolicy(Policy):
    """`IcmEncoder`, an LSTM and linear heads. A nonzero `trunk_width` adds a linear layer before the LSTM."""

    def __init__(self, settings: PolicySettings, spaces: Spaces, num_values: int, trunk_dtype: torch.dtype) -> None:
        super().__init__()
        self.encoder = IcmEncoder(spaces.observation_shape, settings.channels, trunk_dtype)
        self.dense = Linear(self.encoder.out_features, settings.trunk_width) if settings.trunk_width else None
        self.core = Lstm(settings.trunk_width or self.encoder.out_features, settings.core_width)
        self.hidden_size = self.core.hidden_size
        self.logits = Linear(settings.core_width, spaces.num_actions, 0.01, init_normalized_columns_)
        self.values = Linear(settings.core_width, num_values, 1.0, init_normalized_columns_)

    def forward(
        self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        x = self.encoder(observations)
        x, hidden_state = self.core(self.dense(x).relu() if self.dense else x, hidden_state, episode_starts)
        return self.logits(x).log_softmax(-1), self.values(x), hidden_state
