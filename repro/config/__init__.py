"""Resolution of a command's config files and `key=value` overrides into a validated settings dataclass."""

import ast
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from repro import paths
from repro.config.env_defaults import inspect_env
from repro.config.groups import check_recipe_requirements, merge_groups
from repro.config.naming import build_run_directory, format_env_label
from repro.config.overrides import (
    apply_overrides,
    index_overrides,
    parse_overrides,
    split_path_overrides,
    unquote_value,
)
from repro.documents import read_yaml
from repro.emulators.games import get_canonical_name, get_family, is_env_file, is_gymnasium, resolve_env_name
from repro.errors import SettingError, make_unknown_name_error
from repro.validation import flatten, validate

if TYPE_CHECKING:
    from repro.runs.settings import ExploreSettings, RunSettings, TrainSettings

T = TypeVar("T")
S = TypeVar("S", bound="RunSettings")


def load_settings(settings_type: type[T], command: str, overrides: Sequence[str]) -> T:
    """Return the config of `command` with `overrides` applied, as a validated `settings_type`."""
    return validate(settings_type, resolve_config(command, overrides))


def load_train_settings(overrides: Sequence[str], load_env: bool = False) -> "TrainSettings":
    """Return the validated settings of `repro train` for `overrides`, with the run directory in `out`.

    `load_env` creates a Gymnasium environment, to derive defaults from its spaces. That executes its code, so it must
    be False if `overrides` come from a stored run.
    """
    values, recipe = resolve_config("train", overrides, load_env), index_overrides(overrides).get("recipe", "paper")
    options = {group: (values.get(group) or {}).get("name", "none") for group in ("paper", "learner", "bonus")}
    check_recipe_requirements(recipe, options)
    from repro.runs.settings import TrainSettings  # imports torch, so errors in the overrides are reported first

    name_fields = {"paper": options["paper"], "env": values["env"], "learner": options["learner"]}
    name_fields |= {} if recipe == "paper" else {"recipe": recipe}
    settings = _build_run_settings(TrainSettings, "train", values, name_fields, load_env=load_env)
    if settings.curriculum:  # not in TrainSettings, so that a stored run which fails the check can still be evaluated
        settings.curriculum.check_compatibility(settings.num_envs)
    _reject_unused_overrides(settings, overrides)
    return settings


def load_explore_settings(overrides: Sequence[str]) -> "ExploreSettings":
    """Return the validated settings of `repro explore` for `overrides`, with the run directory in `out`."""
    values = resolve_config("explore", overrides)
    from repro.papers.go_explore.cells import DOMAIN_CELLS
    from repro.runs.settings import ExploreSettings

    if values["cells"] is None:
        values["cells"] = "domain" if get_family(values["env"]) in DOMAIN_CELLS else "downscaled"
    name_fields = {key: values[key] for key in ("env", "cells")}
    settings = _build_run_settings(ExploreSettings, "explore", values, name_fields, name_prefix="go-explore-")
    _reject_unused_overrides(settings, overrides)
    return settings


def resolve_config(command: str, overrides: Sequence[str], load_env: bool = False) -> dict[str, Any]:
    """Return the config of `command` with `overrides` applied, as nested dictionaries that are not yet validated."""
    # A report's labels are literal, because Hydra's grammar rejects most text.
    labels = [override for override in overrides if command == "report" and override.startswith("label.")]
    overrides, path_values = split_path_overrides([override for override in overrides if override not in labels])
    if command == "train":
        values = _resolve_train_config(overrides, load_env)
    else:
        values = apply_overrides(read_yaml(paths.get_config_file(command)), overrides, command)
    if values.get("env") is not None or (command != "eval" and "env" in values):
        values["env"] = (resolve_env_name if command in ("train", "eval") else get_canonical_name)(str(values["env"]))
    if command == "report":
        values["labels"] = index_overrides([label.removeprefix("label.") for label in labels])
    if command == "explore" and values["refit"] is None:
        # The first fit uses about 200 screens and lasts for 40M frames, which only the paper's budget exceeds.
        values["refit"] = values["budget"] == "paper"
    if unknown_keys := path_values.keys() - values.keys():
        raise make_unknown_name_error("setting", min(unknown_keys), values, f"repro {command} --help")
    return values | {key: value and str(Path(value).expanduser()) for key, value in path_values.items()}


def _resolve_train_config(overrides: Sequence[str], load_env: bool) -> dict[str, Any]:
    """Merge the groups that `overrides` select, and apply the remaining overrides. `bonus=` may be a Python file."""
    groups, values_by_key = paths.CONFIG_GROUPS["train"], index_overrides(overrides)
    options = {key: value for key, value in values_by_key.items() if key in (*groups, "env")}
    for key, value in values_by_key.items():
        if key not in options and key.lstrip("+~") in (*groups, "env") and not value.startswith("{"):
            raise SettingError(f"{key}: a config group takes no prefix. Use {key.lstrip('+~')}=NAME.")
    if "env" in options:
        options["env"] = resolve_env_name(unquote_value(options["env"]))
    derived_fields = {}
    if (bonus := unquote_value(options.get("bonus", ""))).endswith(".py"):
        if derived_keys := {key.lstrip("+~") for key in values_by_key} & {"bonus.file", "bonus.code_sha256"}:
            raise SettingError(f"{min(derived_keys)} cannot be set: it is derived from bonus={bonus}.")
        path = Path(bonus).expanduser()
        options["bonus"], derived_fields = "own", {"file": str(path), "code_sha256": hash_source_code("bonus", path)}
    elif bonus == "own":
        raise SettingError("Select a custom bonus by its file: bonus=path/to/file.py")
    for group in groups:
        if group in options and options[group] not in (names := paths.list_config_names(group)):
            known_names = ["FILE.py" if name == "own" else name for name in names]
            raise make_unknown_name_error(group, options[group], known_names)
    value_overrides = [override for override in overrides if override.partition("=")[0] not in options]
    env, env_type, env_fields = options.get("env", ""), {}, {}
    env_layer: dict[str, Any] = {}
    if load_env and is_gymnasium(env):
        env_fields = {"env_code_sha256": hash_source_code("env", Path(env))} if is_env_file(env) else {}
        env_type["env_type"], env_layer = inspect_env(env)
    values = apply_overrides(merge_groups(options | env_type, env_layer), value_overrides, "train", groups)
    if "env_code_sha256" in values:
        raise SettingError("env_code_sha256 cannot be set: it is derived from env=FILE.py.")
    values |= env_fields
    return values | {"bonus": values["bonus"] | derived_fields} if derived_fields else values


def hash_source_code(setting: str, path: Path) -> str:
    """Return the SHA-256 of the Python file `path`, the value of `setting`, ignoring comments and formatting."""
    try:
        return hashlib.sha256(ast.unparse(ast.parse(path.read_bytes(), path)).encode()).hexdigest()
    except (OSError, SyntaxError) as error:
        raise SettingError(f"Cannot read {setting}={path}: {error}") from None


def _build_run_settings(
    settings_type: type[S],
    command: str,
    values: dict[str, Any],
    name_fields: Mapping[str, str],
    name_prefix: str = "",
    load_env: bool = False,
) -> S:
    """Validate `values`. Without `out`, name the run directory after `name_fields`, budget, seed and other changes."""
    settings = validate(settings_type, values | {"out": values["out"] or ""})
    if settings.out:
        return settings
    name_fields = {**name_fields, "budget": settings.resolved_budget.name}
    defaults = resolve_config(
        command, [*(f"{key}={value}" for key, value in name_fields.items()), f"seed={settings.seed}"], load_env
    )
    differences = settings.find_differences(validate(settings_type, defaults | {"out": ""}))
    name_fields["env"] = format_env_label(settings.env, values.get("env_code_sha256"))
    base_name = name_prefix + "-".join([*name_fields.values(), f"seed{settings.seed}"])
    changes = {key: value for key, (value, _) in differences.items()}
    return replace(settings, out=str(build_run_directory(base_name, changes)))


def _reject_unused_overrides(settings: "RunSettings", overrides: Sequence[str]) -> None:
    """Raise if one of `overrides` sets a value that has no effect under `settings`."""
    overridden_keys = flatten(
        {
            key.lstrip("+~"): parse_overrides([f"key={value}"])[0].value() if value.startswith("{") else value
            for key, value in index_overrides(split_path_overrides(overrides)[0]).items()
        }
    )
    values = flatten(settings.to_dict())
    for unused in settings.find_unused():
        if unused.name in overridden_keys and values[unused.name] != unused.effective_value:
            raise SettingError(f"{unused.name}={json.dumps(values[unused.name])} has no effect: {unused.reason}.")
