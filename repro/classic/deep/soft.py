"""Soft Q-learning (Haarnoja et al. 2017) and discrete SAC (Christodoulou 2019).

Both use DQN's replay buffer and target network, maximize reward + alpha * entropy, and regress Q on r + discount V(s').

    soft Q:  V = alpha ln sum exp(Q / alpha),    pi = exp((Q - V) / alpha)
    SAC:     V = sum pi (min(Q1, Q2) - alpha ln pi),    which the actor pi maximizes

SAC tunes alpha towards a target entropy, a fixed fraction of ln(actions). Its three losses have disjoint parameters, so
one Adam optimizer on their sum is equivalent to three.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from repro.classic.deep.networks import Mlp, QNetwork, normalize_observations
from repro.classic.deep.tasks import TabularTask
from repro.learners.dqn import DqnLearner, compute_action_values
from repro.learners.policy import Policy
from repro.learners.replay import Sample
from repro.nn.categorical import compute_entropy
from repro.nn.descent import Metrics


def compute_soft_value(q: Tensor, alpha: float) -> Tensor:
    """Return the soft maximum of `q` [..., A] at temperature `alpha`."""
    return alpha * torch.logsumexp(q / alpha, -1)


def compute_policy_value(log_probs: Tensor, q: Tensor, alpha: Tensor | float) -> Tensor:
    """Return the expectation of `q` [..., A] under the policy `log_probs`, plus `alpha` times its entropy."""
    return (log_probs.exp() * (q - alpha * log_probs)).sum(-1)


def compute_exact_q(task: TabularTask, alpha: float, discount: float) -> Tensor:
    """Return the optimal soft Q [S, A] of `task` at temperature `alpha`, by value iteration."""
    rewards, successors, terminal_mask = map(torch.from_numpy, (task.rewards, task.successors, task.terminal_mask))
    q = rewards.float()
    for _ in range(math.ceil(20 / (1 - discount))):
        q = rewards + discount * (compute_soft_value(q, alpha) * ~terminal_mask)[successors]
    return q


class StochasticPolicyLearner(DqnLearner):
    """A DQN learner that samples actions from its network's distribution instead of acting epsilon-greedily."""

    def forward_policy(
        self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor, aux_inputs: Any
    ) -> tuple[Tensor, Tensor, Tensor]:
        log_probs, q, hidden_state = self.policy.network(observations, hidden_state, episode_starts)
        return log_probs, q.amax(-1, keepdim=True), hidden_state


class SoftQLearner(StochasticPolicyLearner):
    """Soft Q-learning: DQN with the soft maximum in its target."""

    target: QNetwork

    def compute_next_values(self, observations: Tensor) -> Tensor:
        return compute_soft_value(compute_action_values(self.target, observations), self.target.temperature)


class SacNetwork(Policy):
    """An actor, twin critics and a learned temperature. Its value output is the minimum of the two critics."""

    def __init__(self, layer_sizes: Sequence[int], entropy_fraction: float, initial_alpha: float) -> None:
        super().__init__()
        self.actor, self.critics = Mlp(layer_sizes), nn.ModuleList(Mlp(layer_sizes) for _ in range(2))
        self.log_alpha = nn.Parameter(torch.tensor(math.log(initial_alpha)))
        self.target_entropy = entropy_fraction * math.log(layer_sizes[-1])

    @property
    def temperature(self) -> float:
        return math.exp(self.log_alpha.item())

    def compute_log_probs(self, observations: Tensor) -> Tensor:
        """Return the actor's log-probabilities [..., A]."""
        return torch.log_softmax(self.actor(normalize_observations(observations)), -1)

    def compute_twin_q(self, observations: Tensor) -> list[Tensor]:
        """Return each critic's Q [..., A]."""
        x = normalize_observations(observations)
        return [critic(x) for critic in self.critics]

    def forward(
        self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        return self.compute_log_probs(observations), torch.minimum(*self.compute_twin_q(observations)), hidden_state


class SacLearner(StochasticPolicyLearner):
    """Discrete SAC, whose loss is the sum of the critic, actor and temperature losses."""

    target: SacNetwork

    @property
    def network(self) -> SacNetwork:
        assert isinstance(self.policy.network, SacNetwork)
        return self.policy.network

    def compute_next_values(self, observations: Tensor) -> Tensor:
        q = torch.minimum(*self.target.compute_twin_q(observations))
        return compute_policy_value(self.network.compute_log_probs(observations), q, self.network.temperature)

    def compute_loss(self, sample: Sample) -> tuple[Tensor, Metrics]:
        network = self.network
        with torch.no_grad():
            targets = sample.rewards + sample.discounts * self.compute_next_values(sample.next_observations)
        log_probs, twin_q = network.compute_log_probs(sample.observations), network.compute_twin_q(sample.observations)
        errors = torch.stack(twin_q).take_along_dim(sample.actions[None, :, None], 2)[..., 0] - targets
        losses = {
            "q_mse": errors.square().sum(0).mean(),
            "actor": -compute_policy_value(log_probs, torch.minimum(*twin_q).detach(), network.temperature).mean(),
            "alpha": network.log_alpha.exp() * (compute_entropy(log_probs.detach()).mean() - network.target_entropy),
        }
        return torch.stack(list(losses.values())).sum(), losses
