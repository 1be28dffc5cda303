"""The reproduction plan: the entries of plan.yaml, which documents their fields, and the runs that they expand to."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import MinLen
from pydantic import BeforeValidator

from repro.config import load_explore_settings, load_train_settings
from repro.config.overrides import index_overrides
from repro.documents import read_yaml
from repro.errors import SettingError, make_unknown_name_error
from repro.runs.settings import ExploreSettings, TrainSettings
from repro.validation import PositiveInt, Seed, validate

DEFAULT_PLAN = Path(__file__).with_name("plan.yaml")
MAX_RUN_COUNT = 10_000
Hardware = Literal["cpu", "gpu"]
_RESERVED_KEYS = {"seed", "frames", "minutes", "out", "threads", "device"}


def _parse_exponent_notation(value: object) -> object:
    """Return a float for a string such as `2e7`, which YAML 1.1 does not resolve as a number. Else return `value`."""
    return float(value) if isinstance(value, str) and re.fullmatch(r"\d+(\.\d*)?[eE]\+?\d+", value) else value


@dataclass(frozen=True)
class PlanEntry:
    """One entry of the plan. The header of plan.yaml documents the fields."""

    name: str
    command: str
    frames: Annotated[PositiveInt, BeforeValidator(_parse_exponent_notation)]
    seeds: Annotated[tuple[Seed, ...], MinLen(1)] = (0,)
    target: str | int | float | None = None
    hardware: Hardware | None = None
    matrix: dict[str, Annotated[list[str | int | float], MinLen(1)]] = field(default_factory=dict)

    @property
    def arguments(self) -> list[str]:
        """The subcommand and its overrides."""
        return shlex.split(self.command)[1:]


@dataclass(frozen=True)
class _PlanFile:
    entries: list[PlanEntry]


@dataclass(frozen=True)
class PlannedRun:
    """One seed of a plan entry, with its run directory."""

    entry: PlanEntry
    seed: int
    directory: Path

    @property
    def name(self) -> str:
        """The name of the run's directory."""
        return self.directory.name

    @property
    def arguments(self) -> list[str]:
        """The arguments of `repro` that start or resume this run."""
        return [*self.entry.arguments, f"seed={self.seed}", f"frames={self.entry.frames}", f"out={self.directory}"]

    @cached_property
    def settings(self) -> TrainSettings | ExploreSettings:
        """The settings that `arguments` resolve to."""
        subcommand, *overrides = self.arguments
        return (
            load_train_settings(overrides, load_env=True) if subcommand == "train" else load_explore_settings(overrides)
        )


def load_plan(path: Path = DEFAULT_PLAN) -> list[PlanEntry]:
    """Read and validate the plan at `path`. Return its entries, with each `matrix` expanded."""
    document = read_yaml(path)
    try:
        if not isinstance(document, dict):
            raise SettingError("Expected a mapping with the key 'entries'.")
        templates = validate(_PlanFile, document).entries
        run_count = sum(len(entry.seeds) * prod(map(len, entry.matrix.values())) for entry in templates)
        if run_count > MAX_RUN_COUNT:
            raise SettingError(f"It has {run_count:,} runs, and the limit is {MAX_RUN_COUNT:,}.")
        entries = [entry for template in templates for entry in _expand_matrix(template)]
        for entry in entries:
            _validate_entry(entry)
        for hardware in ("cpu", "gpu"):
            _map_names_to_arguments(entries, hardware)
    except SettingError as error:
        raise SettingError(f"The plan {path} is invalid. {error}") from None
    return entries


def select_runs(
    entries: Sequence[PlanEntry],
    hardware: Hardware,
    output_directory: Path,
    pattern: str | None = None,
    seed: int | None = None,
) -> list[PlannedRun]:
    """Return the runs for `hardware` in priority order.

    `pattern` is a glob over entry names and run directory names. `seed` replaces the seeds of every entry.
    """
    cpu_arguments = _map_names_to_arguments(entries, "cpu")
    runs = []
    for entry in _filter_by_hardware(entries, hardware):
        suffix = "" if cpu_arguments.get(entry.name, entry.arguments) == entry.arguments else "-gpu"
        for run_seed in dict.fromkeys(entry.seeds) if seed is None else [seed]:
            runs.append(PlannedRun(entry, run_seed, output_directory / f"{entry.name}{suffix}-seed{run_seed}"))
    if pattern is not None:
        names = {run.entry.name for run in runs}
        runs = [run for run in runs if fnmatchcase(run.entry.name, pattern) or fnmatchcase(run.name, pattern)]
        if not runs and not any(fnmatchcase(entry.name, pattern) for entry in entries):
            raise make_unknown_name_error("plan entry", pattern, names, "repro reproduce status=true")
    if not runs:
        raise SettingError(f"The plan has no entry{f' {pattern}' if pattern else ''} for a {hardware.upper()}.")
    return runs


def _filter_by_hardware(entries: Sequence[PlanEntry], hardware: str) -> list[PlanEntry]:
    return [entry for entry in entries if entry.hardware in (None, hardware)]


def _map_names_to_arguments(entries: Sequence[PlanEntry], hardware: str) -> dict[str, list[str]]:
    """Raise if two entries for `hardware` have one name, and so one run directory, but different commands."""
    arguments: dict[str, list[str]] = {}
    for entry in _filter_by_hardware(entries, hardware):
        if arguments.setdefault(entry.name, entry.arguments) != entry.arguments:
            raise SettingError(f"The name '{entry.name}' has two different commands for hardware={hardware}.")
    return arguments


def _expand_matrix(template: PlanEntry) -> Iterator[PlanEntry]:
    for values in product(*template.matrix.values()):
        name, command = template.name, template.command
        for key, value in zip(template.matrix, values, strict=True):
            name, command = (text.replace(f"{{{key}}}", str(value)) for text in (name, command))
        yield replace(template, name=name, command=command, matrix={})


def _validate_entry(entry: PlanEntry) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,199}", entry.name):
        raise SettingError(f"The name '{entry.name}' must have at most 200 letters, digits, '.', '-' and '_'.")
    try:
        tokens = shlex.split(entry.command)
    except ValueError as error:
        raise SettingError(f"The command of '{entry.name}' cannot be parsed: {error}.") from None
    if tokens[:2] not in (["repro", "train"], ["repro", "explore"]):
        raise SettingError(f"The command of '{entry.name}' must start with `repro train` or `repro explore`.")
    if reserved_keys := _RESERVED_KEYS & index_overrides(tokens[2:]).keys():
        raise SettingError(f"The command of '{entry.name}' has {min(reserved_keys)}=, which `repro reproduce` sets.")
