"""Reconstruction of the command-line overrides that resolve to a run's settings."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from repro import paths
from repro.bonuses.custom import CustomBonusSettings
from repro.config import load_explore_settings, load_train_settings
from repro.config.overrides import index_overrides
from repro.emulators.games import selects_code
from repro.errors import ReproError, SettingError
from repro.runs.settings import ExploreSettings, RunSettings, TrainSettings


def build_overrides(
    settings: ExploreSettings | TrainSettings, stored_overrides: Sequence[str] | None = None
) -> list[str]:
    """Return overrides that resolve to `settings` under the current defaults.

    `stored_overrides`, from the run's checkpoint, name its recipe and config groups. Without them, as in a run stored
    by an earlier release, these are inferred.
    """
    if isinstance(settings, ExploreSettings):
        overrides = [f"env={settings.env}", f"cells={settings.cells}", f"budget={settings.budget}"]
        stop_conditions = {"levels": settings.levels, "demo_max_frames": settings.demo_max_frames}
        overrides += [f"{name}={value}" for name, value in stop_conditions.items() if value]
        return overrides + _build_value_overrides(settings, load_explore_settings(overrides))
    overrides = [f"paper={settings.paper.name}", f"env={settings.env}", f"learner={settings.learner.name}"]
    overrides.append(f"budget={settings.budget.name}")
    if stored_overrides is None:
        overrides = _infer_groups(settings, overrides)
    else:
        stored = index_overrides(stored_overrides)
        overrides += [
            f"{group}={stored[group]}" for group in ("recipe", "bonus", "policy", "protocol") if group in stored
        ]
    resolved = _resolve_overrides(overrides)
    # Two passes, because an override also changes the settings that interpolate it.
    for _ in range(2):
        if changes := _build_value_overrides(settings, resolved):
            overrides, resolved = overrides + changes, _resolve_overrides(overrides + changes)
    if differences := settings.find_differences(resolved):
        raise ReproError(f"No overrides reproduce this run's {', '.join(differences)}.")
    return overrides


def _infer_groups(settings: TrainSettings, overrides: list[str]) -> list[str]:
    """Return `overrides` with the recipe and config groups that resolve closest to `settings`."""
    candidates = [_add_groups(settings, overrides)]
    for name in sorted(set(paths.list_config_names("recipe")) - {"paper"}):
        with suppress(SettingError):  # the recipe does not apply to this paper
            candidates.append(_add_groups(settings, [*overrides, f"recipe={name}"]))
    return min(candidates, key=lambda candidate: _compute_distance(settings, candidate[1]))[0]


def _resolve_overrides(overrides: Sequence[str]) -> TrainSettings:
    load_env = not selects_code(index_overrides(overrides)["env"])
    return load_train_settings([*overrides, "out=unused"], load_env)


def _add_groups(settings: TrainSettings, overrides: list[str]) -> tuple[list[str], TrainSettings]:
    """Return `overrides` with each config group that brings them closer to `settings`, and what they resolve to."""
    bonus = settings.bonus.name if settings.bonus else "none"
    names = {
        "bonus": settings.bonus.file if isinstance(settings.bonus, CustomBonusSettings) else bonus,
        "policy": settings.policy.name,
        "protocol": settings.protocol.name,
    }
    resolved = _resolve_overrides(overrides)
    for group, name in names.items():
        if f"{group}.name" in settings.find_differences(resolved):
            with suppress(SettingError):
                candidate = [*overrides, f"{group}={name}"]
                candidate_settings = _resolve_overrides(candidate)
                if _compute_distance(settings, candidate_settings) < _compute_distance(settings, resolved):
                    overrides, resolved = candidate, candidate_settings
    return overrides, resolved


def _compute_distance(settings: TrainSettings, resolved: TrainSettings) -> tuple[int, int]:
    """Return a sort key in which one differing config group outweighs any number of differing values."""
    differing_names = settings.find_differences(resolved)
    return sum(name.endswith(".name") for name in differing_names), len(differing_names)


def _build_value_overrides(settings: RunSettings, resolved: RunSettings) -> list[str]:
    """Return the overrides that change `resolved` into `settings`."""

    def format_value(value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))

    expected, actual = settings.get_identity(), resolved.get_identity()
    changed_names = [name for name in settings.find_differences(resolved) if name in expected]
    return [f"{'+' * (name not in actual)}{name}={format_value(expected[name])}" for name in changed_names]
