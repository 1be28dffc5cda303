"""`cores.unroll_lstm` as two compiled loops for a CPU, with the weight gradient of all steps as one matrix product."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from repro.arrays import BoolArray
from repro.nn.matmul import Float32Array, multiply_matrices, pad_matrix
from repro.nn.vector_math import compute_sigmoid, compute_tanh

_ZERO, _ONE = np.float32(0), np.float32(1)


class CpuLstmSteps(torch.autograd.Function):
    """Takes the float32 arguments of `unroll_lstm`. The width must be a multiple of VECTOR_WIDTH."""

    @staticmethod
    def forward(
        context: Any, input_projection: Tensor, weight: Tensor, state: Tensor, episode_starts: Tensor
    ) -> tuple[Tensor, Tensor]:
        gates, resets = input_projection.clone(memory_format=torch.contiguous_format), episode_starts.contiguous()
        previous, state = state.new_empty(len(gates), *state.shape), state.clone(memory_format=torch.contiguous_format)
        outputs, cell_activations = (state.new_empty(*resets.shape, weight.shape[1]) for _ in range(2))
        tensors = (gates, state, resets, previous, cell_activations, outputs)
        _run_forward(pad_matrix(weight.T), *(tensor.detach().numpy() for tensor in tensors))
        context.save_for_backward(weight, gates, previous, cell_activations, resets)
        return outputs, state

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, output_gradient: Tensor, state_gradient: Tensor) -> tuple[Tensor | None, ...]:
        weight, gates, previous, cell_activations, resets = context.saved_tensors
        gradient, state_gradient = torch.empty_like(gates), state_gradient.clone(memory_format=torch.contiguous_format)
        tensors = (gates, previous, cell_activations, resets, output_gradient.contiguous(), gradient, state_gradient)
        _run_backward(pad_matrix(weight), *(tensor.numpy() for tensor in tensors))
        return gradient, gradient.flatten(0, 1).T @ previous.flatten(0, 1)[:, : weight.shape[1]], state_gradient, None


@njit(nogil=True, cache=True, error_model="numpy")
def _run_forward(
    weight: Float32Array,
    gates: Float32Array,
    state: Float32Array,
    resets: BoolArray,
    previous: Float32Array,
    cell_activations: Float32Array,
    outputs: Float32Array,
) -> None:
    """Turn the input projections in `gates` [T, B, 4 width] into activations, advance `state`, and fill the rest."""
    step_count, row_count, width = outputs.shape
    rows = np.arange(row_count) * width
    for step in range(step_count):
        for row in range(row_count):
            for unit in range(2 * width):
                previous[step, row, unit] = _ZERO if resets[step, row] else state[row, unit]
        multiply_matrices(previous[step], 2 * rows, 1, weight, gates[step], 4 * rows, True)
        for row in range(row_count):
            input_gate, candidate, forget_gate, output_gate = gates[step, row].reshape(4, width)
            before, cell, activation = previous[step, row, width:], state[row, width:], cell_activations[step, row]
            for unit in range(width):
                input_gate[unit] = compute_sigmoid(input_gate[unit])
                candidate[unit] = compute_tanh(candidate[unit])
                forget_gate[unit] = compute_sigmoid(forget_gate[unit] + _ONE)
                output_gate[unit] = compute_sigmoid(output_gate[unit])
            for unit in range(width):
                cell[unit] = input_gate[unit] * candidate[unit] + forget_gate[unit] * before[unit]
            for unit in range(width):
                activation[unit] = compute_tanh(cell[unit])
            for unit in range(width):
                outputs[step, row, unit] = state[row, unit] = output_gate[unit] * activation[unit]


@njit(nogil=True, cache=True)
def _run_backward(
    weight: Float32Array,
    gates: Float32Array,
    previous: Float32Array,
    cell_activations: Float32Array,
    resets: BoolArray,
    output_gradient: Float32Array,
    gradient: Float32Array,
    state_gradient: Float32Array,
) -> None:
    """Fill in the `gradient` of the input projections, and turn the last `state_gradient` into the first."""
    step_count, row_count, width = output_gradient.shape
    rows = np.arange(row_count) * width
    for step in range(step_count - 1, -1, -1):
        for row in range(row_count):
            activations, gradients = gates[step, row].reshape(4, width), gradient[step, row].reshape(4, width)
            for unit in range(width):
                input_gate, candidate = activations[0, unit], activations[1, unit]
                forget_gate, output_gate = activations[2, unit], activations[3, unit]
                total = state_gradient[row, unit] + output_gradient[step, row, unit]
                activation, before = cell_activations[step, row, unit], previous[step, row, width + unit]
                cell_gradient = state_gradient[row, width + unit] + total * output_gate * (_ONE - activation**2)
                gradients[0, unit] = cell_gradient * candidate * input_gate * (_ONE - input_gate)
                gradients[1, unit] = cell_gradient * input_gate * (_ONE - candidate**2)
                gradients[2, unit] = cell_gradient * before * forget_gate * (_ONE - forget_gate)
                gradients[3, unit] = total * activation * output_gate * (_ONE - output_gate)
                state_gradient[row, width + unit] = cell_gradient * forget_gate
        multiply_matrices(gradient[step], 4 * rows, 1, weight, state_gradient, 2 * rows, False)
        for row in range(row_count):
            if resets[step, row]:
                state_gradient[row] = 0
