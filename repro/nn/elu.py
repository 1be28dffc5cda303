"""The ELU activation, with compiled loops for a CPU, where torch's `expm1` takes as long as a small convolution."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor
from torch.nn import functional

from repro.nn.matmul import Float32Array, can_run_kernels
from repro.nn.vector_math import compute_exp

_ZERO, _ONE = np.float32(0), np.float32(1)


def apply_elu(images: Tensor) -> Tensor:
    """Return the ELU of `images` [B, C, H, W], which are best channels-last and may be overwritten."""
    if not can_run_kernels(images) or images.dtype != torch.float32 or torch.get_num_threads() > 1:
        return functional.elu_(images)
    output: Tensor = _CpuElu.apply(images.permute(0, 2, 3, 1).contiguous())
    return output.permute(0, 3, 1, 2)


class _CpuElu(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        output = torch.empty_like(x)
        _run_forward(x.detach().numpy().ravel(), output.numpy().ravel())
        context.save_for_backward(output)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, output_gradient: Tensor) -> Tensor:
        (output,) = context.saved_tensors
        gradient = torch.empty_like(output)
        _run_backward(*(tensor.detach().numpy().ravel() for tensor in (output, output_gradient, gradient)))
        return gradient


@njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"})
def _run_forward(x: Float32Array, output: Float32Array) -> None:
    for index in range(len(x)):
        output[index] = x[index] if x[index] > _ZERO else compute_exp(x[index]) - _ONE


@njit(nogil=True, cache=True)
def _run_backward(output: Float32Array, output_gradient: Float32Array, gradient: Float32Array) -> None:
    for index in range(len(output)):
        gradient[index] = output_gradient[index] * (_ONE if output[index] > _ZERO else output[index] + _ONE)
