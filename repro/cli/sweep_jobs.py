"""Expansion of a sweep's overrides into one list of overrides per job."""

from collections.abc import Sequence
from itertools import islice, product
from pathlib import Path

from hydra.core.override_parser.types import Override, RangeSweep

from repro import paths
from repro.config.naming import format_label, hash_settings, sanitize_name
from repro.config.overrides import (
    index_overrides,
    parse_overrides,
    quote_value,
    split_path_overrides,
    translate_hydra_errors,
)
from repro.errors import SettingError

MAX_SWEEP_JOBS = 10_000


def expand_sweep(overrides: Sequence[str]) -> list[list[str]]:
    """Return the overrides of each combination of `key=a,b` and `key=range(...)`.

    If `overrides` has `out=`, each job gets a subdirectory that is named after its swept values.
    """
    overrides, path_values = split_path_overrides(overrides)
    output_directory = path_values.pop("out", None)
    overrides = [_quote_python_files(override) for override in overrides]
    for key, value in path_values.items():
        value = value or "null"
        choices = [value] if key == "demos" and value.startswith("[") else value.split(",")
        overrides.append(f"{key}={','.join(map(quote_value, choices))}")
    parsed = {override.get_key_element(): override for override in parse_overrides(overrides)}
    swept = {key: override for key, override in parsed.items() if override.is_sweep_override()}
    jobs = []
    with translate_hydra_errors(overrides):
        _check_sweep_size(list(swept.values()))
        fixed = {key: override.get_value_element_as_str() for key, override in parsed.items() if key not in swept}
        for combination in product(*(override.sweep_string_iterator() for override in swept.values())):
            swept_values = dict(zip(swept, combination, strict=True))
            jobs.append([f"{key}={(fixed | swept_values)[key]}" for key in parsed])
            if output_directory:
                jobs[-1].append(f"out={Path(output_directory) / format_label(swept_values)}")
    return jobs


def get_sweep_directory(command: str, overrides: Sequence[str]) -> Path:
    """Return the directory for the outputs of the whole sweep: its report, and its launcher's logs."""
    overrides, path_values = split_path_overrides(overrides)
    values = index_overrides(overrides) | path_values
    name = sanitize_name("-".join(filter(None, ["sweep", command, values.get("paper"), values.get("env")])))
    return Path(values.get("out") or paths.RUNS / f"{name}-{hash_settings(values)}").expanduser()


def _check_sweep_size(swept_overrides: Sequence[Override]) -> None:
    """Raise if `swept_overrides` have more than `MAX_SWEEP_JOBS` combinations, without enumerating them."""
    job_count = 1
    for override in swept_overrides:
        sweep = override.value()
        if not override.is_discrete_sweep():
            raise SettingError(f"{override.input_line} is a continuous sweep. List its values, or use range().")
        if isinstance(sweep, RangeSweep) and not sweep.step:
            raise SettingError(f"{override.input_line} has a step of 0.")
        values = sweep.range() if isinstance(sweep, RangeSweep) else override.sweep_iterator()
        job_count *= len(list(islice(values, MAX_SWEEP_JOBS + 1)))
        if job_count > MAX_SWEEP_JOBS:
            description = " ".join(str(override.input_line)[:80] for override in swept_overrides)
            raise SettingError(f"`{description}` exceeds the limit of {MAX_SWEEP_JOBS:,} jobs in a sweep.")


def _quote_python_files(override: str) -> str:
    """Quote the Python files among the values of `bonus=` or `env=`. Return any other override unchanged."""
    key, _, value = override.partition("=")
    if key not in ("bonus", "env"):
        return override
    return f"{key}=" + ",".join(quote_value(item) if item.endswith(".py") else item for item in value.split(","))
