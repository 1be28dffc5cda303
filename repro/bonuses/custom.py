"""Loads a custom bonus: the single `Bonus` subclass in the Python file given as `bonus=path/to/file.py`."""

import inspect
import warnings
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler

from repro.bonuses.base import Bonus, Transitions
from repro.bonuses.optimizers import find_extra_optimizers
from repro.envs.spaces import Spaces
from repro.errors import ReproError, SettingError
from repro.files import import_source_file
from repro.nn.accelerator import Accelerator
from repro.nn.descent import Metrics

_MODULE_NAME = "own_bonus"
_DATA_TYPES = (int, float, list, dict, set, deque, Tensor, np.ndarray, type(None))


@dataclass(frozen=True)
class CustomBonusSettings:
    """The settings of a custom bonus. `options` are keyword arguments for its constructor."""

    name: Literal["own"]
    file: str
    code_sha256: str
    """The hash of the code, which prevents resuming a run with a different implementation."""
    options: dict[str, Any]

    def build(self, spaces: Spaces, num_envs: int, accelerator: Accelerator) -> Bonus:
        """Execute `file` and construct the bonus that it defines, with `num_envs` if it has that parameter."""
        module = import_source_file(self.file, _MODULE_NAME)
        classes = {cls for _, cls in inspect.getmembers(module, inspect.isclass) if cls.__module__ == _MODULE_NAME}
        bonus_classes = [cls for cls in classes if issubclass(cls, Bonus) and not inspect.isabstract(cls)]
        if len(bonus_classes) != 1:
            raise SettingError(
                f"{self.file} must define one subclass of Bonus with a `novelty` method, not {len(bonus_classes)}."
            )
        signature = inspect.signature(bonus_classes[0])
        options = ({"num_envs": num_envs} if "num_envs" in signature.parameters else {}) | self.options
        try:
            signature.bind(spaces, accelerator, **options)
        except TypeError as error:
            raise SettingError(f"{bonus_classes[0].__name__}(spaces, accelerator, **bonus.options): {error}.") from None
        return type(bonus_classes[0].__name__, (_CustomBonusAdapter, bonus_classes[0]), {})(
            spaces, accelerator, **options
        )


class _CustomBonusAdapter(Bonus):
    """Precedes the user's class in the MRO. Converts its metrics and state, and warns of state that is not saved."""

    def __init__(self, spaces: Spaces, accelerator: Accelerator, **options: Any) -> None:
        super().__init__(spaces, accelerator, **options)
        self.to(accelerator.device)
        self.__initial_attributes: dict[str, str] | None = self.__describe_data_attributes()
        self.__saved_optimizer_paths = set(find_extra_optimizers(self))

    def learn(self, transitions: Transitions, minibatches: Sequence[Tensor], generator: torch.Generator) -> Metrics:
        metrics = super().learn(transitions, minibatches, generator) or {}
        if not isinstance(metrics, Mapping):
            raise ReproError(
                f"{type(self).__name__}.learn must return a mapping of metrics, not {type(metrics).__name__}."
            )
        for buffer in self.buffers():
            if buffer.requires_grad:
                buffer.detach_()  # a running mean would otherwise keep every rollout's graph alive
        if self.__initial_attributes is not None:
            self.__warn_of_unsaved_state(self.__initial_attributes)
            self.__initial_attributes = None
        device = self.accelerator.device
        return {
            name: torch.as_tensor(value).detach().to(device, torch.float32).mean() for name, value in metrics.items()
        }

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """Return a copy of each tensor, because safetensors rejects tensors that share memory."""
        state = super().state_dict(*args, **kwargs)
        for name, value in state.items():
            if not isinstance(value, Tensor) or value.layout != torch.strided:
                value_type = value.layout if isinstance(value, Tensor) else type(value).__name__
                raise ReproError(
                    f"{type(self).__name__}: the state `{name}` has type {value_type}, and a checkpoint holds only "
                    "dense tensors. Use register_buffer or repro.Counts, or return a tensor from get_extra_state."
                )
        return {name: tensor.clone() for name, tensor in state.items()}

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        """Load the state, including buffers whose shape has changed or that were registered as None."""
        for prefix, module in self.named_modules():
            for name, initial_value in module._buffers.items():
                if initial_value is None and (key := f"{prefix}.{name}".lstrip(".")) in state_dict:
                    setattr(module, name, state_dict[key].to(self.accelerator.device, copy=True))
        for name, buffer in self.named_buffers():
            if name in state_dict and buffer.shape != state_dict[name].shape:
                buffer.data = state_dict[name].to(buffer.device)
        return super().load_state_dict(state_dict, *args, **kwargs)

    def __describe_data_attributes(self) -> dict[str, str]:
        module_attributes = vars(nn.Module())
        return {
            name: repr(value)
            for name, value in vars(self).items()
            if isinstance(value, _DATA_TYPES)
            and name not in module_attributes
            and not name.startswith("_CustomBonusAdapter")
        }

    def __warn_of_unsaved_state(self, initial_attributes: dict[str, str]) -> None:
        unsaved = [
            name
            for name, value_repr in self.__describe_data_attributes().items()
            if value_repr != initial_attributes.get(name)
        ]
        unsaved += [path for path in find_extra_optimizers(self) if path not in self.__saved_optimizer_paths]
        unsaved += [name for name, value in vars(self).items() if isinstance(value, LRScheduler)]
        if names := ", ".join(f"self.{name}" for name in unsaved):
            warnings.warn(
                f"{type(self).__name__}: a resumed run will not restore {names}. "
                "Only parameters, buffers (register_buffer), repro.Counts and the optimizers that __init__ creates "
                "are saved.",
                stacklevel=1,
            )
