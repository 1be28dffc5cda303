"""Converts the metadata, settings and component states of a stored checkpoint to the current format."""

from typing import Any

import torch
from torch import Tensor

from repro.emulators.games import MAZE, get_family
from repro.runs.episode_statistics import UNRECORDED_ROOMS

_ADDED_TRAIN_SETTINGS = {"warmup_games": None, "deduplicate": True}
"""The values that a run has for the settings that were added after it was stored."""
_ADDED_PRACTICE_SETTINGS = {
    "retry_probability": 0.0,
    "phase_shift_probability": 0.0,
    "prune_route": False,
    "coarse_cell": None,
}
"""The same, under `fast.practice`."""


def migrate_metadata(metadata: dict[str, Any], format_version: int) -> dict[str, Any]:
    """Return the `metadata` of a manifest of `format_version` in the current format. Unrecorded values are None."""
    settings = migrate_settings(metadata["settings"], format_version)
    return {"commit": None, "overrides": None} | metadata | {"settings": settings}


def migrate_settings(settings: dict[str, Any], format_version: int) -> dict[str, Any]:
    """Return the settings that behave as `settings` did under `format_version`. The conversion is idempotent.

    Format 1 pooled only the frames within one step, and its mazes ignored `cropped_rows`.
    """
    if "protocol" not in settings:  # an exploration, whose settings have not changed
        return settings
    protocol = settings["protocol"]
    if format_version == 1 and get_family(settings["env"]) == MAZE:
        protocol = protocol | {"cropped_rows": [0, 0]}
    elif format_version == 1:
        protocol = protocol | {"pooled_frames": min(protocol["pooled_frames"], protocol["skip"])}
    if fast := settings.get("fast"):
        settings = settings | {"fast": fast | {"practice": _ADDED_PRACTICE_SETTINGS | fast["practice"]}}
    return _ADDED_TRAIN_SETTINGS | settings | {"protocol": protocol}


def migrate_state(component: str, state: dict[str, Tensor], format_version: int) -> dict[str, Tensor]:
    """Return the `state` that `format_version` stored for `component` in the current format."""
    if component == "tracker":
        return _build_statistics_defaults(num_envs=len(state["lengths"]) - 1) | state
    if component == "games":  # some format 2 checkpoints hold the burn-in steps here, and they are optional
        return {key: tensor for key, tensor in state.items() if not key.startswith("burn_in/")}
    if component == "bonus" and "model.pixels.mean" in state and "scenes.sizes" in state:
        return _convert_coex_mean_image(state)
    # An `ObservationNormalizer` without the flag marked its statistics as frozen by a sample count of 0.
    prefixes = [key.removesuffix("spread") for key in state if key.endswith(".spread")]
    frozen_prefixes = [prefix for prefix in prefixes if state.get(f"{prefix}moments.count") == 0]
    return state | {f"{prefix}is_frozen": torch.tensor(True) for prefix in frozen_prefixes}


def _convert_coex_mean_image(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """CoEX's model held the running moments of all images, whose mean is now the one row of a shared background."""
    totals, counts = state["model.pixels.total"].flatten()[None], state["model.pixels.count"].round().long()[None]
    kept = {key: tensor for key, tensor in state.items() if not key.startswith("model.pixels.")}
    return kept | {"backgrounds.totals": totals, "backgrounds.counts": counts}


def _build_statistics_defaults(num_envs: int) -> dict[str, Tensor]:
    """Release 0.1 did not track the highest mean score, nor release 0.2 the length and the rooms of each episode."""
    return {
        "highest_mean": torch.zeros(0, dtype=torch.float64),
        "recent_step_counts": torch.zeros(0, dtype=torch.int64),
        "recent_room_counts": torch.zeros(0, dtype=torch.int64),
        "episode_room_ids": torch.full((num_envs,), UNRECORDED_ROOMS),
        "episode_room_counts": torch.ones(num_envs, dtype=torch.int64),
    }
