"""Small MLP policies for the toy tasks."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from repro.learners.policy import Policy
from repro.nn.layers import RELU_GAIN, Linear


def normalize_observations(observations: Tensor) -> Tensor:
    """Flatten uint8 `observations` [..., C, H, W] to [..., C * H * W] and scale them to [-1, 1]."""
    return observations.flatten(-3) / 127.5 - 1


class Mlp(nn.Module):
    """A ReLU network with `layer_sizes` from input to output.

    The output layer is initialized to zero. A critic's initial errors would otherwise bias the policy before any
    reward.
    """

    def __init__(self, layer_sizes: Sequence[int]) -> None:
        super().__init__()
        gains = [RELU_GAIN] * (len(layer_sizes) - 2) + [0.0]
        self.layers = nn.ModuleList(
            Linear(*sizes, gain) for sizes, gain in zip(pairwise(layer_sizes), gains, strict=True)
        )
        self.hidden_size = 0

    def forward(self, x: Tensor, hidden_state: Tensor | None = None) -> Tensor:
        *hidden_layers, output_layer = self.layers
        for layer in hidden_layers:
            x = functional.relu(layer(x))
        return output_layer(x)


class QNetwork(Policy):
    """A policy whose value outputs are Q and whose action distribution is softmax(Q / `temperature`)."""

    def __init__(self, mlp: Mlp, temperature: float = 1.0) -> None:
        super().__init__()
        self.mlp, self.temperature, self.hidden_size = mlp, temperature, mlp.hidden_size

    def forward(
        self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        q = self.mlp(normalize_observations(observations), hidden_state)
        return torch.log_softmax(q / self.temperature, -1), q, hidden_state


class ActorCritic(Policy):
    """A policy with separate networks for the logits (`actor`) and the value (`critic`)."""

    def __init__(self, actor: Mlp, critic: Mlp) -> None:
        super().__init__()
        self.actor, self.critic, self.hidden_size = actor, critic, actor.hidden_size

    def forward(
        self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        x = normalize_observations(observations)
        return torch.log_softmax(self.actor(x, hidden_state), -1), self.critic(x), hidden_state


@torch.no_grad()
def predict_outputs(network: Policy, observations: Tensor) -> tuple[Tensor, Tensor]:
    """Return the log-probabilities [B, A] and values [B, ...] for `observations` [B, C, H, W] at zero hidden state."""
    episode_starts = observations.new_zeros(1, len(observations), dtype=torch.bool)
    log_probs, values, _ = network(observations[None], network.make_initial_state(len(observations)), episode_starts)
    return log_probs[0], values[0]
