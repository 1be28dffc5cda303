"""The image encoder of the bonuses that compare embeddings, and the subsampling of its training batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import torch
from torch import Tensor, nn

from repro.nn.deduplication.index import WindowIndex
from repro.nn.layers import LEAKY_SLOPE, Linear, NatureCnn
from repro.nn.optimizer import OptimizerSettings
from repro.validation import PositiveFraction, Width


class EmbeddingSettings(Protocol):
    """The `channels` of each convolution, the embedding size `features`, and the network's `optimizer`."""

    @property
    def channels(self) -> Sequence[int]: ...
    @property
    def features(self) -> int: ...
    @property
    def optimizer(self) -> OptimizerSettings: ...


@dataclass(frozen=True)
class EmbeddingBonusSettings:
    """The settings that NovelD, E3B, RIDE, NGU and SND share. They train on `keep_probability` of each minibatch."""

    name: str
    keep_probability: PositiveFraction
    channels: tuple[Width, Width, Width]
    features: Width
    optimizer: OptimizerSettings


class EmbeddingNetwork(nn.Module):
    """`NatureCnn`, then a ReLU layer for each of `hidden_widths`, then a linear layer."""

    def __init__(
        self,
        settings: EmbeddingSettings,
        input_shape: Sequence[int],
        hidden_widths: Sequence[int] = (),
        condition_size: int = 0,
    ) -> None:
        super().__init__()
        self.convolutions = NatureCnn(input_shape, settings.channels, last_kernel=3, negative_slope=LEAKY_SLOPE)
        shapes = pairwise([self.convolutions.out_features, *hidden_widths, settings.features])
        self.dense = nn.ModuleList(Linear(in_width + condition_size, out_width) for in_width, out_width in shapes)

    def forward(self, x: Tensor, index: WindowIndex | None = None, condition: Tensor | None = None) -> Tensor:
        """Return the float32 embedding [..., features] of normalized images.

        `x` holds the patches of `index`, or the output of `space_to_depth` if `index` is None. `condition`
        [..., condition_size] is concatenated to the input of every linear layer.
        """
        first_layer, *later_layers = self.dense
        assert isinstance(first_layer, Linear)
        if index:
            x = self.convolutions.encode_windows(index, x, first_layer, condition)
        else:
            x = first_layer(self.convolutions(x), condition).float()
        for layer in later_layers:
            x = layer(x.relu(), condition)
        return x


def subsample_minibatches(minibatches: Sequence[Tensor], fraction: float, generator: torch.Generator) -> Tensor:
    """Return a random `fraction` of the indices of each of `minibatches`, as [minibatches, at least 1]."""
    minibatch_size = minibatches[0].numel()
    permutations = torch.stack([torch.randperm(minibatch_size, generator=generator) for _ in minibatches])
    kept_positions = permutations[:, : max(1, round(fraction * minibatch_size))].to(minibatches[0].device)
    return torch.stack(list(minibatches)).flatten(1).gather(1, kept_positions)
