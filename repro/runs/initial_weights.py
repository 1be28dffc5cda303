"""`init=`: the weights that a new run takes from a checkpoint, and the settings with which they fit."""

import json
import re
import shlex
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from repro.errors import SettingError
from repro.learners.trainer import Trainer
from repro.nn.normalizers import ObservationNormalizer
from repro.runs.checkpoint import Checkpoint
from repro.runs.display import log_info
from repro.runs.settings import TrainSettings
from repro.validation import flatten

_SHAPE_SETTINGS = re.compile(
    r"policy\.(channels|cropped_rows|\w+_width)|protocol\.(height|width|color|stack)|fast\.teacher_width"
    r"|bonus\.(?!optimizer\.).+"
)
"""The settings that can determine the shape of a weight."""


def load_initial_weights(source: Checkpoint, trainer: Trainer, settings: TrainSettings) -> dict[str, dict[str, Tensor]]:
    """Return states by component name, with the weights of `source` in the policy and every other shared network.

    Another bonus than that of `source` keeps its own weights unless these fit. For any other network that does not
    fit, raise an error that names the overrides to add to `settings`.
    """
    states: dict[str, dict[str, Tensor]] = {}
    source_values, values = flatten(source.metadata["settings"]), flatten(settings.to_dict())
    is_same_bonus = all(source_values.get(name) == values.get(name) for name in ("bonus.name", "bonus.code_sha256"))
    for component_name, (network, *_) in trainer.get_components().items():
        if not isinstance(network, nn.Module) or (
            component_name != "policy" and not source.has_component(component_name)
        ):
            continue
        try:
            states[component_name] = _merge_weights(network, source.read(component_name))
        except ValueError as mismatch:
            if component_name == "bonus" and not is_same_bonus:
                log_info(f"init={settings.init} has another bonus, so this run's bonus starts untrained.")
                continue
            overrides = _list_shape_overrides(source_values, values, is_same_bonus)
            if source.metadata["num_actions"] != trainer.emulator.num_actions:
                overrides.insert(0, f"env={source_values['env']}")
            remedy = f" Add the settings that it was trained with:\n  {shlex.join(overrides)}" * bool(overrides)
            raise SettingError(f"init={settings.init} does not fit: its {component_name}.{mismatch}.{remedy}") from None
    return states


def _merge_weights(network: nn.Module, saved: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the state of `network` with the weights in `saved`. Raise `ValueError` if one is absent or misshapen."""
    state = network.state_dict()
    weights: dict[str, Tensor] = dict(network.named_parameters())
    for prefix, module in network.named_modules():
        if isinstance(module, ObservationNormalizer):  # the weights after it were trained on its statistics
            weights |= dict(module.named_buffers(prefix))
            state[f"{prefix}.is_frozen"] = torch.tensor(True)
    for name, parameter in weights.items():
        actual, expected = tuple(saved[name].shape) if name in saved else "absent", tuple(parameter.shape)
        if actual == expected:
            state[name] = saved[name]
        elif not name.startswith("values."):  # value heads for other streams than the source's start untrained
            raise ValueError(f"{name} is {actual}, not {expected}")
    return state


def _list_shape_overrides(source: Mapping[str, Any], current: Mapping[str, Any], is_same_bonus: bool) -> list[str]:
    """Return the overrides that give the `current` settings the network shapes of `source`. Both are by dotted name."""
    overrides = []
    if (source["learner.name"] == "dqn") != (current["learner.name"] == "dqn"):
        overrides.append(f"learner={source['learner.name']}")
    # Selecting a config group resets the policy's fields, so then all of them are listed.
    if resets_policy := bool(overrides) or source["policy.name"] != current["policy.name"]:
        overrides.append(f"policy={source['policy.name']}")
    for name, value in source.items():
        if not _SHAPE_SETTINGS.fullmatch(name) or name not in current:
            continue
        if name == "policy.cropped_rows" and source["policy.name"] != "student":  # no other policy takes it
            continue
        if name.startswith("bonus.") and not (is_same_bonus and isinstance(value, int | list)):
            continue
        if value != current[name] or (resets_policy and name.startswith("policy.")):
            overrides.append(f"{name}={json.dumps(value, separators=(',', ':'))}")
    return overrides
