"""Shared layers with the papers' initialization, computed in the fastest equivalent form."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from repro.errors import SettingError
from repro.nn.deduplication.index import LayerShape, WindowIndex, build_index
from repro.nn.deduplication.layers import apply_layers, gather_rows
from repro.nn.deduplication.switch import DeduplicatingModule, get_max_cost_fraction

Layer = TypeVar("Layer", nn.Linear, nn.Conv2d, nn.ConvTranspose2d)
Initializer = Callable[[Tensor, float], object]
RELU_GAIN = math.sqrt(2)
LEAKY_SLOPE = 0.2
"""TensorFlow's default, which the papers' code does not override."""
BLOCK_SIZE = 4
"""The stride of `NatureCnn`'s first convolution, and the block size of `space_to_depth`."""
MIN_NATURE_SIZE = 36
"""The smallest height and width for which DQN's convolutions have an output."""

glorot_uniform: Initializer = nn.init.xavier_uniform_


def init_normalized_columns_(weight: Tensor, gain: float) -> None:
    """Initialize each row of `weight` [out, in] to a random direction with L2 norm `gain`.

    This is the official code's normalized-columns initializer. TensorFlow stores the transpose.
    """
    weight.detach().copy_(gain * functional.normalize(torch.randn_like(weight)))


def initialize_layer(layer: Layer, gain: float, initializer: Initializer) -> Layer:
    """Apply `initializer` with `gain` to the weight of `layer`, zero its bias, and return it."""
    initializer(layer.weight, gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def leaky_relu(x: Tensor) -> Tensor:
    """Apply a leaky ReLU with negative slope LEAKY_SLOPE."""
    return functional.leaky_relu(x, LEAKY_SLOPE)


def one_hot(actions: Tensor, num_actions: int) -> Tensor:
    """Encode `actions` [...] as bool [..., `num_actions`].

    Unlike `functional.one_hot`, it does not validate the values, which would synchronize with a GPU.
    """
    return actions[..., None] == torch.arange(num_actions, device=actions.device)


class Linear(nn.Linear):
    """A linear layer that stores float32 weights and computes in the dtype of its input."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        gain: float = RELU_GAIN,
        initializer: Initializer = nn.init.orthogonal_,
    ) -> None:
        super().__init__(in_features, out_features)
        initialize_layer(self, gain, initializer)

    def forward(self, x: Tensor, condition: Tensor | None = None) -> Tensor:
        """Apply the layer to `x` [..., K], concatenated with `condition` [..., in_features - K] if it is given."""
        if condition is not None:
            x = torch.cat([x, condition.to(x.dtype)], -1)
        return functional.linear(x, self.weight.to(x.dtype), self.bias.to(x.dtype))


def is_small_image(shape: Sequence[int]) -> bool:
    """Return whether an image of `shape` [..., H, W] is too small for DQN's convolutions."""
    return min(shape[-2], shape[-1]) < MIN_NATURE_SIZE


def space_to_depth(images: Tensor) -> Tensor:
    """Rearrange `images` [..., C, H, W] to channels-last [..., 16 C, H / 4, W / 4], one 4 x 4 block per position.

    Rows and columns that do not fill a block are dropped, as `NatureCnn`'s first convolution would drop them. A small
    image is copied without rearrangement, because `NatureCnn` reads it pixel by pixel.
    """
    if is_small_image(images.shape):
        return images.clone()
    *batch_shape, channels, height, width = images.shape
    batch, rows, columns = math.prod(batch_shape), height // BLOCK_SIZE, width // BLOCK_SIZE
    blocks = images[..., : rows * BLOCK_SIZE, : columns * BLOCK_SIZE].reshape(
        batch, channels * BLOCK_SIZE * rows, columns, BLOCK_SIZE
    )
    if images.dtype == torch.uint8 and not torch.compiler.is_compiling():
        blocks = blocks.contiguous().view(torch.int32)  # an eager copy is element-wise, so copy four pixels per element
    stacked = blocks.view(batch, channels, rows, BLOCK_SIZE, columns, -1).permute(0, 2, 4, 1, 3, 5).contiguous()
    return stacked.view(*batch_shape, rows, columns, -1).view(images.dtype).movedim(-1, -3)


def flatten_features(images: Tensor) -> Tensor:
    """Flatten `images` [B, C, H, W] to [B, H * W * C]. Channels-last input is not copied."""
    return images.permute(0, 2, 3, 1).flatten(1)


def unflatten_features(features: Tensor, sizes: Sequence[int]) -> Tensor:
    """Invert `flatten_features`: reshape `features` [B, H * W * C] to [B, C, H, W], where `sizes` is (H, W)."""
    return features.unflatten(1, (*sizes, -1)).permute(0, 3, 1, 2)


class NatureCnn(DeduplicatingModule):
    """DQN's three unpadded convolutions: 8 x 8 with stride 4, 4 x 4 with stride 2, and `last_kernel` with stride 1.

    The input comes from `space_to_depth`, on which the first layer is a 2 x 2 convolution of stride 1: the same
    function of the same weights, in a shape that tensor cores can use.

    Together with the following linear layer, it also has a deduplicated path: `index_windows`, then `encode_windows`.

    A small image, such as MiniGrid's 7 x 7, gets three padded 3 x 3 convolutions of stride 2 instead, as in RIDE
    (Raileanu and Rocktäschel 2020). They have no deduplicated path.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        channels: Sequence[int],
        last_kernel: int,
        negative_slope: float = 0.0,
        gain: float = RELU_GAIN,
        initializer: Initializer = nn.init.orthogonal_,
    ) -> None:
        super().__init__()
        if len(channels) != 3:
            raise SettingError(f"channels={list(channels)}: expected 3 values, one for each convolution.")
        input_channels, *sizes = input_shape
        self._is_small = is_small_image(sizes)
        self._padding = int(self._is_small)
        last_kernel = min(last_kernel, (min(sizes) - 12) // 8)  # at most the size of the second layer's output
        kernels_and_strides = (
            [(3, 2)] * 3 if self._is_small else [(2 * BLOCK_SIZE, BLOCK_SIZE), (4, 2), (last_kernel, 1)]
        )
        self.layers = nn.ModuleList(
            initialize_layer(nn.Conv2d(in_channels, out_channels, kernel, stride), gain, initializer)
            for (in_channels, out_channels), (kernel, stride) in zip(
                pairwise([input_channels, *channels]), kernels_and_strides, strict=True
            )
        )
        self._strides = (2, 2, 2) if self._is_small else (1, 2, 1)
        self._negative_slope = negative_slope
        for kernel, stride in kernels_and_strides:
            sizes = [(size + 2 * self._padding - kernel) // stride + 1 for size in sizes]
        self.out_features = channels[-1] * math.prod(sizes)
        self._grid_size = sizes[0], sizes[1]
        self._shapes = [
            LayerShape((kernel, kernel), stride, width)
            for (kernel, stride), width in zip(kernels_and_strides, channels, strict=True)
        ]

    def forward(self, x: Tensor, input_scale: Tensor | float = 1.0) -> Tensor:
        """Map `x`, a result of `space_to_depth`, multiplied by `input_scale`, to [..., out_features].

        The scale is applied to the first layer's weights, which have far fewer elements than `x`.
        """
        batch_shape, x = x.shape[:-3], x.flatten(0, -4)
        for layer_index, (layer, stride) in enumerate(zip(self.layers, self._strides, strict=True)):
            assert isinstance(layer, nn.Conv2d)
            assert layer.bias is not None
            weight = layer.weight * input_scale if layer_index == 0 else layer.weight
            if layer_index == 0 and not self._is_small:
                weight = functional.pixel_unshuffle(weight, BLOCK_SIZE)
            x = functional.conv2d(
                x, weight.to(x.dtype, memory_format=torch.channels_last), layer.bias.to(x.dtype), stride, self._padding
            )
            x = functional.leaky_relu_(x, self._negative_slope) if self._negative_slope else x.relu_()
        return flatten_features(x).unflatten(0, batch_shape)

    def index_windows(
        self, images: Tensor, out_features: int, dense_dtype: torch.dtype, by_position: bool, time_major: bool = False
    ) -> WindowIndex | None:
        """Return the index of uint8 `images` [..., C, H, W], or None where the dense path is to be used.

        `out_features` is the linear layer's, and the other arguments are as in `build_index`.
        """
        if self._is_small or not self.can_deduplicate(images):
            return None
        shapes = [*self._shapes, LayerShape(self._grid_size, 1, out_features)]
        return build_index(images, shapes, get_max_cost_fraction(dense_dtype), by_position, time_major)

    def encode_windows(
        self, index: WindowIndex, patches: Tensor, linear: nn.Linear, condition: Tensor | None = None
    ) -> Tensor:
        """Return `linear(self(images), condition)` as float32 [..., O], from the normalized `patches` of `index`."""
        weight = linear.weight if condition is None else linear.weight[:, : self.out_features]
        parameters = [*self.layers.parameters(), weight, linear.bias]
        table = apply_layers(index, patches, parameters, [self._negative_slope] * len(self.layers) + [1])
        features = gather_rows(table, index.output_ids[..., 0, 0])
        if condition is None:
            return features
        return features + functional.linear(condition.float(), linear.weight[:, self.out_features :])


class ConcatMlp(nn.Module):
    """An MLP with one ReLU hidden layer, applied to the concatenation of two inputs.

    Each unit's incoming weights are initialized to the L2 norm `weight_norm`.
    """

    def __init__(self, in_features: int, hidden_features: int, out_features: int, weight_norm: float) -> None:
        super().__init__()
        self.hidden = Linear(in_features, hidden_features, weight_norm, init_normalized_columns_)
        self.output = Linear(hidden_features, out_features, weight_norm, init_normalized_columns_)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        """Map `first` [..., K] and `second` [..., in_features - K] to float32 [..., out_features]."""
        return self.output(self.hidden(first, second).relu()).float()
