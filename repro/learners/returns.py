"""Advantage estimation."""

import torch
from torch import Tensor


def compute_gae(rewards_t: Tensor, discounts_t: Tensor, values: Tensor, gae_lambda: float) -> Tensor:
    """Return the generalized advantage estimates [T, ...] of Schulman et al. 2016.

        A_t = d_t + discount_t * lambda * A_{t+1},    d_t = r_t + discount_t * V_{t+1} - V_t

    `rewards_t` and `discounts_t` are [T, ...], and `values` is [T + 1, ...]. The discount is 0 where a return ends.
    """
    assert rewards_t.shape == discounts_t.shape == values[1:].shape
    advantages = rewards_t + discounts_t * values[1:] - values[:-1]
    trace_decay = discounts_t * gae_lambda
    for t in reversed(range(len(advantages) - 1)):
        advantages[t] = torch.addcmul(advantages[t], trace_decay[t], advantages[t + 1])
    return advantages
