"""Padded convolutions that divide an image's height and width by their stride, and their transposed counterparts.

They store float32 weights and compute in the dtype of their input. Padding is symmetric. Where TensorFlow's "same"
padding is asymmetric, its output has the same shape, and its input is offset by one pixel.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from repro.nn.layers import glorot_uniform, initialize_layer


class PaddedConv2d(nn.Module):
    """A Glorot-initialized convolution with symmetric padding, or with none if `padded` is False."""

    def __init__(self, in_channels: int, out_channels: int, kernel: int, stride: int, padded: bool = True) -> None:
        super().__init__()
        self._stride, self._padding = stride, padded * math.ceil((kernel - stride) / 2)
        layer = initialize_layer(nn.Conv2d(in_channels, out_channels, kernel), 1.0, glorot_uniform)
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, x: Tensor, condition: Tensor | None = None) -> Tensor:
        """Convolve `x` [B, C, H, W]. `condition` [B, K] is concatenated to it as K constant channels."""
        return functional.conv2d(*_prepare_operands(x, condition, self.weight, self.bias), self._stride, self._padding)


class PaddedConvTranspose2d(nn.Module):
    """Inverts the shape change of a `PaddedConv2d` with the same `kernel` and `stride`."""

    def __init__(self, in_channels: int, out_channels: int, kernel: int, stride: int, bias: bool = True) -> None:
        super().__init__()
        self._kernel, self._stride, self._padding = kernel, stride, math.ceil((kernel - stride) / 2)
        layer = initialize_layer(nn.ConvTranspose2d(in_channels, out_channels, kernel, bias=bias), 1.0, glorot_uniform)
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, x: Tensor, output_size: Sequence[int], condition: Tensor | None = None) -> Tensor:
        """Upsample `x` [B, C, H, W] to the height and width `output_size`. `condition` is as in `PaddedConv2d`."""
        base_sizes = [(size - 1) * self._stride - 2 * self._padding + self._kernel for size in x.shape[2:]]
        output_padding = [target - base for target, base in zip(output_size, base_sizes, strict=True)]
        operands = _prepare_operands(x, condition, self.weight, self.bias)
        return functional.conv_transpose2d(*operands, self._stride, self._padding, output_padding)


def _prepare_operands(
    x: Tensor, condition: Tensor | None, weight: Tensor, bias: Tensor | None
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Return `x` with the `condition` channels, and `weight` and `bias` in the dtype of `x`."""
    if condition is not None:
        planes = condition.to(x.dtype)[:, None, None].expand(-1, *x.shape[2:], -1)
        x = torch.cat([x.permute(0, 2, 3, 1), planes], -1).permute(0, 3, 1, 2)
    return x, weight.to(x.dtype, memory_format=torch.channels_last), None if bias is None else bias.to(x.dtype)
