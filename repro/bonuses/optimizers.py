"""Finds and saves the optimizers of a bonus, other than `bonus.descent`."""

import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from repro.bonuses.base import Bonus
from repro.nn.descent import Descent

AnyOptimizer = Descent | torch.optim.Optimizer


def find_extra_optimizers(bonus: Bonus) -> dict[str, AnyOptimizer]:
    """Return the optimizers in the attributes of `bonus` and of its submodules, except `bonus.descent`, by path.

    An attribute may be an optimizer, or a list, tuple or dict of them.
    """

    def find_in_attribute(path: str, value: Any) -> Iterator[tuple[str, AnyOptimizer]]:
        if isinstance(value, list | tuple | dict):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            yield from ((f"{path}.{key}", item) for key, item in items if isinstance(item, AnyOptimizer))
        elif isinstance(value, AnyOptimizer):
            yield path, value

    return {
        path: optimizer
        for prefix, module in bonus.named_modules()
        for name, value in vars(module).items()
        for path, optimizer in find_in_attribute(f"{prefix}.{name}".lstrip("."), value)
        if optimizer is not bonus.descent
    }


class ExtraOptimizers:
    """The checkpoint component of the extra optimizers that `bonus` has after its construction. Keys are `PATH:KEY`."""

    def __init__(self, bonus: Bonus) -> None:
        self._optimizers = find_extra_optimizers(bonus)

    def __len__(self) -> int:
        return len(self._optimizers)

    def state_dict(self) -> dict[str, Tensor]:
        state: dict[str, Tensor] = {}
        for path, optimizer in self._optimizers.items():
            tensors = optimizer.state_dict() if isinstance(optimizer, Descent) else _flatten_state(path, optimizer)
            state |= {f"{path}:{key}": tensor for key, tensor in tensors.items()}
        return state

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        for path, optimizer in self._optimizers.items():
            tensors = select_prefixed(state, path)
            if isinstance(optimizer, Descent):
                optimizer.load_state_dict(tensors)
                continue
            states: dict[int, dict[str, Tensor]] = {}
            for key, tensor in tensors.items():
                index, _, slot = key.partition("/")
                states.setdefault(int(index), {})[slot] = tensor.clone()
            optimizer.load_state_dict(optimizer.state_dict() | {"state": states})


def select_prefixed(state: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Return the entries of `state` whose key is `prefix:KEY`, by KEY."""
    return {key.removeprefix(f"{prefix}:"): tensor for key, tensor in state.items() if key.startswith(f"{prefix}:")}


def _flatten_state(path: str, optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    """Return the state by `PARAMETER_INDEX/SLOT`. If it holds a value that is not a tensor, warn and return none."""
    states = optimizer.state_dict()["state"].items()
    values = {f"{index}/{slot}": value for index, state in states for slot, value in state.items()}
    if all(isinstance(value, Tensor) for value in values.values()):
        return values
    warnings.warn(f"A resumed run will not restore self.{path}: its state is not all tensors.", stacklevel=1)
    return {}
