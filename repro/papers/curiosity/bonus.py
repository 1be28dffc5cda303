"""The forward-model error in a choice of feature spaces. The equation is in the package docstring."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from repro.bonuses.base import Bonus, Transitions
from repro.bonuses.sequences import SequenceBonus
from repro.envs.spaces import Spaces
from repro.nn.accelerator import Accelerator
from repro.nn.descent import Metrics
from repro.nn.layers import one_hot
from repro.nn.optimizer import OptimizerSettings
from repro.papers.curiosity.feature_spaces import FEATURE_SPACES
from repro.validation import Width


@dataclass(frozen=True)
class CuriositySettings:
    """The settings of the four bonuses. `name` selects the feature space, and `features` is its dimension."""

    name: Literal["pixels", "random_features", "vae", "inverse_features"]
    channels: tuple[Width, Width, Width]
    features: Width
    optimizer: OptimizerSettings

    def build(self, spaces: Spaces, num_envs: int, accelerator: Accelerator) -> Bonus:
        """Construct the bonus."""
        return Curiosity(self, spaces, accelerator)


class Curiosity(SequenceBonus):
    """The feature space `phi` and its `forward_model`, whose prediction error is the intrinsic reward."""

    def __init__(self, settings: CuriositySettings, spaces: Spaces, accelerator: Accelerator) -> None:
        super().__init__(spaces, accelerator)
        self.phi = FEATURE_SPACES[settings.name](spaces, settings.channels, settings.features, accelerator.trunk_dtype)
        self.forward_model = self.phi.make_forward_model()
        self._encode_in_chunks = accelerator.scorer(self.phi)
        self.finish_setup(settings.optimizer)

    @property
    def noise_size(self) -> int:
        return self.phi.noise_size

    def warm_up(self, transitions: Transitions) -> None:
        self.phi.normalizer.update(transitions.before)

    def prepare_states(self, transitions: Transitions) -> Tensor:
        """Return the features [T + 1, N, K] if they can be precomputed, otherwise the observations."""
        observations = transitions.observations
        if not self.phi.is_precomputable:
            return observations
        return (
            self._encode_in_chunks(observations.transpose(0, 1), steps_per_row=len(observations))
            .transpose(0, 1)
            .contiguous()
        )

    def compute_scores(self, states: Tensor, actions: Tensor, ended: Tensor) -> Tensor:
        return self._compute_prediction_error(states if self.phi.is_precomputable else self.phi(states), actions)

    def compute_loss(self, states: Tensor, actions: Tensor, ended: Tensor, noise: Tensor) -> tuple[Tensor, Metrics]:
        features, losses = (
            (states, {}) if self.phi.is_precomputable else self.phi.encode_with_losses(states, actions, noise)
        )
        losses = {"forward_mse": self._compute_prediction_error(features.detach(), actions).mean(), **losses}
        return torch.stack(list(losses.values())).sum(), losses

    def _compute_prediction_error(self, features: Tensor, actions: Tensor) -> Tensor:
        """Return the forward model's mean squared error [B, S] on `features` [B, S + 1, ...]."""
        inputs = features[:, :-1].flatten(0, 1).to(self.accelerator.trunk_dtype)
        predicted = self.forward_model(inputs, one_hot(actions.flatten(), self.spaces.num_actions))
        return (predicted.float() - features[:, 1:].flatten(0, 1)).square().flatten(1).mean(1).view_as(actions)
