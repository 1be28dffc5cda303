"""The four feature spaces phi. Each maps uint8 observations [..., C, H, W] to float32 features."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from repro.envs.spaces import Spaces
from repro.nn.categorical import compute_cross_entropy
from repro.nn.descent import Metrics
from repro.nn.layers import ConcatMlp
from repro.nn.normalizers import ObservationNormalizer
from repro.papers.curiosity.encoder import NormalizedEncoder
from repro.papers.curiosity.forward_models import ImageDecoder, ResidualModel, UNet

_MIN_RAW_SCALE = -4.0


class FeatureSpace(nn.Module):
    """A `NormalizedEncoder` with `features` outputs, computed in `dtype`, and no auxiliary loss."""

    noise_size = 0
    is_precomputable = False
    """Whether the features are compact and unaffected by training, so that they are computed once per rollout."""

    def __init__(self, spaces: Spaces, channels: Sequence[int], features: int, dtype: torch.dtype) -> None:
        super().__init__()
        self._spaces, self._channels, self._feature_count, self._dtype = spaces, channels, features, dtype
        self.create_modules()

    def create_modules(self) -> None:
        """Create the submodules. The constructor calls it."""
        self.encoder = self._make_encoder(self._feature_count)

    @property
    def normalizer(self) -> ObservationNormalizer:
        """The observation normalizer, which warm-up updates."""
        return self.encoder.standardizer

    def make_forward_model(self) -> nn.Module:
        """Return a new forward model for this feature space."""
        return ResidualModel(self._feature_count, self._spaces.num_actions)

    def forward(self, observations: Tensor) -> Tensor:
        return self.encoder(observations)

    def encode_with_losses(self, observations: Tensor, actions: Tensor, noise: Tensor) -> tuple[Tensor, Metrics]:
        """Return the features of `observations` [B, S + 1, ...], and the auxiliary losses, each with coefficient 1.

        `actions` is [B, S], and `noise` [B, S, noise_size] is standard normal.
        """
        return self(observations), {}

    def _make_encoder(self, out_features: int) -> NormalizedEncoder:
        return NormalizedEncoder(self._spaces.observation_shape, self._channels, out_features, self._dtype)


class Pixels(FeatureSpace):
    """The features are the normalized observation."""

    def create_modules(self) -> None:
        self.pixels = ObservationNormalizer(self._spaces.observation_shape)

    @property
    def normalizer(self) -> ObservationNormalizer:
        return self.pixels

    def make_forward_model(self) -> nn.Module:
        return UNet(self._spaces.observation_shape, self._channels, self._feature_count, self._spaces.num_actions)

    def forward(self, observations: Tensor) -> Tensor:
        return self.pixels(observations)


class RandomFeatures(FeatureSpace):
    """The encoder is frozen at its random initialization."""

    is_precomputable = True

    def create_modules(self) -> None:
        self.encoder = self._make_encoder(self._feature_count).requires_grad_(False)


class InverseFeatures(FeatureSpace):
    """The encoder is trained by an inverse model, which predicts a_t from phi(s_t) and phi(s_{t+1})."""

    def create_modules(self) -> None:
        super().create_modules()
        self.inverse_model = ConcatMlp(
            2 * self._feature_count, self._feature_count, self._spaces.num_actions, weight_norm=1.0
        )

    def encode_with_losses(self, observations: Tensor, actions: Tensor, noise: Tensor) -> tuple[Tensor, Metrics]:
        features = self(observations)
        logits = self.inverse_model(features[:, :-1].to(self._dtype), features[:, 1:])
        return features, {"inverse_nats": compute_cross_entropy(logits, actions).mean()}


class Vae(FeatureSpace):
    """The features are a VAE's posterior mean. Its Gaussian likelihood has one learned scale for all pixels."""

    def create_modules(self) -> None:
        shape, (first_channels, *_, last_channels) = self._spaces.observation_shape, self._channels
        self.noise_size = self._feature_count
        self.encoder = self._make_encoder(2 * self._feature_count)
        self.decoder = ImageDecoder(shape, self._feature_count, (last_channels, 2 * last_channels, 2 * first_channels))
        self.pixel_bias, self.raw_scale = nn.Parameter(torch.zeros(shape)), nn.Parameter(torch.ones(()))

    def forward(self, observations: Tensor) -> Tensor:
        return self.encoder(observations)[..., : self._feature_count]

    def encode_with_losses(self, observations: Tensor, actions: Tensor, noise: Tensor) -> tuple[Tensor, Metrics]:
        means, raw_scales = self.encoder(observations).chunk(2, -1)
        mean, scale = means[:, :-1], functional.softplus(raw_scales[:, :-1])
        kl_divergence = ((mean.square() + scale.square() - 1) / 2 - scale.clamp(min=1e-30).log()).sum(-1)
        decoded = self.decoder((mean + scale * noise).flatten(0, 1).to(self._dtype)).float() + self.pixel_bias
        # The target has uniform noise of one gray level, whose mean is 1/2 and whose variance is 1/12.
        level_size = 1 / self.normalizer.spread
        mean_squared_error = (
            (self.normalizer(observations[:, :-1].flatten(0, 1)) + level_size / 2 - decoded).square().mean()
        )
        pixel_scale = functional.softplus(self.raw_scale.clamp(min=_MIN_RAW_SCALE))
        pixel_nll = (
            (mean_squared_error + level_size**2 / 12) / (2 * pixel_scale**2)
            + pixel_scale.log()
            + math.log(2 * math.pi) / 2
        )
        return means, {"vae_picture_nats": pixel_nll * self.pixel_bias.numel(), "vae_kl_nats": kl_divergence.mean()}


FEATURE_SPACES = {"pixels": Pixels, "random_features": RandomFeatures, "vae": Vae, "inverse_features": InverseFeatures}
