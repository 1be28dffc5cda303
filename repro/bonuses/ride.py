"""RIDE: Raileanu and Rocktäschel 2020, "RIDE: Rewarding Impact-Driven Exploration", ICLR; arXiv:2002.12292.

    r_t  = |phi(s_{t+1}) - phi(s_t)| / sqrt(visits to s_{t+1} in its episode)
    loss = forward_weight |F(phi(s_t), a_t) - phi(s_{t+1})| + inverse_weight * cross-entropy of a_t

Both terms train phi. Checked against github.com/facebookresearch/impact-driven-exploration at 877c4ea. Departures:
- phi is the Nature CNN and a linear layer on the newest image, trained by Adam. The code has 3 x 3 convolutions with
  ELU, and RMSProp.
- The counts are of the newest image. On MiniGrid the code counts the whole grid, which its policy does not observe.
- On an episode's last step, s_{t+1} is the final observation, and the step is not trained on. The code uses the next
  episode's first observation, so a reset counts as impact.
- The reward is normalized and has its own value head. The code adds 0.1 or 0.5 r_t to the extrinsic reward, for IMPALA.
"""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from repro.bonuses.base import Bonus, Transitions
from repro.bonuses.counting import hash_images
from repro.bonuses.embedding import EmbeddingBonusSettings
from repro.bonuses.episodic import EpisodicCounts
from repro.bonuses.inverse_dynamics import HIDDEN_SIZE, InverseDynamicsBonus
from repro.envs.spaces import Spaces
from repro.nn.accelerator import Accelerator
from repro.nn.descent import Metrics
from repro.nn.layers import ConcatMlp, one_hot
from repro.validation import NonNegativeFloat


@dataclass(frozen=True)
class RideSettings(EmbeddingBonusSettings):
    """The settings of `bonus=ride`."""

    name: Literal["ride"]
    forward_weight: NonNegativeFloat
    inverse_weight: NonNegativeFloat

    def build(self, spaces: Spaces, num_envs: int, accelerator: Accelerator) -> Bonus:
        """Construct the bonus."""
        return Ride(self, spaces, accelerator)


class Ride(InverseDynamicsBonus):
    """The change in a learned embedding, discounted by the episode's visit count."""

    def __init__(self, settings: RideSettings, spaces: Spaces, accelerator: Accelerator) -> None:
        super().__init__(settings, spaces, accelerator)
        self._settings = settings
        self.counts = EpisodicCounts()

    def novelty(self, transitions: Transitions) -> Tensor:
        features, next_features = self.map_images(self.score_embeddings, transitions)
        counts = self.counts.visit_steps(transitions, *self.map_images(hash_images, transitions))
        return (next_features - features).norm(dim=-1) / counts.sqrt()

    def compute_step_losses(self, features: Tensor, next_features: Tensor, actions: Tensor) -> tuple[Tensor, Metrics]:
        inverse_losses, terms = super().compute_step_losses(features, next_features, actions)
        predicted = self.forward_model(features, one_hot(actions, self.spaces.num_actions))
        forward_losses = (predicted - next_features).norm(dim=-1)
        losses = self._settings.forward_weight * forward_losses + self._settings.inverse_weight * inverse_losses
        return losses, terms | {"forward_l2": forward_losses}

    def _add_models(self, settings: EmbeddingBonusSettings) -> None:
        input_size = settings.features + self.spaces.num_actions
        self.forward_model = ConcatMlp(input_size, HIDDEN_SIZE, settings.features, weight_norm=1.0)
