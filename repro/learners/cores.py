"""The cores between a policy's trunk and its heads.

Each maps `x` [T, B, in_features] and a hidden state [B, hidden_size] to outputs [T, B, width] and the next state.
`episode_starts` [T, B] marks the first observation of an episode, where the state is reset to 0.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from repro.learners.cpu_gru import CpuGruSteps
from repro.learners.cpu_lstm import CpuLstmSteps
from repro.nn.intrinsics import VECTOR_WIDTH
from repro.nn.layers import Linear, glorot_uniform
from repro.nn.matmul import can_run_kernels


class FeedForward(nn.Module):
    """One linear layer with a ReLU, and no state."""

    hidden_size = 0

    def __init__(self, in_features: int, width: int) -> None:
        super().__init__()
        self.dense = Linear(in_features, width)

    def forward(self, x: Tensor, state: Tensor, episode_starts: Tensor) -> tuple[Tensor, Tensor]:
        return self.dense(x).relu(), state


class Gru(nn.Module):
    """(m, r) = sigmoid(W [h, x]);  c = tanh(U [r h, x]);  h' = m h + (1 - m) c.

    The reset gate r acts before the matrix product, so this is not `torch.nn.GRU`.
    """

    def __init__(self, in_features: int, width: int) -> None:
        super().__init__()
        self.hidden_size = width
        self.gates = Linear(width + in_features, 2 * width, gain=1.0)
        self.candidate = Linear(width + in_features, width, gain=1.0)
        self._unroll: Callable[..., Tensor] = unroll_gru

    def forward(self, x: Tensor, state: Tensor, episode_starts: Tensor) -> tuple[Tensor, Tensor]:
        width, layers = self.hidden_size, (self.gates, self.candidate)
        # The input projection does not depend on the recurrence, so all steps share one matrix product.
        input_projection = torch.cat(
            [functional.linear(x, layer.weight[:, width:], layer.bias) for layer in layers], -1
        )
        unroll = CpuGruSteps.apply if _prefers_cpu_kernels(x, width) else self._unroll
        outputs = unroll(
            input_projection, torch.cat([layer.weight[:, :width] for layer in layers]), state, episode_starts
        )
        return outputs, outputs[-1]

    def use_fused_kernels(self) -> None:
        """Use the Triton kernels on a GPU. Each sequence rereads all weights per step, so only small widths gain."""
        if self.hidden_size in (32, 64, 128, 256):
            from repro.learners.fused_gru import FusedGruSteps

            self._unroll = FusedGruSteps.apply


def unroll_gru(input_projection: Tensor, weight: Tensor, state: Tensor, episode_starts: Tensor) -> Tensor:
    """Return the states [T, B, width]. `input_projection` [T, B, 3 width] and `weight` stack m, r and c."""
    gate_width = 2 * state.shape[1]
    gate_weight, candidate_weight = weight.T.split(gate_width, 1)
    outputs = []
    for gate_input, candidate_input, start in zip(
        *input_projection.split(gate_width, 2), episode_starts[..., None], strict=True
    ):
        state = state.masked_fill(start, 0.0)
        update_gate, reset_gate = torch.addmm(gate_input, state, gate_weight).sigmoid().chunk(2, 1)
        candidate = torch.addmm(candidate_input, reset_gate * state, candidate_weight).tanh()
        state = torch.lerp(candidate, state, update_gate)
        outputs.append(state)
    return torch.stack(outputs)


class MinimalGru(nn.Module):
    """h' = m h + (1 - m) c, where m and c depend on the input alone (minGRU: Feng et al. 2024, arXiv:2410.01201).

    A step is one multiplication and one addition. The units' initial time constants are 2 to 64 steps, so that the
    time since an event is linearly decodable from the start.
    """

    def __init__(self, in_features: int, width: int) -> None:
        super().__init__()
        self.hidden_size = width
        self.gate, self.candidate = Linear(in_features, width, gain=0.1), Linear(in_features, width, gain=1.0)
        self.gate.bias.detach().copy_((torch.logspace(1, 6, width, base=2) - 1).log())

    def forward(self, x: Tensor, state: Tensor, episode_starts: Tensor) -> tuple[Tensor, Tensor]:
        update_gate = self.gate(x).float().sigmoid()
        outputs = []
        for decay, increment in zip(
            update_gate * ~episode_starts[..., None], (1 - update_gate) * self.candidate(x), strict=True
        ):
            outputs.append(state := torch.addcmul(increment, decay, state))
        return torch.stack(outputs), state


class Lstm(nn.Module):
    """TensorFlow's basic cell, which adds 1 to the forget gate's input. Its state is (output, cell)."""

    def __init__(self, in_features: int, width: int) -> None:
        super().__init__()
        self.hidden_size = 2 * width
        self.gates = Linear(width + in_features, 4 * width, 1.0, glorot_uniform)

    def forward(self, x: Tensor, state: Tensor, episode_starts: Tensor) -> tuple[Tensor, Tensor]:
        """The products are in the precision of `x`, and the state in float32."""
        width = self.hidden_size // 2
        recurrent_weight, input_weight = self.gates.weight.to(x.dtype).split([width, x.shape[2]], 1)
        unroll: Callable[..., tuple[Tensor, Tensor]] = unroll_lstm
        if _prefers_cpu_kernels(x, width):
            # The gradient of a strided weight is computed transposed, and transposing it back is slower than this copy.
            unroll, input_weight = CpuLstmSteps.apply, input_weight.contiguous()
        input_projection = functional.linear(x, input_weight, self.gates.bias.to(x.dtype))
        return unroll(input_projection, recurrent_weight, state, episode_starts)


def unroll_lstm(
    input_projection: Tensor, weight: Tensor, state: Tensor, episode_starts: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the outputs [T, B, width] and the last state, from `input_projection` [T, B, 4 width]."""
    (output, cell), outputs = state.chunk(2, 1), []
    for gate_input, continues in zip(input_projection, ~episode_starts[..., None], strict=True):
        gates = torch.addmm(gate_input, output.to(weight.dtype) * continues, weight.T).float()
        input_gate, candidate, forget_gate, output_gate = gates.chunk(4, 1)
        cell = torch.addcmul(input_gate.sigmoid() * candidate.tanh(), cell * continues, (forget_gate + 1).sigmoid())
        outputs.append(output := output_gate.sigmoid() * cell.tanh())
    return torch.stack(outputs), torch.cat([output, cell], 1)


def _prefers_cpu_kernels(x: Tensor, width: int) -> bool:
    """A single step does not repay the copy of the weights that the compiled loops make."""
    return can_run_kernels(x) and x.dtype == torch.float32 and len(x) > 1 and width % VECTOR_WIDTH == 0
