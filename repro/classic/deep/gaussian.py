"""Gaussian action noise: the force is mu(s) + sigma N(0, 1), with a learned, state-independent sigma.

The shared learners require discrete actions, so the force is rounded to the nearest level, and an action's probability
is the Gaussian mass of its bin.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from repro.arrays import Float64Array
from repro.classic.deep.networks import Mlp


class GaussianActor(Mlp):
    """An MLP that returns the log-probabilities of a Gaussian discretized to the increasing levels `forces`."""

    def __init__(self, layer_sizes: Sequence[int], forces: Float64Array) -> None:
        super().__init__([*layer_sizes, 1])
        self.log_sigma = nn.Parameter(torch.zeros(()))
        self._bin_edges = torch.tensor(forces[1:] + forces[:-1]).float() / 2

    def forward(self, x: Tensor, hidden_state: Tensor | None = None) -> Tensor:
        cdf = torch.special.ndtr((self._bin_edges - super().forward(x)) / self.log_sigma.exp())
        zeros = torch.zeros_like(cdf[..., :1])
        return cdf.diff(prepend=zeros, append=zeros + 1).clamp(min=1e-8).log()
