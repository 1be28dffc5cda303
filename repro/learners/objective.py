"""The loss that PPO and A2C minimize, and the interface through which a method adds terms to it."""

from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from repro.components import Components
from repro.learners.policy import Policy, PolicyOutput
from repro.learners.settings import OnPolicySettings
from repro.nn.categorical import compute_entropy, gather_log_probs
from repro.nn.descent import Metrics

A = TypeVar("A")
"""The `NamedTuple` of auxiliary inputs that a curriculum supplies."""


class Experience(NamedTuple):
    """What a rollout recorded for some steps [...]. `values` and `returns` are [..., streams]."""

    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    values: Tensor
    returns: Tensor


class Minibatch(NamedTuple, Generic[A]):
    """B sequences of T steps, as [T, B, ...]."""

    observations: Tensor
    hidden_state: Tensor
    """The recurrent state [B, hidden_size] before each sequence."""
    episode_starts: Tensor
    aux_inputs: A
    experience: Experience
    first_indices: Tensor
    """The flat rollout index [B] of each sequence's first step."""


class Objective(Generic[A]):
    """The actor-critic loss of `policy`. A method with further loss terms passes a subclass to `OnPolicyLearner`."""

    def __init__(self, settings: OnPolicySettings, policy: Policy) -> None:
        self.settings, self.policy = settings, policy
        self.trainable: nn.Module = policy
        """The module whose parameters the loss trains."""

    def forward_policy(
        self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor, aux_inputs: A
    ) -> PolicyOutput:
        """Evaluate the policy as it acts and as it is trained. The shapes are those of `Policy.forward`."""
        return self.policy(observations, hidden_state, episode_starts)

    def compute_loss(self, batch: Minibatch[A]) -> tuple[Tensor, Metrics]:
        """Return the mean loss over `batch`, and its terms."""
        log_probs, values, _ = self.forward_policy(
            batch.observations, batch.hidden_state, batch.episode_starts, batch.aux_inputs
        )
        return compute_actor_critic_loss(self.settings, log_probs, values, batch.experience)

    def normalize_advantages(self, advantages: Tensor) -> Tensor:
        """Return `advantages` with mean 0 and standard deviation 1."""
        return (advantages - advantages.mean()) / (advantages.std() + 1e-8)

    def finish_rollout(self) -> None:
        """Store anything of the current rollout that the next update needs, before it is overwritten."""

    def get_components(self) -> Components:
        """Return the objective's state beyond the policy, for a checkpoint."""
        return {}


def compute_actor_critic_loss(
    settings: OnPolicySettings, log_probs: Tensor, values: Tensor, old: Experience, weights: Tensor | float = 1.0
) -> tuple[Tensor, Metrics]:
    """Return PPO's clipped loss, or A2C's if `settings.clip_range` is None, and the mean of each term.

    `log_probs` [..., actions] and `values` [..., streams] are the current policy's outputs for the steps in `old`.
    Each step's terms are multiplied by its entry in `weights` [...].
    """
    assert values.shape == old.returns.shape
    assert old.actions.shape == old.log_probs.shape == old.advantages.shape == log_probs.shape[:-1]
    action_log_probs = gather_log_probs(log_probs, old.actions)
    value_errors = (values - old.returns).square()
    if settings.clip_range is None:
        surrogate, diagnostics = action_log_probs * old.advantages, {}
    else:
        log_ratio = action_log_probs - old.log_probs
        ratio = log_ratio.exp()
        clipped_ratio = ratio.clamp(1 - settings.clip_range, 1 + settings.clip_range)
        surrogate = torch.minimum(ratio * old.advantages, clipped_ratio * old.advantages)
        diagnostics = {"kl_nats": ratio - 1 - log_ratio, "clipped_fraction": (ratio != clipped_ratio).float()}
        if settings.clip_values:
            clipped_values = old.values + (values - old.values).clamp(-settings.clip_range, settings.clip_range)
            value_errors = torch.maximum(value_errors, (clipped_values - old.returns).square())
    terms = {
        "policy_per_step": -surrogate,
        "value_mse": value_errors.sum(-1),
        "entropy_nats": compute_entropy(log_probs),
    }
    means = {name: (term * weights).mean() for name, term in (terms | diagnostics).items()}
    loss = means["policy_per_step"] + settings.value_weight * means["value_mse"]
    return loss - settings.entropy_weight * means["entropy_nats"], means
