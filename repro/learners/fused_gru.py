"""The recurrence of `cores.Gru` as two GPU kernels, in place of about thirty launches per step.

Each program instance unrolls one sequence, in float32. Triton comes with torch's CUDA builds.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_WARPS = 16
_BLOCK_ROWS = tl.constexpr(32)


class FusedGruSteps(torch.autograd.Function):
    """`apply` replaces `cores.unroll_gru`. The width must be a power of two, and at least 32."""

    @staticmethod
    def forward(ctx: Any, input_projection: Tensor, weight: Tensor, state: Tensor, episode_starts: Tensor) -> Tensor:
        step_count, (sequence_count, width) = len(input_projection), state.shape
        input_projection, weight, state, episode_starts = (
            tensor.contiguous() for tensor in (input_projection, weight, state, episode_starts)
        )
        transposed_weight = weight.view(3, width, width).mT.contiguous()
        gates, (previous, reset_state) = (
            torch.empty_like(input_projection),
            input_projection.new_empty(2, step_count, sequence_count, width),
        )
        outputs = torch.empty_like(previous)
        buffers = input_projection, transposed_weight, state, episode_starts, gates, previous, reset_state, outputs
        _forward[(sequence_count,)](*buffers, step_count, width, num_warps=_WARPS, num_stages=1)
        ctx.save_for_backward(weight, episode_starts, gates, previous, reset_state)
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        weight, episode_starts, gates, previous, reset_state = ctx.saved_tensors
        step_count, sequence_count, width = previous.shape
        input_projection_gradient, state_gradient = torch.empty_like(gates), torch.empty_like(previous[0])
        buffers = (
            gradients[0].contiguous(),
            weight,
            episode_starts,
            gates,
            previous,
            input_projection_gradient,
            state_gradient,
        )
        _backward[(sequence_count,)](*buffers, step_count, width, num_warps=_WARPS, num_stages=1)
        gates_gradient, candidate_gradient = input_projection_gradient.flatten(0, 1).T.split(2 * width)
        weight_gradient = torch.cat(
            [gates_gradient @ previous.flatten(0, 1), candidate_gradient @ reset_state.flatten(0, 1)]
        )
        return input_projection_gradient, weight_gradient, state_gradient, None


@triton.jit
def _forward(
    input_projection: tl.tensor,
    weight: tl.tensor,
    initial_state: tl.tensor,
    episode_starts: tl.tensor,
    gates: tl.tensor,
    previous: tl.tensor,
    reset_state: tl.tensor,
    outputs: tl.tensor,
    step_count: tl.tensor,
    width: tl.constexpr,
) -> None:
    units = tl.arange(0, width)
    state = tl.load(initial_state + tl.program_id(0) * width + units)
    for t in range(step_count):
        row = (t * tl.num_programs(0) + tl.program_id(0)).to(tl.int64)
        offset, gate_offsets = row * width, 3 * row * width + units
        state = tl.where(tl.load(episode_starts + row), 0.0, state)
        _store_shared(previous + offset + units, state)
        update_gate = tl.sigmoid(
            tl.load(input_projection + gate_offsets) + _multiply(previous + offset, weight, 0, width)
        )
        reset_gate = tl.sigmoid(
            tl.load(input_projection + gate_offsets + width) + _multiply(previous + offset, weight, 1, width)
        )
        _store_shared(reset_state + offset + units, reset_gate * state)
        preactivation = tl.load(input_projection + gate_offsets + 2 * width) + _multiply(
            reset_state + offset, weight, 2, width
        )
        candidate = 2 * tl.sigmoid(2 * preactivation) - 1
        state = candidate + update_gate * (state - candidate)
        tl.store(gates + gate_offsets, update_gate)
        tl.store(gates + gate_offsets + width, reset_gate)
        tl.store(gates + gate_offsets + 2 * width, candidate)
        tl.store(outputs + offset + units, state)


@triton.jit
def _backward(
    outputs_gradient: tl.tensor,
    weight: tl.tensor,
    episode_starts: tl.tensor,
    gates: tl.tensor,
    previous: tl.tensor,
    input_projection_gradient: tl.tensor,
    initial_state_gradient: tl.tensor,
    step_count: tl.tensor,
    width: tl.constexpr,
) -> None:
    units = tl.arange(0, width)
    state_gradient = tl.zeros((width,), tl.float32)
    for reverse_step in range(step_count):
        row = ((step_count - 1 - reverse_step) * tl.num_programs(0) + tl.program_id(0)).to(tl.int64)
        gate_offsets, gate_offsets_gradient = (
            gates + 3 * row * width + units,
            input_projection_gradient + 3 * row * width,
        )
        update_gate, reset_gate, candidate = (
            tl.load(gate_offsets),
            tl.load(gate_offsets + width),
            tl.load(gate_offsets + 2 * width),
        )
        state = tl.load(previous + row * width + units)
        output_gradient = state_gradient + tl.load(outputs_gradient + row * width + units)
        tl.store(gate_offsets_gradient + units, output_gradient * (state - candidate) * update_gate * (1 - update_gate))
        _store_shared(
            gate_offsets_gradient + 2 * width + units, output_gradient * (1 - update_gate) * (1 - candidate * candidate)
        )
        reset_state_gradient = _multiply(gate_offsets_gradient + 2 * width, weight, 2, width)
        state_gradient = (
            output_gradient * update_gate
            + reset_state_gradient * reset_gate
            + _multiply(gate_offsets_gradient, weight, 0, width)
        )
        _store_shared(
            gate_offsets_gradient + width + units, reset_state_gradient * state * reset_gate * (1 - reset_gate)
        )
        state_gradient = tl.where(
            tl.load(episode_starts + row),
            0.0,
            state_gradient + _multiply(gate_offsets_gradient + width, weight, 1, width),
        )
    tl.store(initial_state_gradient + tl.program_id(0) * width + units, state_gradient)


@triton.jit
def _store_shared(addresses: tl.tensor, values: tl.tensor) -> None:
    """Store `values` for all threads of this program to read, because Triton cannot slice a vector in registers."""
    tl.store(addresses, values)
    tl.debug_barrier()


@triton.jit
def _multiply(vector: tl.tensor, matrices: tl.tensor, matrix_index: tl.constexpr, width: tl.constexpr) -> tl.tensor:
    """Return the vector at the address `vector` times the square matrix `matrices[matrix_index]`."""
    matrix = matrices + matrix_index * width * width
    sums = tl.zeros((_BLOCK_ROWS, width), tl.float32)
    for first in tl.static_range(0, width, _BLOCK_ROWS):
        rows = first + tl.arange(0, _BLOCK_ROWS)[:, None]
        sums += tl.load(vector + rows) * tl.load(matrix + rows * width + tl.arange(0, width)[None, :])
    return tl.sum(sums, 0)
