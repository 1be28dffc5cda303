"""`cores.unroll_gru` as two compiled loops for a CPU, with the weight gradient of all steps as one matrix product."""

from typing import Any

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor

from repro.nn.matmul import Float32Array, multiply_matrices, pad_matrix
from repro.nn.vector_math import compute_sigmoid, compute_tanh


class CpuGruSteps(torch.autograd.Function):
    """Takes the float32 arguments of `unroll_gru`. The width must be a multiple of VECTOR_WIDTH."""

    @staticmethod
    def forward(
        context: Any, input_projection: Tensor, weight: Tensor, state: Tensor, episode_starts: Tensor
    ) -> Tensor:
        gates, resets = input_projection.clone(memory_format=torch.contiguous_format), episode_starts.contiguous()
        previous, outputs = (state.new_empty(len(gates), *state.shape) for _ in range(2))
        gate_weight, candidate_weight = map(pad_matrix, weight.T.split(2 * state.shape[1], 1))
        arrays = (tensor.detach().numpy() for tensor in (gates, state.contiguous(), resets, previous, outputs))
        _run_forward(gate_weight, candidate_weight, *arrays)
        context.save_for_backward(weight, gates, previous, resets)
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, output_gradient: Tensor) -> tuple[Tensor | None, ...]:
        weight, gates, previous, resets = context.saved_tensors
        width = previous.shape[2]
        gradient, state_gradient = torch.empty_like(gates), torch.zeros_like(previous[0])
        tensors = (gates, previous, resets, output_gradient.contiguous(), gradient, state_gradient)
        _run_backward(*map(pad_matrix, weight.split(2 * width)), *(tensor.numpy() for tensor in tensors))
        inputs = previous, previous * gates[..., width : 2 * width]
        pairs = zip(gradient.split(2 * width, 2), inputs, strict=True)
        weight_gradient = torch.cat([block.flatten(0, 1).T @ x.flatten(0, 1) for block, x in pairs])
        return gradient, weight_gradient, state_gradient, None


@njit(nogil=True, cache=True, error_model="numpy")
def _run_forward(
    gate_weight: Float32Array,
    candidate_weight: Float32Array,
    gates: Float32Array,
    state: Float32Array,
    resets: NDArray[np.bool_],
    previous: Float32Array,
    outputs: Float32Array,
) -> None:
    """Turn the input projections in `gates` [T, B, 3 width] into (m, r, c), and fill `previous` and `outputs`."""
    step_count, row_count, width = outputs.shape
    rows, reset_state = np.arange(row_count) * width, np.empty_like(state)
    for step in range(step_count):
        for row in range(row_count):
            for unit in range(width):
                previous[step, row, unit] = np.float32(0) if resets[step, row] else state[row, unit]
        multiply_matrices(previous[step], rows, 1, gate_weight, gates[step], 3 * rows, True)
        for row in range(row_count):
            for unit in range(2 * width):
                gates[step, row, unit] = compute_sigmoid(gates[step, row, unit])
            reset_gate = gates[step, row, width:]
            for unit in range(width):
                reset_state[row, unit] = reset_gate[unit] * previous[step, row, unit]
        multiply_matrices(reset_state, rows, 1, candidate_weight, gates[step], 3 * rows + 2 * width, True)
        state = outputs[step]
        for row in range(row_count):
            update_gate, candidate, before = gates[step, row], gates[step, row, 2 * width :], previous[step, row]
            for unit in range(width):
                candidate[unit] = compute_tanh(candidate[unit])
            for unit in range(width):
                state[row, unit] = candidate[unit] + update_gate[unit] * (before[unit] - candidate[unit])


@njit(nogil=True, cache=True)
def _run_backward(
    gate_weight: Float32Array,
    candidate_weight: Float32Array,
    gates: Float32Array,
    previous: Float32Array,
    resets: NDArray[np.bool_],
    output_gradient: Float32Array,
    gradient: Float32Array,
    state_gradient: Float32Array,
) -> None:
    """Fill in the `gradient` of the input projections, and the `state_gradient`, which starts at 0."""
    step_count, row_count, width = previous.shape
    rows, reset_state_gradient, one = np.arange(row_count) * width, np.empty_like(state_gradient), np.float32(1)
    for step in range(step_count - 1, -1, -1):
        for row in range(row_count):
            candidates, candidate_gradient = gates[step, row, 2 * width :], gradient[step, row, 2 * width :]
            for unit in range(width):
                total = state_gradient[row, unit] + output_gradient[step, row, unit]
                update_gate, candidate = gates[step, row, unit], candidates[unit]
                change = previous[step, row, unit] - candidate
                gradient[step, row, unit] = total * change * update_gate * (one - update_gate)
                candidate_gradient[unit] = total * (one - update_gate) * (one - candidate * candidate)
                state_gradient[row, unit] = total * update_gate
        multiply_matrices(gradient[step], 3 * rows + 2 * width, 1, candidate_weight, reset_state_gradient, rows, False)
        for row in range(row_count):
            reset_gate, reset_gradient = gates[step, row, width:], gradient[step, row, width:]
            for unit in range(width):
                through_gate = reset_state_gradient[row, unit] * reset_gate[unit]
                reset_gradient[unit] = through_gate * previous[step, row, unit] * (one - reset_gate[unit])
                state_gradient[row, unit] += through_gate
        multiply_matrices(gradient[step], 3 * rows, 1, gate_weight, state_gradient, rows, True)
        for row in range(row_count):
            if resets[step, row]:
                state_gradient[row] = 0
