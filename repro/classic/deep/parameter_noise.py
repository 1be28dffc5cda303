"""Plappert et al. 2018, "Parameter space noise for exploration", arXiv:1706.01905.

Each episode is collected with the weights theta + N(0, sigma^2 I). Afterwards sigma is multiplied by 1.01 if
KL(unperturbed policy || perturbed policy) is below delta = -ln(1 - epsilon + epsilon / actions), and otherwise divided
by 1.01. For this KL, DQN's policy is softmax(Q). DQN trains the unperturbed weights; the on-policy variant trains theta
through each episode's perturbed weights.

An environment's perturbation is stored as the policy's hidden state, so the rollout buffer passes it to the loss, and a
zero hidden state gives the unperturbed network. It is sampled once per rollout, which must be exactly one episode.

Departures: episodes run in parallel, the KL is computed on each episode's own states, and the on-policy variant is PPO
with the same rule for sigma. DQN's first rollout uses uniform actions, as the shared learner's always does.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from repro.classic.deep.networks import Mlp
from repro.learners.dqn import DqnLearner, EpsilonGreedy
from repro.learners.learner import Learner
from repro.learners.on_policy import OnPolicyLearner
from repro.nn.categorical import compute_kl_divergence
from repro.nn.descent import Metrics

EPSILON, ADAPTATION_FACTOR = 0.1, 1.01


class PerturbedMlp(Mlp):
    """An MLP with additive weight perturbations per batch element. Layer normalization lets layers share one sigma."""

    def __init__(self, layer_sizes: Sequence[int]) -> None:
        super().__init__(layer_sizes)
        self._parameter_sizes = [parameter.numel() for parameter in self.parameters()]
        self.hidden_size = sum(self._parameter_sizes)

    def forward(self, x: Tensor, hidden_state: Tensor | None = None) -> Tensor:
        """Apply the network to `x` [T, B, in_features] with the perturbations `hidden_state` [B, parameter count]."""
        perturbations = (
            hidden_state.split(self._parameter_sizes, 1) if hidden_state is not None and hidden_state.any() else None
        )
        for index, layer in enumerate(self.layers):
            inputs = functional.layer_norm(x, x.shape[-1:]).relu() if index else x
            x = layer(inputs)
            if perturbations:
                weight, bias = perturbations[2 * index : 2 * index + 2]
                x = x + bias + (inputs.transpose(0, 1) @ weight.unflatten(1, (inputs.shape[-1], -1))).transpose(0, 1)
        return x


def compute_kl_threshold(epsilon: float, num_actions: int) -> float:
    """Return delta, the KL divergence from a greedy policy to its `epsilon`-greedy counterpart."""
    return -math.log(1 - epsilon + epsilon / num_actions)


def adapt_sigma(sigma: float, distances: Tensor, threshold: float) -> float:
    """Return `sigma`, scaled up for each of the KL `distances` [N] below `threshold` and down for each other."""
    return sigma * ADAPTATION_FACTOR ** int(torch.where(distances < threshold, 1, -1).sum())


class ParameterNoiseMixin(Learner):
    """Samples the perturbations before each rollout and adapts `sigma` after each update."""

    sigma = 0.01

    def begin_iteration(self, frame_count: int, generator: torch.Generator) -> None:
        self.rollout.hidden_states[-1].normal_(std=self.sigma, generator=generator)
        super().begin_iteration(frame_count, generator)

    def update_policy(self, *args: Any, **kwargs: Any) -> Metrics:
        metrics = super().update_policy(*args, **kwargs)  # type: ignore[safe-super]
        assert self.rollout.episode_starts[-1].all(), "rollout_steps must equal the episode length"
        self._update_sigma(self.rollout.hidden_states[0])
        return metrics

    @torch.no_grad()
    def _update_sigma(self, noise: Tensor) -> None:
        network = self.policy.network if isinstance(self.policy, EpsilonGreedy) else self.policy
        observations, episode_starts = self.rollout.observations[:-1], self.rollout.episode_starts[:-1]
        unperturbed, perturbed = (
            network(observations, hidden_state, episode_starts)[0] for hidden_state in (0 * noise, noise)
        )
        distances = compute_kl_divergence(unperturbed, perturbed).mean(0)
        self.sigma = adapt_sigma(self.sigma, distances, compute_kl_threshold(EPSILON, unperturbed.shape[-1]))


class ParameterNoiseDqn(ParameterNoiseMixin, DqnLearner):
    """DQN with parameter-space noise."""


class ParameterNoisePpo(ParameterNoiseMixin, OnPolicyLearner):
    """PPO with parameter-space noise."""
