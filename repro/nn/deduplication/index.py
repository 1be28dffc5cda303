"""The distinct windows of a batch of images at each layer of a network, and whether deduplication is faster."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repro.nn.deduplication.hashing import WORD_BYTES, Indices, enumerate_patches, enumerate_products, enumerate_windows
from repro.nn.deduplication.kernels import normalize_patches


class LayerShape(NamedTuple):
    """An unpadded convolution. A linear layer on the flattened grid is one whose `kernel` is the whole grid."""

    kernel: tuple[int, int]
    stride: int
    out_features: int


class LayerIndex(NamedTuple):
    """Which (tap, input row) products each distinct output row of a layer sums. See `kernels`."""

    sources: Indices
    tap_starts: Indices
    products: Indices


@dataclass(frozen=True)
class WindowIndex:
    """The distinct windows of a batch of images at every layer, as returned by `build_index`."""

    keys: NDArray[np.int64]
    """The distinct single-channel patches that the first layer reads, from `enumerate_patches`."""
    image_shape: tuple[int, int, int]
    by_position: bool
    layers: list[LayerIndex]
    output_ids: Tensor
    """int32 [..., rows, columns]: the row of the last layer's table for each image and position."""

    def normalize_patches(self, mean: Tensor | float, std: Tensor | float, limit: float = math.inf) -> Tensor:
        """Return (patches - `mean`) / `std` within [-`limit`, `limit`], as float32 [count, kernel * kernel].

        `mean` and `std` are scalars or, in an index built `by_position`, images [C, H, W].
        """
        moments = [np.asarray(moment, np.float32) for moment in (mean, std)]
        assert all(not moment.ndim or (self.by_position and moment.shape == self.image_shape) for moment in moments)
        patches = self.keys.view(np.uint8).reshape(len(self.keys), -1, WORD_BYTES)
        flat_moments = (moment.ravel() for moment in moments)
        corners = np.ascontiguousarray(self.keys[:, -1])
        values = normalize_patches(patches, corners, *flat_moments, self.image_shape[2], float(limit))
        return torch.from_numpy(values[:, :, : values.shape[1]].reshape(len(values), -1))


def build_index(
    images: Tensor, shapes: Sequence[LayerShape], max_fraction: float, by_position: bool, time_major: bool = False
) -> WindowIndex | None:
    """Index uint8 `images` [..., C, H, W] for the layers `shapes`.

    It is fastest if time runs along the last batch axis or, with `time_major`, along the first of two.
    With `by_position`, equal patches at different positions are distinct, as per-pixel normalization makes them.
    Returns None if more than `max_fraction` of the dense network's multiplications would remain.
    """
    images = images.transpose(0, 1) if time_major else images
    *batch_shape, channels, height, width = images.shape
    kernel, stride = shapes[0].kernel[0], shapes[0].stride
    if images.dtype != torch.uint8 or kernel > WORD_BYTES or width < WORD_BYTES or math.prod(batch_shape) < 2:
        return None
    if images.stride()[-3:] != (height * width, width, 1):
        images = images.clone(memory_format=torch.contiguous_format)
    starts = np.zeros(1, np.int64)
    for size, step in zip(batch_shape, images.stride(), strict=False):
        starts = np.add.outer(starts, np.arange(size) * step).ravel()
    pixels = images.as_strided([starts[-1] + channels * height * width], [1]).numpy()
    image_shape = channels, height, width
    # Later layers see wider windows, and keep about twice the fraction that the patches do.
    ids, keys = enumerate_patches(pixels, starts, image_shape, kernel, stride, by_position, max_fraction / 2)
    if not len(keys):
        return None

    layers: list[LayerIndex] = []
    input_count, in_features, cost, dense_cost = len(keys), kernel * kernel, 0, 0
    for shape in shapes:
        # The taps of the first layer are the channels, which are adjacent in `ids`.
        geometry = (shape.kernel, (shape.stride, shape.stride)) if layers else ((1, channels), (1, channels))
        ids, windows = enumerate_windows(ids, *geometry)
        layers.append(LayerIndex(*enumerate_products(windows, input_count)))
        cost += len(layers[-1].sources) * in_features * shape.out_features
        dense_cost += ids.size * math.prod(geometry[0]) * in_features * shape.out_features
        input_count, in_features = len(windows), shape.out_features
    if cost > max_fraction * dense_cost:
        return None
    ids = ids.reshape(*batch_shape, *ids.shape[1:])
    return WindowIndex(keys, image_shape, by_position, layers, torch.from_numpy(ids.swapaxes(0, int(time_major))))


def find_distinct_rows(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the ids [..., R] of int32 `rows` [..., R, K], and the distinct rows [count, K]."""
    width = rows.shape[-1]
    ids, distinct = enumerate_windows(rows.flatten(0, -3).contiguous().numpy(), (1, width), (1, width))
    return torch.from_numpy(ids).view(rows.shape[:-1]), torch.from_numpy(distinct)
