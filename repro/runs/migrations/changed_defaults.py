"""Detects a stored run that the same command produced in a release with other defaults."""

import json
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from repro.errors import SettingError
from repro.runs.settings import RunSettings, TrainSettings

_LAST_FORMAT_WITH_PREVIOUS_DEFAULTS = 1
_PREVIOUS_SCENE_THRESHOLDS = (0.06, 0.07)
_PREVIOUS_ICM_DEFAULTS = {
    "learner.minibatches": 1,
    "learner.optimizer.learning_rate": 4.5e-4,
    "bonus.optimizer.learning_rate": 4.5e-4,
}
_PREVIOUS_SMALL_RND_DEFAULTS = {
    "bonus.features": 128,
    "bonus.hidden_width": None,
    "bonus.optimizer.name": "adam",
    "bonus.optimizer.learning_rate": 2.5e-4,
    "bonus.optimizer.square_decay": 0.999,
}
_PREVIOUS_FAST_DEFAULTS = {
    "paper.frames": 80_000_000,
    "protocol.height": 84,
    "protocol.width": 84,
    "protocol.cropped_rows": [0, 0],
    "policy.cropped_rows": [0, 0],
    "learner.minibatches": 16,
    "learner.policy_start_frames": 24_000_000,
    "learner.optimizer.name": "adam",
    "learner.optimizer.learning_rate": 1.5e-3,
    "learner.optimizer.square_decay": 0.999,
    "fast.decay_frames": 80_000_000,
    "fast.teacher.epochs": 2,
    "fast.teacher.entropy_weight": 0.01,
    "fast.teacher.minibatches": 8,
    "fast.teacher.optimizer.name": "adam",
    "fast.teacher.optimizer.learning_rate": 2e-3,
    "fast.teacher.optimizer.square_decay": 0.999,
    "fast.practice.respawn_probability": 0.25,
    "fast.practice.retry_probability": 0,
    "fast.practice.phase_shift_probability": 0,
    "fast.practice.prune_route": False,
    "fast.practice.coarse_cell": None,
    "fast.practice.span_waypoints": 32,
}


def reject_changed_defaults(
    job: RunSettings, overridden_keys: Collection[str], stored: RunSettings, format_version: int, path: Path
) -> None:
    """Raise if `stored` differs from `job` only in defaults that have changed since it was saved."""
    if format_version > _LAST_FORMAT_WITH_PREVIOUS_DEFAULTS or type(job) is not type(stored):
        return
    if (job.env, job.seed) != (stored.env, stored.seed) or not (differences := job.find_differences(stored)):
        return
    keys = {key.lstrip("+~") for key in overridden_keys}
    if differences.keys() <= set(_find_previous_defaults(job, keys, stored)) - keys:
        current, previous = (
            " ".join(f"{name}={_encode_value(values[index])}" for name, values in differences.items())
            for index in (0, 1)
        )
        raise SettingError(
            f"{path} holds this run with the defaults of an earlier release. "
            f"Add `{previous}` to resume it, or `{current}` to start another with the current defaults."
        )


def _find_previous_defaults(job: RunSettings, overridden_keys: set[str], stored: RunSettings) -> Iterator[str]:
    """Yield each setting whose default has changed, and whose value in `stored` may be the previous default."""
    if not isinstance(job, TrainSettings) or not isinstance(stored, TrainSettings):
        if stored.get_identity().get("refit"):
            yield "refit"
        return
    values = stored.get_identity()
    if "bonus.file" in values:
        yield "warmup_steps"
    if (stored.paper.name, stored.learner.name) == ("coex", "a2c"):
        yield from _find_matching_names(values, {"streams.extrinsic.game": 1, "streams.extrinsic.bonus": 1})
        if (stored.protocol.name, job.protocol.name) == ("standard", "noop_starts"):
            yield from (f"protocol.{name}" for name in ("name", "sticky", "min_noops", "max_noops"))
    if values.get("bonus.background") == "shared":
        yield "bonus.background"
    if values.get("bonus.scene_threshold") in _PREVIOUS_SCENE_THRESHOLDS:
        yield "bonus.scene_threshold"
    if (stored.paper.name, stored.learner.name) == ("icm", "a2c"):
        yield from _find_matching_names(values, _PREVIOUS_ICM_DEFAULTS)
    if (values.get("bonus.name"), values.get("bonus.features")) == ("rnd", 128):
        yield from _find_matching_names(values, _PREVIOUS_SMALL_RND_DEFAULTS)
    if stored.paper.name in ("coex", "pixelcnn") and (stored.protocol.height, job.protocol.height) == (48, 60):
        yield from ("bonus.convolutions", *(f"protocol.{name}" for name in ("name", "max_frames", "height", "width")))
    if values.get("fast.practice.prune_route") is False:
        yield from _find_matching_names(values, _PREVIOUS_FAST_DEFAULTS)
    if stored.protocol.pooled_frames == stored.protocol.skip < job.protocol.pooled_frames:
        yield "protocol.pooled_frames"
    if "protocol" in overridden_keys:
        yield from (f"protocol.{name}" for name in ("max_frames", "height", "width", "stack"))


def _find_matching_names(values: Mapping[str, Any], expected: Mapping[str, Any]) -> Iterator[str]:
    return (name for name, value in expected.items() if values.get(name) == value)


def _encode_value(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))
