"""Adam, RMSProp and SOAP, with gradient clipping and a state that is keyed by parameter name."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import torch
from annotated_types import Interval
from torch import Tensor
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from repro.nn.accelerator import Accelerator
from repro.nn.rmsprop import FusedRmsProp
from repro.nn.soap import Soap
from repro.validation import NonNegativeFloat, PositiveFloat


@dataclass(frozen=True)
class OptimizerSettings:
    """The `*.optimizer.*` settings. `max_gradient_norm` clips the global gradient norm unless it is None."""

    name: Literal["adam", "rmsprop", "centered_rmsprop", "soap"]
    learning_rate: PositiveFloat
    epsilon: PositiveFloat
    square_decay: Annotated[float, Interval(ge=0, lt=1)]
    """The decay of the mean squared gradient: Adam's beta 2, RMSProp's alpha. It is not weight decay."""
    max_gradient_norm: PositiveFloat | None
    l2_weight: NonNegativeFloat = 0.0
    """The coefficient of half the squared norm of the weights in the loss."""

    @property
    def is_capturable(self) -> bool:
        """Whether a CUDA graph can replay a step. SOAP's steps differ from one another."""
        return self.name != "soap"


class Optimizer:
    """Updates the named `parameters`, which may be moved to the accelerator's device until the first use."""

    def __init__(self, parameters: Mapping[str, Tensor], settings: OptimizerSettings, accelerator: Accelerator) -> None:
        self._parameters, self._settings, self._accelerator = dict(parameters), settings, accelerator
        self._learning_rate = settings.learning_rate
        # Clipping computes the norm anyway, and the gradients inside a CUDA graph cannot be read after the step.
        self._records_norm = settings.max_gradient_norm is not None or accelerator.cuda_graphs
        self._recorded_norm = torch.zeros((), device=accelerator.device)

    @cached_property
    def _optimizer(self) -> torch.optim.Optimizer:
        """Created on first use, because `torch.optim` imports the compiler, which evaluation does not need."""
        settings, capturable, parameters = self._settings, self._accelerator.cuda_graphs, self._parameters.values()
        # A CUDA graph would keep the value that a Python float had at capture.
        rate = torch.tensor(settings.learning_rate, device=self._accelerator.device) if capturable else None
        options: dict[str, Any] = {
            "eps": settings.epsilon,
            "weight_decay": settings.l2_weight,
            "capturable": capturable,
        }
        options["lr"] = settings.learning_rate if rate is None else rate
        if settings.name == "soap":
            return Soap(parameters, settings.learning_rate, settings.square_decay, settings.epsilon, settings.l2_weight)
        if settings.name == "adam":
            return torch.optim.Adam(parameters, betas=(0.9, settings.square_decay), fused=True, **options)
        return FusedRmsProp(parameters, alpha=settings.square_decay, centered=settings.name != "rmsprop", **options)

    def scale_learning_rate(self, fraction: float) -> None:
        """Set the learning rate to `fraction` of the one in the settings."""
        (group,), rate = self._optimizer.param_groups, fraction * self._settings.learning_rate
        group["lr"] = group["lr"].fill_(rate) if self._accelerator.cuda_graphs else rate
        self._learning_rate = rate

    def step(self, gradients: list[Tensor]) -> None:
        """Clip `gradients`, one for each parameter, and apply them."""
        for parameter, gradient in zip(self._parameters.values(), gradients, strict=True):
            parameter.grad = gradient
        if self._records_norm:
            self._recorded_norm.copy_(norm := get_total_norm(gradients))
            if self._settings.max_gradient_norm is not None:
                clip_grads_with_norm_(self._parameters.values(), self._settings.max_gradient_norm, norm)
        self._optimizer.step()

    def compute_diagnostics(self) -> dict[str, float]:
        """Return the learning rate and the last step's gradient norm before clipping, or nothing before a step.

        It synchronizes with the device, so call it once per logged row and not once per step.
        """
        gradients = [parameter.grad for parameter in self._parameters.values() if parameter.grad is not None]
        if not gradients:
            return {}
        norm = self._recorded_norm if self._records_norm else get_total_norm(gradients)
        return {"optimizer/gradient_norm": norm.item(), "optimizer/learning_rate": self._learning_rate}

    def state_dict(self) -> dict[str, Tensor]:
        """Return tensors by `PARAMETER/SLOT`. Before the first step there are none."""
        states = ((name, self._optimizer.state.get(parameter, {})) for name, parameter in self._parameters.items())
        return {f"{name}/{slot}": tensor for name, state in states for slot, tensor in state.items()}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Restore `state`, whose keys are `PARAMETER/SLOT`."""
        indices = {name: index for index, name in enumerate(self._parameters)}
        states: dict[int, dict[str, Tensor]] = {}
        for key, tensor in state.items():
            name, _, slot = key.rpartition("/")
            states.setdefault(indices[name], {})[slot] = tensor.clone()
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": states})
