"""The forward models and the image decoder. The one-hot `action` [B, A] is concatenated to every layer's input."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from operator import mul

from torch import Tensor, nn
from torch.nn import functional

from repro.nn.layers import (
    Linear,
    flatten_features,
    glorot_uniform,
    init_normalized_columns_,
    leaky_relu,
    unflatten_features,
)
from repro.nn.padded_convolutions import PaddedConv2d, PaddedConvTranspose2d

RESIDUAL_BLOCK_COUNT = 4
_KERNELS, _STRIDES = (8, 8, 4), (3, 2, 2)
_TOTAL_STRIDE = math.prod(_STRIDES)


class ResidualBlocks(nn.Module):
    """Four residual blocks of two linear layers each, on inputs [B, `width`]."""

    def __init__(self, width: int, num_actions: int) -> None:
        super().__init__()
        self.inner, self.outer = (
            nn.ModuleList(Linear(width + num_actions, width, 1.0, glorot_uniform) for _ in range(RESIDUAL_BLOCK_COUNT))
            for _ in range(2)
        )

    def forward(self, x: Tensor, action: Tensor) -> Tensor:
        for inner, outer in zip(self.inner, self.outer, strict=True):
            x = x + outer(leaky_relu(inner(x, action)), action)
        return x


class ResidualModel(nn.Module):
    """The forward model in a feature space: maps features [B, `width`] and the action to the next features."""

    def __init__(self, width: int, num_actions: int) -> None:
        super().__init__()
        self.first, self.last = (Linear(width + num_actions, width, 1.0, glorot_uniform) for _ in range(2))
        self.blocks = ResidualBlocks(width, num_actions)

    def forward(self, features: Tensor, action: Tensor) -> Tensor:
        return self.last(self.blocks(leaky_relu(self.first(features, action)), action), action)


class ImageDecoder(nn.Module):
    """Decodes `features` values to an image of `shape`, by cropping a larger image (96 x 96 for 84 x 84).

    The larger height and width are multiples of the total stride, 12.
    """

    def __init__(self, shape: Sequence[int], features: int, channels: Sequence[int], num_actions: int = 0) -> None:
        super().__init__()
        image_channels, *image_size = shape
        padded = [_TOTAL_STRIDE * (math.ceil(size / _TOTAL_STRIDE) + 1) for size in image_size]
        self.margins = [
            ((padded_size - size) // 2, (padded_size - size + 1) // 2)
            for padded_size, size in zip(padded, image_size, strict=True)
        ]
        self.feature_map_sizes = [
            [size // factor for size in padded] for factor in accumulate(_STRIDES, mul, initial=1)
        ][::-1]
        self.dense = Linear(
            features + num_actions, channels[0] * math.prod(self.feature_map_sizes[0]), 1.0, init_normalized_columns_
        )
        layers = zip(pairwise([*channels, image_channels]), _KERNELS[::-1], _STRIDES[::-1], strict=True)
        self.layers = nn.ModuleList(
            PaddedConvTranspose2d(in_channels + num_actions, out_channels, kernel, stride)
            for (in_channels, out_channels), kernel, stride in layers
        )

    def forward(self, features: Tensor, action: Tensor | None = None, skips: Sequence[Tensor] = ()) -> Tensor:
        """Map `features` [B, K] to [B, *shape]. `skips` are added to the layers' inputs, lowest resolution first."""
        x = unflatten_features(self.dense(features, action), self.feature_map_sizes[0])
        for index, layer in enumerate(self.layers):
            x = layer(
                leaky_relu(x) + skips[index] if skips else leaky_relu(x), self.feature_map_sizes[index + 1], action
            )
        (top, bottom), (left, right) = self.margins
        return x[..., top:-bottom, left:-right]


class UNet(nn.Module):
    """The forward model on pixels: maps normalized observations [B, *`shape`] and the action to the next ones."""

    def __init__(self, shape: Sequence[int], channels: Sequence[int], width: int, num_actions: int) -> None:
        super().__init__()
        layers = zip(pairwise([shape[0], *channels]), _KERNELS, _STRIDES, strict=True)
        self.layers = nn.ModuleList(
            PaddedConv2d(in_channels + num_actions, out_channels, kernel, stride)
            for (in_channels, out_channels), kernel, stride in layers
        )
        self.blocks = ResidualBlocks(width, num_actions)
        self.decoder = ImageDecoder(shape, width, channels[::-1], num_actions)
        self.dense = Linear(self.decoder.dense.out_features + num_actions, width, 1.0, init_normalized_columns_)

    def forward(self, images: Tensor, action: Tensor) -> Tensor:
        row_margins, column_margins = self.decoder.margins
        x, skips = functional.pad(images, (*column_margins, *row_margins)), []
        for layer in self.layers:
            skips.append(x := leaky_relu(layer(x, action)))
        return self.decoder(
            self.blocks(leaky_relu(self.dense(flatten_features(x), action)), action), action, skips[::-1]
        )
