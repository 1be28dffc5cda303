"""A stack of convolutions, and optionally a linear layer, on tables of distinct rows, as one autograd function."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from repro.nn.deduplication.hashing import Indices
from repro.nn.deduplication.index import LayerIndex, WindowIndex
from repro.nn.deduplication.kernels import run_backward, run_forward, scatter_add_rows
from repro.nn.intrinsics import VECTOR_WIDTH
from repro.nn.matmul import Float32Array


def apply_layers(
    index: WindowIndex, patches: Tensor, parameters: Sequence[Tensor], negative_slopes: Sequence[float]
) -> Tensor:
    """Return the last layer's table [rows, O], from the normalized `patches` of `index`, which get no gradient.

    `parameters` alternate weight and bias. A weight is a convolution's [O, C, rows, columns], or a linear layer's
    [O, rows * columns * C]. Each layer ends in a leaky ReLU, whose negative slope is 1 for no activation.
    """
    if torch.is_grad_enabled():
        # `apply` locks a leaf's mutex while it holds the GIL, and a native operation on another thread takes the two
        # in the opposite order. Views are not leaves, which avoids that deadlock.
        parameters = [parameter.view_as(parameter) for parameter in parameters]
    table: Tensor = _TableLayers.apply(index.layers, patches.numpy(), negative_slopes, *parameters)
    return table


def gather_rows(table: Tensor, ids: Tensor) -> Tensor:
    """Return `table[ids]` for float32 `table` [rows, K], with a backward pass that is fast and deterministic."""
    rows: Tensor = _GatheredRows.apply(table, ids.numpy())
    return rows


class _GatheredRows(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, ids: Indices) -> Tensor:
        context.ids, context.row_count = ids, len(table)
        return torch.from_numpy(table.detach().numpy().take(ids, 0))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        rows = np.ascontiguousarray(gradient.numpy()).reshape(context.ids.size, -1)
        return torch.from_numpy(scatter_add_rows(rows, context.ids.ravel(), context.row_count)), None


class _TableLayers(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, layers: Sequence[LayerIndex], patches: Float32Array, slopes: Sequence[float], *parameters: Tensor
    ) -> Tensor:
        tables, weights, arrays = [_pad_features(patches, 1)], [], [part.detach().numpy() for part in parameters]
        for depth, (layer, weight, bias) in enumerate(zip(layers, arrays[::2], arrays[1::2], strict=True)):
            weights.append(_pad_features(_view_by_tap(weight, layer, depth), 0, 2))
            tables.append(run_forward(tables[-1], weights[-1], _pad_features(bias, 0), *layer, float(slopes[depth])))
        output = torch.from_numpy(tables[-1][:, : len(arrays[-1])])
        # `weights` and `tables` can share memory with these, whose modification autograd then detects.
        context.save_for_backward(output, *parameters)
        context.layers, context.slopes, context.tables, context.weights = layers, slopes, tables, weights
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, output_gradient: Tensor) -> tuple[Tensor | None, ...]:
        shapes, tables = [weight.shape for weight in context.saved_tensors[1::2]], context.tables
        gradient, gradients = _pad_features(output_gradient.numpy(), 1), []
        for depth, layer in reversed(list(enumerate(context.layers))):
            operands = tables[depth], tables[depth + 1], context.weights[depth], *layer, float(context.slopes[depth])
            gradient, by_tap, bias_gradient = run_backward(gradient, *operands, depth > 0)
            weight_gradient = np.empty(shapes[depth], np.float32)
            destination = _view_by_tap(weight_gradient, layer, depth)
            if destination.shape == by_tap.shape and destination.flags.c_contiguous:
                weight_gradient = by_tap.reshape(shapes[depth])
            else:
                destination[:] = by_tap[: len(destination), :, : destination.shape[2]]
            gradients += [bias_gradient[: len(destination)], weight_gradient]
        return None, None, None, *map(torch.from_numpy, reversed(gradients))


def _view_by_tap(weight: Float32Array, layer: LayerIndex, depth: int) -> Float32Array:
    """Return `weight` as [O, taps, C]. At depth 0 the taps are the image's channels, and C is the pixels of a patch."""
    tap_count = len(layer.products)
    if depth and weight.ndim == 4:
        return weight.reshape(len(weight), -1, tap_count).swapaxes(1, 2)
    return weight.reshape(len(weight), tap_count, -1)


def _pad_features(array: Float32Array, *axes: int) -> Float32Array:
    """Return `array` contiguous, and padded with zeros to a multiple of VECTOR_WIDTH along `axes`."""
    shape = tuple(size + (-size % VECTOR_WIDTH if axis in axes else 0) for axis, size in enumerate(array.shape))
    if shape == array.shape:
        return np.ascontiguousarray(array)
    padded = np.zeros(shape, np.float32)
    padded[tuple(map(slice, array.shape))] = array
    return padded
