"""PixelCNN's log-likelihood and its gradient on a CPU, from each distinct causal context of an image once.

The network is `PixelCnn.compute_logits`. A block of contexts goes through all layers while it is in the cache, as
[features, contexts] matrices. `shapes` [layers, 2] holds each layer's output and input features, in the order in which
the flat weight vector holds each matrix and its bias.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from repro.arrays import Float64Array, Int64Array
from repro.bonuses.density import LEVEL_COUNT
from repro.nn.intrinsics import TRANSPOSE_SIZE, VECTOR_WIDTH, transpose_tile
from repro.nn.matmul import CACHE_LINE_FLOATS, Float32Array, allocate_padded, multiply_matrices
from repro.nn.vector_math import compute_exp, compute_sigmoid, compute_tanh
from repro.papers.pixelcnn.contexts import BLOCK_CONTEXTS, CONTEXT_SIZE, count_contexts

_ROW_STEP = BLOCK_CONTEXTS + CACHE_LINE_FLOATS
_ZERO, _ONE = np.float32(0), np.float32(1)


class _Workspace(NamedTuple):
    """The buffers of one evaluation, and the row offsets that `multiply_matrices` takes."""

    x: Float32Array
    y: Float32Array
    y_gradients: Float32Array
    """Each layer's inputs, outputs and output gradients, as [layers, features, _ROW_STEP]."""
    transposed_inputs: list[Float32Array]
    gradient_sums: list[Float32Array]
    """Each layer's parameter gradient, as [units, padded inputs + 1]. It is 0 between evaluations."""
    starts: Int64Array
    """Each layer's offset in the weight vector."""
    units: Int64Array
    buffer_rows: Int64Array
    matrix_rows: Int64Array
    sum_rows: Int64Array


@njit(nogil=True, cache=True)
def _allocate_workspace(shapes: Int64Array) -> _Workspace:
    layer_count, padded_shapes = len(shapes), -(-shapes // VECTOR_WIDTH) * VECTOR_WIDTH
    max_features, sizes = padded_shapes.max(), shapes[:, 0] * (shapes[:, 1] + 1)
    starts, units = np.cumsum(sizes) - sizes, np.arange(max_features)
    buffers = allocate_padded(3 * layer_count * max_features, BLOCK_CONTEXTS).reshape(3, layer_count, -1, _ROW_STEP)
    buffers[:] = 0
    transposed = [allocate_padded(BLOCK_CONTEXTS, in_features) for in_features in padded_shapes[:, 1]]
    sums = [np.zeros((shapes[layer, 0], padded_shapes[layer, 1] + 1), np.float32) for layer in range(layer_count)]
    buffer_rows, matrix_rows, sum_rows = units * _ROW_STEP, shapes[:, 1:] * units, (padded_shapes[:, 1:] + 1) * units
    x, y, y_gradients = buffers[0], buffers[1], buffers[2]
    return _Workspace(x, y, y_gradients, transposed, sums, starts, units, buffer_rows, matrix_rows, sum_rows)


@njit(nogil=True, cache=True)
def _apply_linear(
    parameters: Float32Array, rows: Int64Array, x: Float32Array, y: Float32Array, buffer_rows: Int64Array
) -> None:
    """y = W x + b, where `parameters` starts with W, whose rows are at the offsets `rows`, and b."""
    for unit in range(len(rows)):
        bias = parameters[len(rows) * len(x) + unit]
        for lane in range(y.shape[1] - CACHE_LINE_FLOATS):
            y[unit, lane] = bias
    multiply_matrices(parameters, rows, 1, x, y, buffer_rows, True)


@njit(nogil=True, cache=True, error_model="numpy")
def _run_block_forward(
    weights: Float32Array,
    shapes: Int64Array,
    starts: Int64Array,
    matrix_rows: Int64Array,
    buffer_rows: Int64Array,
    x: Float32Array,
    y: Float32Array,
) -> None:
    """From the contexts in `x[0]`, fill the inputs `x` and outputs `y` [layers, features, _ROW_STEP] of each layer."""
    head = len(shapes) - 2
    for layer in range(len(shapes)):
        out_features, in_features = shapes[layer, 0], shapes[layer, 1]
        inputs, outputs, previous = x[layer].reshape(-1), y[layer].reshape(-1), y[max(layer - 1, 0)].reshape(-1)
        size, is_gated = in_features * _ROW_STEP, 0 < layer < head and layer % 2 == 0
        if is_gated:
            gates = previous[size:]
            for index in range(size):
                previous[index] = compute_tanh(previous[index])
            for index in range(size):
                gates[index] = compute_sigmoid(gates[index])
                inputs[index] = previous[index] * gates[index]
        elif layer:
            floor = _ZERO if layer >= head else np.float32(-np.inf)
            for index in range(size):
                inputs[index] = floor if previous[index] < floor else previous[index]
        rows = matrix_rows[layer, :out_features]
        _apply_linear(weights[starts[layer] :], rows, x[layer, :in_features], y[layer], buffer_rows)
        if is_gated:
            skipped = x[layer - 1].reshape(-1)
            for index in range(size):
                outputs[index] += skipped[index]


@njit(nogil=True, cache=True, error_model="numpy")
def _score_block(
    logits: Float32Array,
    levels: NDArray[np.uint8],
    counts: Float32Array,
    likelihoods: Float64Array,
    logit_gradient: Float32Array,
) -> None:
    """Add the log-probabilities of `levels`, weighted by each image's row of `counts`, to `likelihoods` [images].

    `logit_gradient` receives the gradient of the first image's sum.
    """
    lane_count = counts.shape[1]
    maximum, total = logits[0].copy(), np.zeros(BLOCK_CONTEXTS, np.float32)
    for level in range(LEVEL_COUNT):
        for lane in range(lane_count):
            maximum[lane] = max(maximum[lane], logits[level, lane])
    for level in range(LEVEL_COUNT):
        for lane in range(lane_count):
            logit_gradient[level, lane] = compute_exp(logits[level, lane] - maximum[lane])
            total[lane] += logit_gradient[level, lane]
    for level in range(LEVEL_COUNT):
        for lane in range(lane_count):
            logit_gradient[level, lane] *= -counts[0, lane] / total[lane]
    for lane in range(lane_count):
        logit_gradient[levels[lane], lane] += counts[0, lane]
        log_prob = logits[levels[lane], lane] - maximum[lane] - np.log(total[lane])
        for image in range(len(counts)):
            likelihoods[image] += np.float64(counts[image, lane]) * log_prob


@njit(nogil=True, cache=True, fastmath={"reassoc", "nsz"})
def _add_parameter_gradient(
    upstream: Float32Array,
    x: Float32Array,
    buffer_rows: Int64Array,
    transposed: Float32Array,
    gradient: Float32Array,
    gradient_rows: Int64Array,
) -> None:
    """Add to `gradient` [units, padded inputs + 1] that of a layer's matrix and, in the last column, of its bias."""
    step = transposed.shape[1]
    for feature in range(0, step - CACHE_LINE_FLOATS, TRANSPOSE_SIZE):
        for lane in range(0, BLOCK_CONTEXTS, TRANSPOSE_SIZE):
            source, destination = 4 * (feature * _ROW_STEP + lane), 4 * (lane * step + feature)
            transpose_tile(x.ctypes.data + source, _ROW_STEP, transposed.ctypes.data + destination, step)
    multiply_matrices(upstream, buffer_rows[: len(upstream)], 1, transposed, gradient, gradient_rows, True)
    for unit in range(len(upstream)):
        total = _ZERO
        for lane in range(len(transposed)):
            total += upstream[unit, lane]
        gradient[unit, -1] += total


@njit(nogil=True, cache=True)
def _backpropagate_activation(
    layer: int, shapes: Int64Array, x: Float32Array, y: Float32Array, gradients: Float32Array
) -> None:
    """Turn `gradients[layer - 1]` from the gradient of the input of `layer` into that of the preceding output."""
    size, gradient = shapes[layer, 1] * _ROW_STEP, gradients[layer - 1].reshape(-1)
    if layer >= len(shapes) - 2:
        inputs = x[layer].reshape(-1)
        for index in range(size):
            gradient[index] *= _ONE if inputs[index] > 0 else _ZERO
    elif layer % 2:
        skip_gradient = gradients[layer + 1].reshape(-1)
        for index in range(size):
            gradient[index] += skip_gradient[index]
    else:
        contents = y[layer - 1].reshape(-1)
        gates, gate_gradient = contents[size:], gradient[size:]
        for index in range(size):
            content, gate, upstream = contents[index], gates[index], gradient[index]
            gate_gradient[index] = upstream * gate * content * (_ONE - gate)
            gradient[index] = upstream * gate * (_ONE - content * content)


@njit(nogil=True, cache=True)
def _evaluate_group(
    weights: Float32Array,
    shapes: Int64Array,
    workspace: _Workspace,
    pixels: NDArray[np.uint8],
    counts: Float32Array,
    needs_gradient: bool,
    gradient: Float32Array,
) -> Float64Array:
    """Return the log-likelihood of each image of a group. If `needs_gradient`, write the first one's to `gradient`."""
    x, y, y_gradients, transposed, sums, starts, units, buffer_rows, matrix_rows, sum_rows = workspace
    layer_count, likelihoods = len(shapes), np.zeros(counts.shape[1])
    for block in range(len(pixels)):
        for tap in range(CONTEXT_SIZE):
            for lane in range(counts.shape[2]):
                x[0, tap, lane] = pixels[block, tap, lane]
        _run_block_forward(weights, shapes, starts, matrix_rows, buffer_rows, x, y)
        _score_block(y[-1], pixels[block, CONTEXT_SIZE], counts[block], likelihoods, y_gradients[-1])
        if not (needs_gradient and counts[block, 0, 0]):  # the first image's contexts precede all others
            continue
        for layer in range(layer_count - 1, -1, -1):
            upstream, in_features = y_gradients[layer, : shapes[layer, 0]], shapes[layer, 1]
            _add_parameter_gradient(upstream, x[layer], buffer_rows, transposed[layer], sums[layer], sum_rows[layer])
            if layer:
                matrix, downstream = weights[starts[layer] :], y_gradients[layer - 1]
                multiply_matrices(matrix, units[:in_features], in_features, upstream, downstream, buffer_rows, False)
                _backpropagate_activation(layer, shapes, x, y, y_gradients)
    for layer in range(layer_count * needs_gradient):
        out_features, in_features = shapes[layer, 0], shapes[layer, 1]
        layer_gradient, total = gradient[starts[layer] :], sums[layer]
        for unit in range(out_features):
            for feature in range(in_features):
                layer_gradient[unit * in_features + feature], total[unit, feature] = total[unit, feature], 0
            layer_gradient[out_features * in_features + unit], total[unit, -1] = total[unit, -1], 0
    return likelihoods


@njit(nogil=True, cache=True)
def compute_likelihoods(
    weights: Float32Array,
    shapes: Int64Array,
    pixels: NDArray[np.uint8],
    counts: Float32Array,
    block_starts: Int64Array,
    needs_gradient: bool,
) -> tuple[Float64Array, Float32Array]:
    """Return the log-likelihood of each group's first image under its row of `weights`, and the gradient of that.

    The gradient is 0 unless `needs_gradient`.
    """
    workspace, likelihoods, gradients = _allocate_workspace(shapes), np.zeros(len(weights)), np.zeros_like(weights)
    for group in range(len(weights)):
        blocks = slice(block_starts[group], block_starts[group + 1])
        likelihoods[group] = _evaluate_group(
            weights[group], shapes, workspace, pixels[blocks], counts[blocks], needs_gradient, gradients[group]
        )[0]
    return likelihoods, gradients


@njit(nogil=True, cache=True, error_model="numpy")
def train_online(
    weights: Float32Array,
    mean_square: Float32Array,
    velocity: Float32Array,
    hyperparameters: Float32Array,
    shapes: Int64Array,
    levels: NDArray[np.uint8],
) -> Float64Array:
    """Take one RMSProp step in place on each image of `levels` [images, size, size], and return the prediction gains.

    The weights after one image's step are those before the next one's, so the two images share a forward pass.
    """
    learning_rate, square_decay, momentum, epsilon = hyperparameters
    workspace, gains, gradient = _allocate_workspace(shapes), np.zeros(len(levels)), np.zeros_like(weights)
    pair, loss_scale = np.empty((1, 2, *levels.shape[1:]), np.uint8), np.float32(-1 / levels[0].size)
    for index in range(len(levels) + 1):
        has_step = index < len(levels)
        pair[0, 0], pair[0, 1] = levels[min(index, len(levels) - 1)], levels[max(index - 1, 0)]
        pixels, counts, (_, block_count) = count_contexts(pair)
        before_step, after_previous_step = _evaluate_group(
            weights, shapes, workspace, pixels[:block_count], counts[:block_count], has_step, gradient
        )
        if index:
            gains[index - 1] += after_previous_step
        if has_step:
            gains[index] -= before_step
            for parameter in range(len(weights)):
                derivative = loss_scale * gradient[parameter]
                square = derivative * derivative
                mean_square[parameter] = average = square + square_decay * (mean_square[parameter] - square)
                step = momentum * velocity[parameter] + learning_rate * derivative / np.sqrt(average + epsilon)
                velocity[parameter] = step
                weights[parameter] -= step
    return gains
