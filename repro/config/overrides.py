"""Parsing of `key=value` overrides in Hydra's grammar, and their application to a config."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from repro.errors import SettingError, make_unknown_name_error
from repro.validation import flatten

PATH_KEYS = ("out", "init", "checkpoint", "demos", "actions", "plan")
"""Their values are literal, because a path may contain spaces, commas and accents, which Hydra's grammar rejects."""


def index_overrides(overrides: Sequence[str]) -> dict[str, str]:
    """Return the unparsed value of each override by key. The last occurrence of a key wins."""
    return dict(override.partition("=")[::2] for override in overrides)


def is_launcher_override(override: str) -> bool:
    """Return whether `override` selects or configures a sweep's launcher."""
    return override.lstrip("+").startswith(("hydra/launcher", "hydra.launcher."))


def quote_value(value: str) -> str:
    """Return `value` as a string literal of Hydra's grammar."""
    return QuotedString(value, Quote.single).with_quotes()


def unquote_value(value: str) -> str:
    """Return `value` without its enclosing quotes, if it has any."""
    return re.sub(r"""^(['"])(.*)\1$""", r"\2", value)


def split_path_overrides(overrides: Sequence[str]) -> tuple[list[str], dict[str, str | None]]:
    """Return the overrides for Hydra's parser, and the literal values of the `PATH_KEYS`.

    The last occurrence of a key wins, so that `ARGS` can replace an override that a make target sweeps.
    """
    hydra_overrides: dict[str, str] = {}
    path_values = {}
    for override in overrides:
        key, separator, value = override.partition("=")
        if (not separator and not key.startswith("~")) or key.startswith("-") or (key == "env" and not value):
            raise SettingError(f"Cannot parse '{override}': an override has the form key=value.")
        if is_launcher_override(key):
            raise SettingError(f"{key} applies only to sweeps. Add --multirun, even for one run.")
        if key.lstrip("+").startswith("hydra"):
            raise SettingError(f"Hydra's setting '{key}' is not supported. Set the output directory with out=.")
        if key in PATH_KEYS:
            value = unquote_value(value)
            path_values[key] = None if value in ("", "null") else value
        else:
            hydra_overrides.pop(key, None)
            hydra_overrides[key] = override
    return list(hydra_overrides.values()), path_values


def parse_overrides(overrides: Sequence[str]) -> list[Override]:
    """Parse `overrides` with Hydra's parser. Raise `SettingError` on a syntax error."""
    with translate_hydra_errors(overrides):
        return OverridesParser.create().parse_overrides(list(overrides))


def apply_overrides(
    values: Mapping[str, Any], overrides: Sequence[str], command: str, group_names: Collection[str] = ()
) -> dict[str, Any]:
    """Return `values` with `overrides` applied and interpolations resolved.

    The prefixes `+`, `++` and `~` have Hydra's semantics. `hydra.compose` is ten times slower, because it also composes
    Hydra's own config. `command` and `group_names` are for the message about an unknown key.
    """
    config = OmegaConf.create(dict(values), flags={"struct": True})
    with translate_hydra_errors(overrides):
        for override in parse_overrides(overrides):
            try:
                _apply_override(config, override)
            except (ConfigAttributeError, ConfigKeyError):
                if (key := override.key_or_group).startswith("bonus.options."):
                    raise SettingError(f"An option of a custom bonus needs the prefix +: +{key}=...") from None
                known_keys = {*flatten(values), *group_names}
                raise make_unknown_name_error("setting", key, known_keys, f"repro {command} --help") from None
        resolved: Any = OmegaConf.to_container(config, resolve=True)
    return resolved


def _apply_override(config: DictConfig, override: Override) -> None:
    if override.is_sweep_override():
        raise SettingError(f"{override.input_line} has several values. To run each of them, add --multirun.")
    key, value = override.get_key_element().lstrip("+~"), override.value()
    if override.is_delete():
        if (current := OmegaConf.select(config, key)) is None:
            raise SettingError(f"Cannot apply {override.input_line}: {key} is not set.")
        if value not in (None, current):
            raise SettingError(f"Cannot apply {override.input_line}: the value of {key} is {current}.")
        parent_key, _, name = key.rpartition(".")
        with open_dict(config):
            del OmegaConf.select(config, parent_key)[name]
    elif override.is_add() and not isinstance(value, dict | list) and OmegaConf.select(config, key) is not None:
        raise SettingError(f"Cannot apply {override.input_line}: {key} already exists. Remove the prefix +.")
    else:
        OmegaConf.update(config, key, value, force_add=override.is_add() or override.is_force_add())


@contextmanager
def translate_hydra_errors(overrides: Sequence[str]) -> Iterator[None]:
    """Convert an exception from Hydra or OmegaConf into a `SettingError` that quotes `overrides`."""
    try:
        yield
    except RecursionError:
        raise SettingError("A value on the command line is nested too deeply.") from None
    except SettingError:
        raise
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise SettingError(f"Invalid overrides `{' '.join(overrides)}`: {cause}") from None
