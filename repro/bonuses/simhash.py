"""#Exploration: Tang et al. 2017, arXiv:1611.04717, with its pixel hash.

    code(s) = sign(A g(s))         A is a fixed Gaussian matrix; g is the newest image, scaled to [-1, 1]
    r_t     = 1 / sqrt(n(code(s_{t+1})))

The whole rollout is counted before any count is read. The paper's beta is the reward stream's `bonus` coefficient.

Departures: the image has the protocol's size, not 52 x 52; the count table is exact, which the paper reports to score
the same as its count-min sketch; and the learner is PPO, A2C or DQN, not TRPO.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from annotated_types import Interval
from torch import Tensor, nn

from repro.bonuses.base import Bonus, Transitions
from repro.bonuses.counting import Counts, digest
from repro.envs.spaces import Spaces
from repro.nn.accelerator import Accelerator


@dataclass(frozen=True)
class SimHashSettings:
    """The settings of `bonus=simhash`. `bits` is the code length, the paper's k."""

    name: Literal["simhash"]
    bits: Annotated[int, Interval(ge=1, le=4096)]

    def build(self, spaces: Spaces, num_envs: int, accelerator: Accelerator) -> Bonus:
        """Construct the bonus."""
        return SimHash(self, spaces, accelerator)


class SimHash(Bonus):
    """A count bonus on locality-sensitive hashes of the newest image."""

    def __init__(self, settings: SimHashSettings, spaces: Spaces, accelerator: Accelerator) -> None:
        super().__init__(spaces, accelerator)
        self.projection = nn.Parameter(torch.randn(math.prod(spaces.picture_shape), settings.bits), requires_grad=False)
        self.counts = Counts()
        self.to(accelerator.device)
        self._compute_codes = accelerator.scorer(self._hash_images)

    def novelty(self, transitions: Transitions) -> Tensor:
        keys = digest(self._compute_codes(self.newest(transitions.after))).view_as(transitions.actions)
        return self.counts.visit(keys, read_after_batch=True).rsqrt().to(self.accelerator.device)

    def _hash_images(self, images: Tensor) -> Tensor:
        return (images.flatten(1) / 127.5 - 1) @ self.projection > 0
