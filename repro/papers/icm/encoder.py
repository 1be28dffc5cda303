"""The encoder architecture of ICM's policy and of its curiosity module."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from repro.nn.elu import apply_elu
from repro.nn.layers import flatten_features
from repro.nn.padded_convolutions import PaddedConv2d


class IcmEncoder(nn.Module):
    """One 3 x 3 convolution of stride 2 with ELU for each entry of `channels`, computed in `dtype`."""

    def __init__(self, input_shape: Sequence[int], channels: Sequence[int], dtype: torch.dtype) -> None:
        super().__init__()
        in_channels, *input_size = input_shape
        self._dtype = dtype
        self.layers = nn.ModuleList(
            PaddedConv2d(*pair, kernel=3, stride=2) for pair in pairwise([in_channels, *channels])
        )
        self.feature_map_sizes = [
            [math.ceil(size / 2**depth) for size in input_size] for depth in range(len(channels) + 1)
        ]
        """The [height, width] of the input and of each layer's output."""
        self.out_features = channels[-1] * math.prod(self.feature_map_sizes[-1])

    def forward(self, observations: Tensor) -> Tensor:
        """Map uint8 `observations` [..., C, H, W] to features [..., out_features]."""
        x = observations.flatten(0, -4).contiguous(memory_format=torch.channels_last).to(self._dtype).mul_(1 / 255)
        for layer in self.layers:
            x = apply_elu(layer(x))
        return flatten_features(x).unflatten(0, observations.shape[:-3])
