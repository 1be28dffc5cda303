"""SOAP (Vyas et al. 2024, arXiv:2409.11321): Adam in the eigenbasis of each weight's gradient covariance.

Each axis of a weight has its own covariance and basis. Departures from the paper, which make a step cheaper on a CPU:
covariances are updated on a subset of the steps, a long input axis is split in two, and both moments are kept in the
eigenbasis and rotated when it changes.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

MOMENTUM_DECAY, COVARIANCE_DECAY = 0.9, 0.97
COVARIANCE_INTERVAL_STEPS, BASIS_INTERVAL_STEPS = 4, 32
MAX_AXIS_SIZE = 512
"""A weight with more output rows, such as an embedding table, gets Adam's update. A longer input axis is split."""
SPLIT_AXIS_SIZE = 32


class Soap(torch.optim.Optimizer):
    """For one parameter group. `weight_decay` is an L2 term of the loss, as in `torch.optim.Adam`."""

    def __init__(
        self, parameters: Iterable[Tensor], lr: float, square_decay: float, eps: float, weight_decay: float
    ) -> None:
        super().__init__(parameters, {"lr": lr, "square_decay": square_decay, "eps": eps, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for parameter in group["params"]:
            state, (shape, axes) = self.state[parameter], _factor_shape(parameter.shape)
            gradient = parameter.grad.add(parameter, alpha=group["weight_decay"]).reshape(shape)
            if not state:
                state.update(_build_initial_state(gradient, axes))
            step, square_decay = int(state["step"].add_(1)), group["square_decay"]
            bases = {axis: state[f"basis_{axis}"] for axis in axes}
            rotated = _rotate_axes(gradient, bases)
            state["exp_avg"].lerp_(rotated, 1 - MOMENTUM_DECAY)
            state["exp_avg_sq"].mul_(square_decay).addcmul_(rotated, rotated, value=1 - square_decay)
            correction = math.sqrt(1 - square_decay**step)
            update = state["exp_avg"] / state["exp_avg_sq"].sqrt().add_(group["eps"] * correction)
            update = _rotate_axes(update, {axis: basis.T for axis, basis in bases.items()})
            parameter.sub_(update.view(parameter.shape), alpha=group["lr"] * correction / (1 - MOMENTUM_DECAY**step))
            for axis in axes if step % COVARIANCE_INTERVAL_STEPS == 0 else ():
                rows = gradient.movedim(axis, 0).flatten(1)
                state[f"covariance_{axis}"].addmm_(rows, rows.T, beta=COVARIANCE_DECAY)
                if step % BASIS_INTERVAL_STEPS == 0:
                    _update_basis(state, axis)


def _factor_shape(shape: torch.Size) -> tuple[tuple[int, ...], list[int]]:
    """Return the shape in which a weight of `shape` is preconditioned, and the axes that have a basis."""
    if len(shape) < 2 or shape[0] > MAX_AXIS_SIZE:
        return shape, []
    input_count = math.prod(shape[1:])
    inner_size = math.gcd(input_count, SPLIT_AXIS_SIZE)
    input_shape = (input_count,) if input_count <= MAX_AXIS_SIZE else (input_count // inner_size, inner_size)
    factored = (shape[0], *input_shape)
    return factored, [axis for axis, size in enumerate(factored) if size <= MAX_AXIS_SIZE]


def _build_initial_state(gradient: Tensor, axes: Iterable[int]) -> dict[str, Tensor]:
    state = {"step": torch.zeros(()), "exp_avg": torch.zeros_like(gradient), "exp_avg_sq": torch.zeros_like(gradient)}
    for axis in axes:
        identity = torch.eye(gradient.shape[axis], device=gradient.device)
        state |= {f"basis_{axis}": identity, f"covariance_{axis}": torch.zeros_like(identity)}
    return state


def _rotate_axes(tensor: Tensor, matrices: Mapping[int, Tensor]) -> Tensor:
    """Multiply the vectors along each axis of `tensor` from the right by that axis's entry in `matrices`."""
    for axis, matrix in matrices.items():
        is_last = axis == tensor.ndim - 1
        tensor = tensor @ matrix if is_last else (matrix.T @ tensor.flatten(axis + 1)).view(tensor.shape)
    return tensor


def _update_basis(state: dict[str, Tensor], axis: int) -> None:
    """Take one step of orthogonal iteration on the covariance of `axis`, and express the moments in the new basis."""
    basis = state[f"basis_{axis}"]
    product = state[f"covariance_{axis}"] @ basis
    order = (basis * product).sum(0).argsort(descending=True)
    # The damping keeps the current directions where the covariance is singular.
    damped = product + 1e-6 * product.abs().max().clamp(min=1e-20) * basis
    state[f"basis_{axis}"] = new_basis = torch.linalg.qr(damped[:, order]).Q.contiguous()
    rotation = basis.T @ new_basis
    state["exp_avg"] = _rotate_axes(state["exp_avg"], {axis: rotation})
    state["exp_avg_sq"] = _rotate_axes(state["exp_avg_sq"], {axis: rotation.square()})
