"""E3B: Henaff et al. 2022, "Exploration via Elliptical Episodic Bonuses", NeurIPS; arXiv:2210.05805.

    C_t = ridge * I + sum of phi(s_i) phi(s_i)^T over s_0, ..., s_t of the episode
    r_t = phi(s_{t+1})^T C_t^-1 phi(s_{t+1})                   phi is trained by an inverse dynamics model

Checked against github.com/facebookresearch/e3b at edd2cce (minihack/torchbeast). Departures from that code:
- The code assigns the same value to the following step, and none to an episode's final observation.
- phi is the Nature CNN and a linear layer on the newest image, with 256 features. The code's has 1,024.
- The code makes one rank-1 update of C^-1 per step. Here one Cholesky factorization gives those of a whole rollout.
- The reward is divided by the standard deviation of its discounted sum, and has its own value head. The code divides
  by that of the reward, and adds the result to the extrinsic reward, for IMPALA.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from repro.bonuses.base import Bonus, Transitions
from repro.bonuses.embedding import EmbeddingBonusSettings
from repro.bonuses.episodic import compute_history_mask
from repro.bonuses.inverse_dynamics import InverseDynamicsBonus
from repro.envs.spaces import Spaces
from repro.nn.accelerator import Accelerator
from repro.validation import PositiveFloat


@dataclass(frozen=True)
class E3bSettings(EmbeddingBonusSettings):
    """The settings of `bonus=e3b`."""

    name: Literal["e3b"]
    ridge: PositiveFloat

    def build(self, spaces: Spaces, num_envs: int, accelerator: Accelerator) -> Bonus:
        """Construct the bonus."""
        return E3b(self, spaces, num_envs, accelerator)


class E3b(InverseDynamicsBonus):
    """The elliptical bonus. It computes in float64, because r_t is a small difference of large terms."""

    inverse_covariances: Tensor
    """C^-1 of each environment's episode, [N, features, features]."""

    def __init__(self, settings: E3bSettings, spaces: Spaces, num_envs: int, accelerator: Accelerator) -> None:
        super().__init__(settings, spaces, accelerator)
        self._ridge = settings.ridge
        identity = torch.eye(settings.features, dtype=torch.float64, device=accelerator.device)
        self.register_buffer("inverse_covariances", identity.repeat(num_envs, 1, 1) / settings.ridge)

    def novelty(self, transitions: Transitions) -> Tensor:
        embeddings = self.map_images(self.score_embeddings, transitions)
        features, next_features = (values.transpose(0, 1).double() for values in embeddings)
        history_mask, is_continued = compute_history_mask(transitions.episode_starts)
        inverses = self.inverse_covariances[: transitions.num_envs]  # a video has one environment

        def apply_initial_inverse(vectors: Tensor) -> Tensor:
            """Multiply `vectors` [N, T, features] by their episode's C^-1 from before this rollout."""
            return torch.where(is_continued[..., None], vectors @ inverses, vectors / self._ridge)

        # By the Woodbury identity, step i subtracts the outer product of row i of `updates` with itself from C^-1.
        products = apply_initial_inverse(features)
        gram = (products @ features.mT) * (history_mask | history_mask.mT)
        gram.diagonal(dim1=1, dim2=2).add_(1)
        updates = torch.linalg.solve_triangular(torch.linalg.cholesky_ex(gram).L, products, upper=False)
        reductions = ((next_features @ updates.mT).square() * history_mask).sum(-1)
        rewards = (apply_initial_inverse(next_features) * next_features).sum(-1) - reductions

        identity = torch.eye(inverses.shape[1], dtype=inverses.dtype, device=inverses.device)
        inverses[~is_continued[:, -1]] = identity / self._ridge
        updates *= history_mask[:, -1, :, None]
        inverses.baddbmm_(updates.mT, updates, alpha=-1)
        return rewards.T.float()
