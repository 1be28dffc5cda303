"""Categorical distributions over A actions, represented as log-probabilities along the last axis."""

import torch
from torch import Tensor


def sample_actions(log_probs: Tensor, uniform_samples: Tensor) -> Tensor:
    """Sample actions [B] from `log_probs` [B, A] by inverting the cumulative distribution at `uniform_samples` [B].

    The caller supplies the samples, so that the random stream does not depend on the device or on compilation.
    """
    return (log_probs[:, :-1].exp().cumsum(1) <= uniform_samples[:, None]).sum(1)


def scale_logits(log_probs: Tensor, logit_scale: Tensor | float) -> Tensor:
    """Return `log_probs` [..., A] at the inverse temperature `logit_scale`."""
    return torch.log_softmax(log_probs * logit_scale, -1)


def gather_log_probs(log_probs: Tensor, actions: Tensor) -> Tensor:
    """Return the log-probabilities [...] of `actions` [...] under `log_probs` [..., A]."""
    return log_probs.gather(-1, actions[..., None])[..., 0]


def compute_entropy(log_probs: Tensor) -> Tensor:
    """Return the entropy [...] of `log_probs` [..., A], in nats."""
    return -(log_probs.exp() * log_probs).sum(-1)


def compute_kl_divergence(log_probs: Tensor, other_log_probs: Tensor) -> Tensor:
    """Return KL(`log_probs` || `other_log_probs`) [...], in nats."""
    return (log_probs.exp() * (log_probs - other_log_probs)).sum(-1)


def compute_cross_entropy(logits: Tensor, actions: Tensor) -> Tensor:
    """Return the float32 cross-entropy [...] of `logits` [..., A] against the labels `actions` [...]."""
    return -gather_log_probs(logits.float().log_softmax(-1), actions)
