"""Selection and merging of the config groups of `repro train`. configs/README.md describes the file format."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from repro import paths
from repro.documents import read_yaml
from repro.emulators.games import get_family
from repro.errors import SettingError

_SECTION_GROUPS = ("protocol", "policy", "learner")
"""Groups whose files hold the fields of the section with the group's name."""
_ROOT_GROUPS = ("bonus", "paper", "recipe", "budget")
"""Groups whose files may set any key, in merge order."""
_RESERVED_KEYS = ("defaults", "extends", "requires", "unless", "variants", "when")


def merge_groups(explicit_options: Mapping[str, str], env_layer: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return train.yaml merged with one option of each group, before overrides and interpolation.

    `explicit_options` maps `env`, and each group that the command line names, to its value. It may also have
    the `env_type` of a Gymnasium environment, whose `env_layer` is merged after its family's file.
    """
    base = read_yaml(paths.get_config_file("train"))
    options = base["defaults"] | {"env": base["env"]} | explicit_options
    for group in ("paper", "recipe"):
        for layer in list(_read_layers(group, options[group], options)):
            options |= layer.get("defaults", {}) | explicit_options
    sections = {group: _read_option(group, options[group]) for group in _SECTION_GROUPS}
    layers = [base, sections]
    for group in _ROOT_GROUPS:
        layers += _read_layers(group, options[group], options)
    if (family := get_family(options["env"])) in paths.list_config_names("env"):
        layers += [*_read_layers("env", family, options), env_layer or {}]
    layers.sort(key=lambda layer: "budget" in layer.get("when", ()))
    if "protocol" in explicit_options:
        layers.append({"protocol": sections["protocol"]})
    config: dict[str, Any] = {}
    for layer in layers:
        config = _merge(config, {key: value for key, value in layer.items() if key not in _RESERVED_KEYS})
    return config | {"env": options["env"]}


def check_recipe_requirements(recipe: str, options: Mapping[str, str]) -> None:
    """Raise if `recipe` has `requires` conditions, and `options` (group to option) satisfies none of them."""
    conditions = _read_option("recipe", recipe).get("requires", [])
    if conditions and not any(_is_satisfied(condition, options) for condition in conditions):
        alternatives = (
            " ".join(f"{group}={'|'.join(_to_list(names))}" for group, names in condition.items())
            for condition in conditions
        )
        raise SettingError(f"recipe={recipe} requires one of: {'; '.join(alternatives)}")


@cache
def _read_option(group: str, name: str) -> dict[str, Any]:
    """Return the parsed file `group`/`name`.yaml. It is cached, so callers must not modify it."""
    return read_yaml(paths.CONFIGS / group / f"{name}.yaml") or {}


def _read_layers(group: str, name: str, options: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    """Yield the layers of the file that `group`/`name` extends, the file, and its variants that apply to `options`."""
    document = _read_option(group, name)
    if "extends" in document:
        yield from _read_layers(group, document["extends"], options)
    yield document
    for variant in document.get("variants", ()):
        is_excluded = any(_is_satisfied(condition, options) for condition in variant.get("unless", ()))
        if _is_satisfied(variant["when"], options) and not is_excluded:
            yield variant


def _is_satisfied(condition: Mapping[str, str | Sequence[str]], options: Mapping[str, str]) -> bool:
    return all(
        options.get(group) in _to_list(names) or (group == "env" and get_family(options[group]) in _to_list(names))
        for group, names in condition.items()
    )


def _to_list(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _merge(base: Any, update: Any) -> Any:
    """Merge two mappings recursively. Any other `update` replaces `base`. `OmegaConf.merge` is many times slower."""
    if not isinstance(base, dict) or not isinstance(update, dict):
        return update
    return base | {key: _merge(base.get(key), value) for key, value in update.items()}
