"""The forward and backward pass of a layer whose output rows are sums of products shared between rows.

    output[r] = activation(bias + sum over taps t of weight[:, t] @ table[sources[tap_starts[t] + products[t, r]]])

A tap is one position of the kernel. Each (tap, input row) product is computed once, one tap at a time, so the scratch
memory is never larger than the output. Arrays are contiguous, and feature counts are multiples of VECTOR_WIDTH.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from repro.nn.deduplication.hashing import WORD_BYTES, Indices
from repro.nn.intrinsics import TILE_ROWS, TRANSPOSE_SIZE, VECTOR_WIDTH, add_vector, prefetch, transpose_tile
from repro.nn.matmul import CACHE_LINE_FLOATS, Float32Array, allocate_aligned, allocate_padded, multiply_matrices

_BLOCK_ROWS = 16 * TILE_ROWS
"""Rows that are multiplied while they are in the cache."""
_PANEL_WIDTH = 2 * VECTOR_WIDTH
_PREFETCH_ROWS = 16
"""The rows of one tap's weights are too far apart for the hardware prefetcher."""


@njit(inline="always")
def _add_row(destination: int, first: int, second: int, width: int) -> None:
    for offset in range(0, 4 * width, 4 * VECTOR_WIDTH):
        add_vector(destination + offset, first + offset, second + offset)


@njit(inline="always")
def _prefetch_row(address: int, width: int) -> None:
    for offset in range(0, 4 * width, 4 * CACHE_LINE_FLOATS):
        prefetch(address + offset)


@njit(nogil=True, cache=True)
def run_forward(
    table: Float32Array,
    weight: Float32Array,
    bias: Float32Array,
    sources: Indices,
    tap_starts: Indices,
    products: Indices,
    negative_slope: float,
) -> Float32Array:
    """Return the output [rows, O] for `table` [inputs, C] and `weight` [O, taps, C]. The activation is a leaky ReLU."""
    out_features, tap_count, in_features = weight.shape
    row_count, max_count = products.shape[1], (tap_starts[1:] - tap_starts[:-1]).max()
    # With few rows, the time goes into reading the weights, and a narrow panel of them is read sequentially.
    width = _PANEL_WIDTH if 4 * row_count < out_features and out_features % _PANEL_WIDTH == 0 else out_features
    output, scratch = allocate_aligned(row_count, out_features), allocate_aligned(max_count, width)
    panel, scratch_offsets = allocate_padded(in_features, width), np.arange(max_count) * width
    source_offsets, weight_step = sources.astype(np.int64) * in_features, tap_count * in_features
    for first_unit in range(0, out_features, width):
        for tap in range(tap_count):
            for unit in range(0, width, TRANSPOSE_SIZE):
                source = np.int64(weight.ctypes.data) + 4 * ((first_unit + unit) * weight_step + tap * in_features)
                for feature in range(0, in_features, TRANSPOSE_SIZE):
                    destination = np.int64(panel.ctypes.data) + 4 * (feature * panel.shape[1] + unit)
                    transpose_tile(source + 4 * feature, weight_step, destination, panel.shape[1])
                for later in range(TRANSPOSE_SIZE):
                    _prefetch_row(source + 4 * (later * weight_step + in_features), in_features)
            offsets = source_offsets[tap_starts[tap] : tap_starts[tap + 1]]
            computed_count = 0
            for row in range(row_count):
                # Products are numbered in order of first use, so a block is consumed while it is still in the cache.
                if products[tap, row] >= computed_count:
                    block = slice(computed_count, computed_count + _BLOCK_ROWS)
                    multiply_matrices(table, offsets[block], 1, panel, scratch, scratch_offsets[block], False)
                    computed_count += _BLOCK_ROWS
                destination = np.int64(output.ctypes.data) + 4 * (row * out_features + first_unit)
                previous = destination if tap else np.int64(bias.ctypes.data) + 4 * first_unit
                _add_row(destination, previous, scratch.ctypes.data + 4 * products[tap, row] * width, width)
    if negative_slope != 1:
        values, slope = output.reshape(-1), np.float32(negative_slope)
        for index in range(len(values)):
            values[index] *= np.float32(1) if values[index] > 0 else slope
    return output


@njit(nogil=True, cache=True)
def run_backward(
    output_gradient: Float32Array,
    table: Float32Array,
    output: Float32Array,
    weight: Float32Array,
    sources: Indices,
    tap_starts: Indices,
    products: Indices,
    negative_slope: float,
    needs_table_gradient: bool,
) -> tuple[Float32Array, Float32Array, Float32Array]:
    """Return the gradients of the `table`, `weight` and bias from which `run_forward` computed `output`."""
    out_features, tap_count, in_features = weight.shape
    row_count, max_count = products.shape[1], (tap_starts[1:] - tap_starts[:-1]).max()
    gradient, bias_gradient = allocate_aligned(row_count, out_features), np.zeros(out_features, np.float32)
    slope = np.float32(negative_slope)
    for row in range(row_count):
        for unit in range(out_features):
            gradient[row, unit] = output_gradient[row, unit] * (np.float32(1) if output[row, unit] > 0 else slope)
        _add_row(bias_gradient.ctypes.data, bias_gradient.ctypes.data, gradient[row].ctypes.data, out_features)
    table_gradient = allocate_aligned(len(table) * needs_table_gradient, in_features)
    table_gradient[:] = 0
    weight_gradient = allocate_aligned(out_features, tap_count * in_features)
    scratch = allocate_padded(max_count, out_features)
    tap_weight, inputs = allocate_padded(out_features, in_features), allocate_padded(_BLOCK_ROWS, in_features)
    scratch_step, input_step = scratch.shape[1], inputs.shape[1]
    scratch_offsets = np.arange(max_count) * scratch_step
    source_offsets, units = sources.astype(np.int64) * in_features, np.arange(out_features)
    zeros = np.zeros(max(in_features, out_features), np.float32)
    for tap in range(tap_count):
        count = 0
        for row in range(row_count):
            destination = np.int64(scratch.ctypes.data) + 4 * products[tap, row] * scratch_step
            is_first_use = products[tap, row] == count
            previous = np.int64(zeros.ctypes.data) if is_first_use else destination
            _add_row(destination, previous, gradient.ctypes.data + 4 * row * out_features, out_features)
            count += is_first_use
        for unit in range(out_features * needs_table_gradient):
            source = weight.ctypes.data + 4 * (unit * tap_count + tap) * in_features
            _prefetch_row(source + 4 * _PREFETCH_ROWS * tap_count * in_features, in_features)
            _add_row(tap_weight.ctypes.data + 4 * unit * input_step, source, zeros.ctypes.data, in_features)
        weight_offsets = (units * tap_count + tap) * in_features
        for start in range(0, count, _BLOCK_ROWS):
            stop = min(start + _BLOCK_ROWS, count)
            offsets = source_offsets[tap_starts[tap] + start : tap_starts[tap] + stop]
            for row in range(stop - start):
                source = table.ctypes.data + 4 * offsets[row]
                _add_row(inputs.ctypes.data + 4 * row * input_step, source, zeros.ctypes.data, in_features)
            block_inputs = inputs[: stop - start]
            multiply_matrices(
                scratch[start:], units, scratch_step, block_inputs, weight_gradient, weight_offsets, start > 0
            )
            if needs_table_gradient:
                multiply_matrices(scratch, scratch_offsets[start:stop], 1, tap_weight, table_gradient, offsets, True)
    return table_gradient, weight_gradient.reshape(weight.shape), bias_gradient


@njit(nogil=True, cache=True, error_model="numpy")
def normalize_patches(
    patches: NDArray[np.uint8],
    corners: NDArray[np.int64],
    mean: Float32Array,
    std: Float32Array,
    width: int,
    limit: float,
) -> Float32Array:
    """Return (`patches` - `mean`) / `std` within [-`limit`, `limit`], as [count, kernel, WORD_BYTES].

    `patches` is [count, kernel + 1, WORD_BYTES], as `enumerate_patches` stores them, with their flat `corners` in
    images of `width` columns. `mean` and `std` are flat images, or have one element for all pixels. Columns past
    `kernel` are padding.
    """
    count, kernel, bound = len(patches), patches.shape[1] - 1, np.float32(limit)
    size, pixels = kernel * WORD_BYTES, patches.reshape(count, -1)
    values, means, stds = np.empty((count, size), np.float32), np.full(size, mean[0]), np.full(size, std[0])
    for patch in range(count):
        for y in range(kernel if len(mean) > 1 or len(std) > 1 else 0):
            first, row = np.uint64(corners[patch] + y * width), np.uint64(y * WORD_BYTES)
            for x in range(WORD_BYTES):  # a constant bound, so that the loop is unrolled
                if x < kernel and len(mean) > 1:
                    means[row + np.uint64(x)] = mean[first + np.uint64(x)]
                if x < kernel and len(std) > 1:
                    stds[row + np.uint64(x)] = std[first + np.uint64(x)]
        for index in range(size):
            value = (np.float32(pixels[patch, index]) - means[index]) / stds[index]
            values[patch, index] = bound if value > bound else -bound if value < -bound else value
    return values.reshape(count, kernel, WORD_BYTES)


@njit(nogil=True, cache=True)
def scatter_add_rows(rows: Float32Array, ids: Indices, row_count: int) -> Float32Array:
    """Return [`row_count`, K], whose row i is the sum of the `rows` [R, K] with id i, in order."""
    totals = np.zeros((row_count, rows.shape[1]), np.float32)
    for row in range(len(rows)):
        destination = np.uint32(ids[row])
        for column in range(rows.shape[1]):
            totals[destination, column] += rows[row, column]
    return totals
