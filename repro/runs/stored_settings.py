"""The settings of a stored run. Its checkpoint is authoritative, and config.yaml is a human-readable copy."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from repro.documents import read_yaml
from repro.errors import ReproError, SettingError
from repro.runs.checkpoint import FORMAT, Checkpoint, list_checkpoints
from repro.runs.directory import CONFIG, RunDirectory, encode_config
from repro.runs.display import log_info
from repro.runs.migrations.checkpoints import migrate_settings
from repro.runs.outputs import OutputDirectory, compute_digest, read_kind
from repro.runs.settings import ExploreSettings, RunSettings, TrainSettings
from repro.validation import flatten, validate

_SETTINGS_CLASSES: dict[str, type[TrainSettings | ExploreSettings]] = {
    "train": TrainSettings,
    "explore": ExploreSettings,
}


def read_settings(directory: RunDirectory) -> tuple[TrainSettings | ExploreSettings, int] | None:
    """Return the settings and the checkpointed frames of the run in `directory`, or None if it holds no run."""
    for path in reversed(list_checkpoints(directory.checkpoints)):
        with suppress(ReproError):
            metadata = Checkpoint.open(path).metadata
            return parse_settings(metadata["command"], metadata["settings"]), int(metadata["progress"]["frames"])
    kind = read_kind(directory.path)
    config = read_config(directory) if kind in _SETTINGS_CLASSES else None
    return (parse_settings(str(kind), migrate_settings(config, FORMAT)), 0) if config else None


def read_config(directory: RunDirectory) -> dict[str, Any]:
    """Parse config.yaml, if it exists. Raise if its values differ from those that a command wrote."""
    if not directory.config.exists():
        return {}
    config = _read_mapping(directory)
    digests = OutputDirectory(directory.path, read_kind(directory.path) or "").read_digests(CONFIG)
    if digests and compute_digest(encode_config(config)) not in digests:
        raise SettingError(f"{directory.config} was edited, so it no longer describes the results beside it.")
    return config


def parse_settings(command: str, values: Mapping[str, Any]) -> TrainSettings | ExploreSettings:
    """Validate `values` as the settings of `command`, which is "train" or "explore"."""
    shared = _validate_settings(command, json.dumps({**values, "seed": 0, "out": ""}, default=str))
    return replace(shared, seed=int(values["seed"]), out=str(values["out"]))


@cache
def _validate_settings(command: str, encoded: str) -> TrainSettings | ExploreSettings:
    """Cached because validation is slow, and the seeds of a sweep share their settings."""
    return validate(_SETTINGS_CLASSES[command], json.loads(encoded))


def update_config(outputs: OutputDirectory, settings: RunSettings, saved: Checkpoint | None) -> None:
    """Write `settings` to config.yaml. Raise if that would revert an edited value, and back up any other edit."""
    directory = RunDirectory(outputs.path)
    if saved and directory.config.exists():
        config, content = _read_mapping(directory), directory.config.read_bytes()
        if compute_digest(encode_config(config)) not in outputs.read_digests(CONFIG):
            _require_unedited_values(outputs, config, settings, saved)
        if content.decode("utf-8-sig", "replace").split() != encode_config(config).decode().split():
            backup_name = f"config-edited-{compute_digest(content)[:8]}.yaml"
            outputs.write(backup_name, content)
            log_info(f"The edited {directory.config} is preserved as {backup_name}.")
    outputs.overwrite(CONFIG, encode_config(settings.to_dict()))


def _require_unedited_values(
    outputs: OutputDirectory, config: Mapping[str, Any], requested: RunSettings, checkpoint: Checkpoint
) -> None:
    remedy = "It is a record, and settings are given on the command line. Undo the edit or move the file."
    trained = parse_settings(outputs.command, checkpoint.metadata["settings"])
    try:
        edited = parse_settings(outputs.command, migrate_settings(dict(config), checkpoint.format_version))
    except (SettingError, KeyError, TypeError, ValueError) as error:
        cause = f"{error} is missing." if isinstance(error, KeyError) else error
        raise SettingError(f"{outputs.path / CONFIG} was edited. {remedy}\n{cause}") from None
    # Without a ledger, a different stop condition or device may come from a resumed command that saved no checkpoint.
    has_ledger = bool(outputs.read_digests(CONFIG))
    actual, saved, current = (
        flatten(settings.to_dict()) if has_ledger else settings.get_identity()
        for settings in (edited, trained, requested)
    )
    if changes := [
        f"\n  {name}: is {actual.get(name)} in the file, and {saved.get(name)} in the checkpoint"
        for name in actual | saved
        if actual.get(name) not in (saved.get(name), current.get(name))
    ]:
        raise SettingError(f"{outputs.path / CONFIG} was edited. {remedy}{''.join(changes)}")


def _read_mapping(directory: RunDirectory) -> dict[str, Any]:
    if not isinstance(config := read_yaml(directory.config), dict):
        raise SettingError(f"{directory.config} is not a YAML mapping of settings.")
    return config
