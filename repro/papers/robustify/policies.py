"""The policy networks of robustification: `policy=backward` and `policy=student`."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from repro.envs.spaces import Spaces
from repro.errors import SettingError
from repro.learners.cores import Gru, MinimalGru
from repro.learners.networks import Trunk
from repro.learners.policy import Policy, PolicyOutput, PolicySettings
from repro.nn.layers import Linear, init_normalized_columns_


class BackwardPolicy(Policy):
    """The network of the backward algorithm's official code: linear heads on a GRU's output and its input."""

    def __init__(self, settings: PolicySettings, spaces: Spaces, num_values: int, trunk_dtype: torch.dtype) -> None:
        super().__init__()
        self.trunk = Trunk(settings, spaces, trunk_dtype, last_kernel=3, gain=1.0)
        self.core = Gru(settings.trunk_width, settings.core_width)
        self.hidden_size = settings.core_width
        width = settings.core_width + settings.trunk_width
        self.logits, self.values = Linear(width, spaces.num_actions), Linear(width, num_values)
        norms = {self.trunk.dense: 1.0, self.core.gates: 1.0, self.core.candidate: 1.0}
        for layer, norm in (norms | {self.logits: 0.01, self.values: 0.01}).items():
            init_normalized_columns_(layer.weight, norm)

    def forward(self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor) -> PolicyOutput:
        x = _apply_layer_norm(self.trunk(observations)).relu()
        core_output, hidden_state = self.core(x, hidden_state, episode_starts)
        x = torch.cat([core_output, x], -1)
        return self.logits(x).log_softmax(-1), self.values(x), hidden_state


class StudentPolicy(Policy):
    """Ours: a small network, with a recurrent core that is cheap to train, for timing periodic hazards."""

    def __init__(self, settings: PolicySettings, spaces: Spaces, num_values: int, trunk_dtype: torch.dtype) -> None:
        super().__init__()
        width, self._dtype = settings.trunk_width, trunk_dtype
        (channels, height, image_width), (top, bottom) = spaces.observation_shape, settings.cropped_rows
        if top + bottom >= height:
            raise SettingError(f"policy.cropped_rows=[{top},{bottom}] leaves no row of protocol.height={height}.")
        self._rows = slice(top, height - bottom)
        cropped_spaces = replace(spaces, observation_shape=(channels, height - top - bottom, image_width))
        self.trunk = Trunk(settings, cropped_spaces, trunk_dtype, last_kernel=3)
        self.core = MinimalGru(width, settings.core_width)
        self.hidden_size = settings.core_width
        self.feature_count = width + settings.core_width
        self.first, self.second = Linear(self.feature_count, width), Linear(width, width, gain=0.5)
        self.logits, self.values = Linear(width, spaces.num_actions, gain=0.01), Linear(width, num_values, gain=0.01)

    def forward(self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor) -> PolicyOutput:
        features, hidden_state = self.encode_observations(observations, hidden_state, episode_starts)
        return *self.apply_heads(features), hidden_state

    def encode_observations(
        self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the concatenated core and trunk outputs [T, B, feature_count], and the next hidden state."""
        x = _apply_layer_norm(self.trunk(observations[..., self._rows, :].contiguous())).relu().to(self._dtype)
        core_output, hidden_state = self.core(x, hidden_state, episode_starts)
        return torch.cat([core_output.to(self._dtype), x], -1), hidden_state

    def apply_heads(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return log-probabilities [..., actions] and values [..., streams] for `features` [..., feature_count]."""
        x = self.first(features).relu()
        x = (x + self.second(x).relu()).float()
        return self.logits(x).log_softmax(-1), self.values(x)


def _apply_layer_norm(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:])
