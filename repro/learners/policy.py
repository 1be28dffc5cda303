"""The interface of a policy network, and its settings."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

from torch import Tensor, nn

from repro.errors import SettingError
from repro.validation import Channels, NonNegativeInt, PositiveFloat, WidthOrZero

PolicyOutput = tuple[Tensor, Tensor, Tensor]
"""Log-probabilities [T, B, actions], values [T, B, streams] and the next hidden state [B, hidden_size]."""


@dataclass(frozen=True)
class PolicySettings:
    """The `policy.*` settings."""

    name: Literal["cnn", "gru", "backward", "student", "icm", "curiosity", "bounded", "nature"]
    channels: Channels
    trunk_width: WidthOrZero
    """The width of the linear layer after the convolutions. For `icm`, 0 omits it."""
    core_width: WidthOrZero
    """The width of the layers after the trunk. For `nature`, 0 omits them."""
    test_logit_scale: PositiveFloat
    """The inverse temperature of the policy in evaluation."""
    cropped_rows: tuple[NonNegativeInt, NonNegativeInt] = (0, 0)
    """For `student`: the numbers of rows that it ignores at the top and the bottom of an observation."""

    @property
    def recurrent(self) -> bool:
        """Whether the policy has a hidden state."""
        return self.name not in ("cnn", "curiosity", "bounded", "nature")

    def __post_init__(self) -> None:
        for field_name, policy_name in {"trunk_width": "icm", "core_width": "nature"}.items():
            if not getattr(self, field_name) and self.name != policy_name:
                raise SettingError(f"Bad setting policy.{field_name}=0: only policy={policy_name} can omit that layer.")


class Policy(nn.Module, ABC):
    """An actor-critic network with one value head per reward stream. `hidden_size` is 0 unless it is recurrent."""

    hidden_size = 0

    def make_initial_state(self, num_envs: int) -> Tensor:
        """Return the zero hidden state [num_envs, hidden_size]."""
        return next(self.parameters()).new_zeros(num_envs, self.hidden_size)

    @abstractmethod
    def forward(self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor) -> PolicyOutput:
        """Evaluate uint8 `observations` [T, B, C, H, W] from `hidden_state` [B, hidden_size].

        `episode_starts` [T, B] marks the first observation of an episode, where the hidden state is reset.
        """
