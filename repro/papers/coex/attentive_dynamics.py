"""CoEX's attentive dynamics model. The equations are in the package docstring."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from repro.envs.spaces import Spaces
from repro.errors import SettingError
from repro.nn.categorical import compute_cross_entropy
from repro.nn.deduplication.index import LayerShape, build_index, find_distinct_rows
from repro.nn.deduplication.layers import apply_layers, gather_rows
from repro.nn.deduplication.switch import DeduplicatingModule, get_max_cost_fraction
from repro.nn.layers import LEAKY_SLOPE, Linear, leaky_relu
from repro.nn.padded_convolutions import PaddedConv2d
from repro.papers.coex.backgrounds import FOREGROUND_STEP, FOREGROUND_ZERO

_INPUT_SCALE = 16 / FOREGROUND_STEP
"""The divisor of the foreground: 16 gray levels. With raw pixels in [0, 1], the static cells dominate the gradient of
the few that change, and the attention stays uniform."""


def sparsemax(scores: Tensor) -> Tensor:
    """Project `scores` [..., K] onto the probability simplex along the last axis (Martins and Astudillo 2016)."""
    # `torch.compile` lowers `sort`, unlike `topk`, to a Triton kernel whose compilation can hang.
    sorted_scores = scores.topk(scores.shape[-1]).values
    ranks = torch.arange(1, scores.shape[-1] + 1, device=scores.device)
    support = 1 + ranks * sorted_scores > sorted_scores.cumsum(-1)
    threshold = ((sorted_scores * support).sum(-1, keepdim=True) - 1) / support.sum(-1, keepdim=True)
    return (scores - threshold).relu()


class CellFeatures(NamedTuple):
    """The features [..., cells, K] of a grid, row by row: `values`, or with `ids` [..., cells] `values[ids]`."""

    values: Tensor
    ids: Tensor | None = None

    def apply(self, model: nn.Module) -> Tensor:
        """Return `model` of each cell, as float32 [..., cells, O]."""
        outputs: Tensor = model(self.values).float()
        return outputs if self.ids is None else gather_rows(outputs, self.ids)

    def split_steps(self) -> tuple["CellFeatures", "CellFeatures"]:
        """Return [phi_t - phi_{t-1}; phi_t] and phi_t, each [B, S, ...], of sequences [B, S + 1, ...]."""
        if self.ids is None:
            before, after = self.values[:, :-1], self.values[:, 1:]
            pair_ids, current = None, CellFeatures(after)
        else:
            pair_ids, pairs = find_distinct_rows(torch.stack([self.ids[:, :-1], self.ids[:, 1:]], -1))
            before, after = gather_rows(self.values, pairs).unbind(1)
            current = CellFeatures(self.values, self.ids[:, 1:])
        return CellFeatures(torch.cat([after - before, after], -1), pair_ids), current


class AttentiveDynamics(DeduplicatingModule):
    """An inverse dynamics model with sparse spatial attention over a `grid` of [rows, columns] cells.

    `convolutions` holds (channels, kernel, stride) for each encoder layer. `action_widths` and `attention_widths` are
    the hidden sizes of MLP_e and MLP_a.
    """

    def __init__(
        self,
        spaces: Spaces,
        convolutions: Sequence[tuple[int, int, int]],
        action_widths: Sequence[int],
        attention_widths: Sequence[int],
        dtype: torch.dtype,
    ) -> None:
        super().__init__()
        self._dtype, self.layers = dtype, nn.ModuleList()
        self._shapes = [LayerShape((kernel, kernel), stride, channels) for channels, kernel, stride in convolutions]
        in_channels, *self.grid = spaces.picture_shape
        self.cell_stride, self.receptive_field = 1, 1
        """In pixels: the distance between adjacent cells, and the size of a cell's receptive field."""
        for channels, kernel, stride in convolutions:
            self.layers.append(PaddedConv2d(in_channels, channels, kernel, stride, padded=False))
            in_channels, self.grid = channels, [(size - kernel) // stride + 1 for size in self.grid]
            self.receptive_field += (kernel - 1) * self.cell_stride
            self.cell_stride *= stride
        if min(self.grid) < 1:
            raise SettingError(f"bonus.convolutions need protocol.height and width of at least {self.receptive_field}.")
        self.action_model = _make_mlp([2 * in_channels, *action_widths, spaces.num_actions])
        self.attention_model = _make_mlp([in_channels, *attention_widths, 1])

    def encode(self, images: Tensor) -> CellFeatures:
        """Return the features of uint8 foreground `images` [..., C, H, W]."""
        if self.can_deduplicate(images) and (
            index := build_index(images, self._shapes, get_max_cost_fraction(self._dtype), by_position=False)
        ):
            patches = index.normalize_patches(FOREGROUND_ZERO, _INPUT_SCALE)
            table = apply_layers(index, patches, list(self.layers.parameters()), [LEAKY_SLOPE] * len(self.layers))
            return CellFeatures(table, index.output_ids.flatten(-2))
        x = (images.flatten(0, -4).to(self._dtype, memory_format=torch.channels_last) - FOREGROUND_ZERO) / _INPUT_SCALE
        for layer in self.layers:
            x = leaky_relu(layer(x))
        return CellFeatures(x.flatten(2).mT.unflatten(0, images.shape[:-3]))

    def compute_attention(self, features: CellFeatures) -> Tensor:
        """Return the attention alpha [..., cells] for `features`."""
        return sparsemax(features.apply(self.attention_model)[..., 0])

    def compute_losses(self, images: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the action loss, the cell loss and the attention's entropy, each [B, S].

        `images` is the uint8 foreground [B, S + 1, C, H, W], and `actions` is [B, S].
        """
        changes, current = self.encode(images).split_steps()
        logits, attention = changes.apply(self.action_model), self.compute_attention(current)
        action_loss = compute_cross_entropy((attention[..., None] * logits).sum(-2), actions)
        cell_loss = compute_cross_entropy(logits, actions[..., None].expand_as(attention)).sum(-1)
        return action_loss, cell_loss, -(attention * attention.clamp(min=1e-8).log()).sum(-1)

    def upsample_attention(self, attention: Tensor, image_size: Sequence[int]) -> Tensor:
        """Upsample `attention` [B, cells] to [B, *`image_size`], with each cell centered on its receptive field."""
        cells = attention.unflatten(1, self.grid).repeat_interleave(self.cell_stride, 1)
        cells, margin = cells.repeat_interleave(self.cell_stride, 2), (self.receptive_field - self.cell_stride) // 2
        bottom_margin, right_margin = (
            size - margin - covered for size, covered in zip(image_size, cells.shape[1:], strict=True)
        )
        return functional.pad(cells, (margin, right_margin, margin, bottom_margin))

    def convert_to_cell_units(self, position: Tensor) -> Tensor:
        """Convert `position` from pixels to grid coordinates, in which cell centers are integers."""
        return (position - self.receptive_field / 2) / self.cell_stride


def _make_mlp(widths: Sequence[int]) -> nn.Sequential:
    hidden = [module for pair in pairwise(widths[:-1]) for module in (Linear(*pair), nn.ReLU(inplace=True))]
    return nn.Sequential(*hidden, Linear(widths[-2], widths[-1], gain=0.01))
