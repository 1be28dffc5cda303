"""ICM's inverse model, forward model and intrinsic reward. The equations are in the package docstring."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from repro.bonuses.base import Bonus
from repro.bonuses.sequences import SequenceBonus
from repro.envs.spaces import Spaces
from repro.errors import SettingError
from repro.nn.accelerator import Accelerator
from repro.nn.categorical import compute_cross_entropy
from repro.nn.descent import Metrics
from repro.nn.layers import ConcatMlp, Linear, init_normalized_columns_, one_hot, unflatten_features
from repro.nn.optimizer import OptimizerSettings
from repro.nn.padded_convolutions import PaddedConvTranspose2d
from repro.papers.icm.encoder import IcmEncoder
from repro.validation import Channels, Fraction, NonNegativeFloat, PositiveFraction, Width

INITIAL_WEIGHT_NORM = 0.01
"""The initial L2 norm of each unit's incoming weights, in every linear layer."""


@dataclass(frozen=True)
class IcmSettings:
    """The settings of `bonus=icm`, `bonus=icm_pixels` and `bonus=inverse_loss`. `eta` and `beta` are the paper's."""

    name: Literal["icm", "icm_pixels", "inverse_loss"]
    eta: NonNegativeFloat
    channels: Channels
    optimizer: OptimizerSettings
    width: Width | None = None
    """The hidden size of the inverse and forward models."""
    beta: Fraction | None = None
    keep_probability: PositiveFraction | None = None
    """The fraction of each minibatch that trains the models. None means all of it, as in the paper."""

    def __post_init__(self) -> None:
        if (self.beta is None) == (self.name == "icm"):
            raise SettingError(f"bonus.beta={self.beta}: bonus=icm requires a value, and its variants require null.")
        if (self.width is None) != (self.name == "icm_pixels"):
            raise SettingError(f"bonus.width={self.width}: bonus=icm_pixels requires null, and the others a value.")

    def build(self, spaces: Spaces, num_envs: int, accelerator: Accelerator) -> Bonus:
        """Construct the bonus that `name` selects."""
        bonus_class = Icm if self.name == "icm" else InverseLoss if self.name == "inverse_loss" else IcmPixels
        bonus = bonus_class(self, spaces, accelerator)
        bonus.finish_setup(self.optimizer, self.keep_probability or 1.0)
        return bonus


def _split_transitions(states: Tensor, ended: Tensor) -> tuple[Tensor, Tensor]:
    """Return s_t and s_{t+1}, each [B, S, ...], of `states` [B, S + 1, ...]. Where `ended` is set, s_{t+1} is s_t."""
    before, after = states[:, :-1], states[:, 1:]
    return before, torch.where(ended.view(*ended.shape, *[1] * (states.dim() - 2)), before, after)


class InverseLoss(SequenceBonus):
    """The encoder and the inverse model, with the intrinsic reward eta * L_I."""

    def __init__(self, settings: IcmSettings, spaces: Spaces, accelerator: Accelerator) -> None:
        super().__init__(spaces, accelerator)
        assert settings.width is not None
        self._settings, self._width = settings, settings.width
        self.encoder = IcmEncoder(spaces.observation_shape, settings.channels, accelerator.trunk_dtype)
        self.inverse_model = ConcatMlp(
            2 * self.encoder.out_features, self._width, spaces.num_actions, INITIAL_WEIGHT_NORM
        )

    def compute_scores(self, states: Tensor, actions: Tensor, ended: Tensor) -> Tensor:
        return self._settings.eta * self.compute_inverse_loss(*_split_transitions(self.encoder(states), ended), actions)

    def compute_loss(self, states: Tensor, actions: Tensor, ended: Tensor, noise: Tensor) -> tuple[Tensor, Metrics]:
        loss = self.compute_inverse_loss(*_split_transitions(self.encoder(states), ended), actions).mean()
        return loss, {"inverse_nats": loss}

    def compute_inverse_loss(self, features: Tensor, next_features: Tensor, actions: Tensor) -> Tensor:
        """Return L_I [...] for `features` and `next_features` [..., K], and `actions` [...]."""
        return compute_cross_entropy(self.inverse_model(features, next_features), actions)


class Icm(InverseLoss):
    """Adds the forward model to `InverseLoss`. The intrinsic reward is eta * L_F."""

    def __init__(self, settings: IcmSettings, spaces: Spaces, accelerator: Accelerator) -> None:
        super().__init__(settings, spaces, accelerator)
        feature_count = self.encoder.out_features
        self.forward_model = ConcatMlp(
            feature_count + spaces.num_actions, self._width, feature_count, INITIAL_WEIGHT_NORM
        )

    def compute_scores(self, states: Tensor, actions: Tensor, ended: Tensor) -> Tensor:
        return self._settings.eta * self.compute_forward_loss(*_split_transitions(self.encoder(states), ended), actions)

    def compute_loss(self, states: Tensor, actions: Tensor, ended: Tensor, noise: Tensor) -> tuple[Tensor, Metrics]:
        beta, batch = self._settings.beta, (*_split_transitions(self.encoder(states), ended), actions)
        assert beta is not None
        inverse, forward = self.compute_inverse_loss(*batch).mean(), self.compute_forward_loss(*batch).mean()
        return (1 - beta) * inverse + beta * forward, {"inverse_nats": inverse, "forward_half_sse": forward}

    def compute_forward_loss(self, features: Tensor, next_features: Tensor, actions: Tensor) -> Tensor:
        """Return L_F [...] for `features` and `next_features` [..., K], and `actions` [...]."""
        predicted = self.forward_model(features, one_hot(actions, self.spaces.num_actions))
        return (predicted - next_features).square().sum(-1) / 2


class IcmPixels(SequenceBonus):
    """The paper's baseline: an encoder-decoder predicts the next frame stack, and the reward is eta times its error."""

    def __init__(self, settings: IcmSettings, spaces: Spaces, accelerator: Accelerator) -> None:
        super().__init__(spaces, accelerator)
        self._eta = settings.eta
        self.encoder = IcmEncoder(spaces.observation_shape, settings.channels, accelerator.trunk_dtype)
        feature_count, channel_counts = self.encoder.out_features, [spaces.observation_shape[0], *settings.channels]
        self.dense = Linear(
            feature_count + spaces.num_actions, feature_count, INITIAL_WEIGHT_NORM, init_normalized_columns_
        )
        self.decoder = nn.ModuleList(
            PaddedConvTranspose2d(*pair, kernel=3, stride=2, bias=False) for pair in pairwise(channel_counts[::-1])
        )

    def compute_scores(self, states: Tensor, actions: Tensor, ended: Tensor) -> Tensor:
        return self._eta * self._compute_pixel_error(states, actions, ended)

    def compute_loss(self, states: Tensor, actions: Tensor, ended: Tensor, noise: Tensor) -> tuple[Tensor, Metrics]:
        loss = self._compute_pixel_error(states, actions, ended).mean()
        return loss, {"forward_half_mse": loss}

    def _compute_pixel_error(self, states: Tensor, actions: Tensor, ended: Tensor) -> Tensor:
        observations, next_observations = _split_transitions(states, ended)
        bottleneck_size, *output_sizes = self.encoder.feature_map_sizes[::-1]
        x = self.dense(self.encoder(observations), one_hot(actions, self.spaces.num_actions)).relu()
        x = unflatten_features(x.flatten(0, 1), bottleneck_size)
        for index, layer in enumerate(self.decoder):
            x = layer(functional.elu(x) if index else x, output_sizes[index])
        return (x.float() - next_observations.flatten(0, 1) / 255).square().mean((1, 2, 3)).view_as(actions) / 2
