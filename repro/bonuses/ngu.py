"""NGU's intrinsic reward: Badia et al. 2020, "Never Give Up", ICLR; arXiv:2002.06038.

    d_k = squared distance from phi(s_{t+1}) to its k-th nearest neighbor among s_0, ..., s_t of the episode
    K_k = epsilon / (max(d_k / (running mean of d + c) - xi, 0) + epsilon)
    S   = sqrt(sum of K_k) + c                                 phi is trained by an inverse dynamics model
    m   = 1 + (e - running mean of e) / running std of e       e is RND's prediction error on s_{t+1}
    r_t = clip(m, 1, max_modulation) / S, or 0 if S > 8

NGU has no official code. The first three equations, the limit on S and their constants were checked against
`episodic_memory_intrinsic_rewards` in DeepMind's rlax at 144172e. The modulation m is recalled from the paper
[unverified]. So are its maximum, the neighbor count and the embedding size, which equal RLeXplore's defaults.
Departures:
- This is only the reward. The paper's agent is R2D2 with a family of policies, each with its own coefficient.
- The memory holds 5,000 embeddings per environment, not 30,000, and starts empty, where rlax's starts with zeros.
- phi trains on random steps of the rollout. The paper uses the last five of each replayed sequence [unverified].
- The reward is normalized and has its own value head.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import torch
from annotated_types import Ge, Interval
from torch import Tensor

from repro.bonuses.base import Bonus, Transitions
from repro.bonuses.distillation import Distillation
from repro.bonuses.embedding import EmbeddingBonusSettings
from repro.bonuses.episodic import EpisodicMemory
from repro.bonuses.inverse_dynamics import InverseDynamicsBonus
from repro.envs.spaces import Spaces
from repro.nn.accelerator import Accelerator
from repro.nn.normalizers import RunningMoments
from repro.validation import Width

KERNEL_EPSILON, CLUSTER_DISTANCE, PSEUDO_COUNT_OFFSET, MAX_SIMILARITY = 1e-4, 8e-3, 1e-3, 8.0
"""The equations' epsilon, xi and c, and the limit on S."""


@dataclass(frozen=True)
class NguSettings(EmbeddingBonusSettings):
    """The settings of `bonus=ngu`. `features` is the size of phi, and `rnd_features` that of RND's embedding."""

    name: Literal["ngu"]
    rnd_features: Width
    neighbor_count: Width
    memory_size: Annotated[int, Interval(ge=1, le=100_000)]
    max_modulation: Annotated[float, Ge(1)]

    def build(self, spaces: Spaces, num_envs: int, accelerator: Accelerator) -> Bonus:
        """Construct the bonus."""
        return Ngu(self, spaces, num_envs, accelerator)


class Ngu(InverseDynamicsBonus):
    """An episodic pseudo-count bonus, multiplied by a lifelong prediction error."""

    distance_totals: Tensor
    """The sum and the number of all neighbor distances so far."""

    def __init__(self, settings: NguSettings, spaces: Spaces, num_envs: int, accelerator: Accelerator) -> None:
        super().__init__(settings, spaces, accelerator)
        self._settings = settings
        rnd_settings = replace(settings, features=settings.rnd_features)
        self.rnd = Distillation(rnd_settings, settings.keep_probability, spaces, accelerator)
        self.memory = EpisodicMemory(num_envs, settings.memory_size, settings.features)
        self.errors = RunningMoments()
        self.register_buffer("distance_totals", torch.zeros(2, dtype=torch.float64))
        self.to(accelerator.device)

    def novelty(self, transitions: Transitions) -> Tensor:
        features, next_features = self.map_images(self.score_embeddings, transitions)
        distances = self.memory.find_neighbors(transitions, features, next_features, self._settings.neighbor_count)
        _, errors = self.map_images(self.rnd.score_errors, transitions)
        self.errors.update(errors.flatten())
        modulation = 1 + (errors - self.errors.mean) / self.errors.std
        return self._compute_episodic_rewards(distances) * modulation.clamp(1, self._settings.max_modulation)

    def rewards(self, transitions: Transitions, novelty: Tensor) -> Tensor:
        return self.rnd.rewards(transitions, novelty)

    def _compute_episodic_rewards(self, distances: Tensor) -> Tensor:
        """Return 1 / S [T, N] from `distances` [T, N, k]. The running mean at step t includes steps up to t."""
        step_totals = torch.stack([distances.nan_to_num(posinf=0), distances.isfinite()]).double().sum((2, 3))
        totals = self.distance_totals[:, None] + step_totals.cumsum(1)
        self.distance_totals.copy_(totals[:, -1])
        ratios = distances / ((totals[0] / totals[1]).float()[:, None, None] + PSEUDO_COUNT_OFFSET)
        kernels = KERNEL_EPSILON / ((ratios - CLUSTER_DISTANCE).clamp(min=0) + KERNEL_EPSILON)
        similarities = kernels.sum(-1).sqrt() + PSEUDO_COUNT_OFFSET
        return (similarities <= MAX_SIMILARITY) / similarities
