"""`torch.optim.RMSprop` with a fused step on a CPU, for which torch has none."""

from functools import partial
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from repro.nn.matmul import Float32Array
from repro.threads import map_chunks

_MIN_PARALLEL_WEIGHTS = 2**19
_NEGLIGIBLE_SQUARE = np.float32(1e-36)
_NEGLIGIBLE_MEAN = np.float32(1e-18)


class FusedRmsProp(torch.optim.RMSprop):
    """For one parameter group without momentum. Torch's own step serves all but contiguous float32 CPU parameters."""

    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        if not all(each.is_cpu and each.dtype == torch.float32 and each.is_contiguous() for each in group["params"]):
            return super().step(closure)
        slots = ("square_avg", "grad_avg") if group["centered"] else ("square_avg",)
        scalars = np.array([group["lr"], group["alpha"], 1 - group["alpha"]], np.float32)
        update = partial(_update_chunk, (*scalars, group["eps"], group["weight_decay"]))
        for parameter in group["params"]:
            if not (state := self.state[parameter]):
                state.update({slot: torch.zeros_like(parameter) for slot in slots}, step=torch.zeros(()))
            flat = [tensor.detach().view(-1) for tensor in (parameter, parameter.grad, *map(state.get, slots))]
            if len(flat[0]) < _MIN_PARALLEL_WEIGHTS:
                update(*flat)
            else:
                map_chunks(update, flat, len(flat[0]))
        torch._foreach_add_([state["step"] for state in self.state.values()], 1)
        return None


def _update_chunk(
    scalars: tuple, weight: Tensor, gradient: Tensor, mean_square: Tensor, mean: Tensor | None = None
) -> None:
    means = np.empty(0, np.float32) if mean is None else mean.numpy()
    _step_rmsprop(weight.numpy(), gradient.numpy(), mean_square.numpy(), means, mean is not None, *scalars)


@njit(nogil=True, cache=True, error_model="numpy")
def _step_rmsprop(
    weights: Float32Array,
    gradients: Float32Array,
    mean_squares: Float32Array,
    means: Float32Array,
    centered: bool,
    rate: np.float32,
    decay: np.float32,
    complement: np.float32,
    epsilon: float,
    l2_weight: float,
) -> None:
    """`torch.optim.RMSprop` in one pass. `complement` is 1 - `decay`, and `means` is used only if `centered`.

    The averages of an inactive unit are set to 0 before they become subnormal, which slows arithmetic tenfold.
    """
    for index in range(len(weights)):
        gradient = gradients[index] + np.float32(l2_weight) * weights[index]
        variance = decay * mean_squares[index] + complement * gradient * gradient
        mean_squares[index] = variance = np.float32(0) if variance < _NEGLIGIBLE_SQUARE else variance
        if centered:
            mean = means[index] + complement * (gradient - means[index])
            means[index] = mean = np.float32(0) if abs(mean) < _NEGLIGIBLE_MEAN else mean
            variance = max(variance - mean * mean, np.float32(0))
        weights[index] -= rate * gradient / (np.sqrt(variance) + np.float32(epsilon))
