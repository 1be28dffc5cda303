"""`repro classic`: validate the settings, run one study and write its output directory."""

import io
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from time import perf_counter, process_time
from typing import Annotated, Any

import numpy as np
import yaml
from annotated_types import Ge, Interval

from repro import paths
from repro.classic.result import StudyResult
from repro.documents import read_yaml
from repro.errors import SettingError, make_unknown_name_error
from repro.runs.outputs import OutputDirectory
from repro.validation import PositiveInt, Seed

TABLE_FILE, FIGURE_FILE = "table.md", "figure.png"
_RUN_FILE_NAMES = ("config.yaml", "summary.json", "progress.csv", "checkpoint", TABLE_FILE, FIGURE_FILE)


@dataclass(frozen=True)
class ClassicSettings:
    """The settings of `repro classic`, which its classic.yaml describes."""

    study: str
    seed: Seed
    out: str | None
    runs: PositiveInt | None
    steps: PositiveInt | None
    arms: PositiveInt | None
    sigma: Annotated[float, Interval(ge=0, le=1e6)] | None
    levels: PositiveInt | None
    length: Annotated[PositiveInt, Ge(2)] | None
    episodes: PositiveInt | None
    env: str | None
    simulations: PositiveInt | None
    depth_frames: PositiveInt | None
    batch: PositiveInt | None
    studies: dict[str, dict[str, Any]]


def run_study(settings: ClassicSettings, reuse_from: Sequence[Path] | None = None) -> str:
    """Run `settings.study`, write its outputs, and return its Markdown tables and the output path.

    If `reuse_from` is not None, a finished study with the same settings in `settings.out` or in one of those
    directories is reused.
    """
    overrides = _get_overrides(settings)
    options = settings.studies[settings.study] | overrides
    config = {"study": settings.study, "seed": settings.seed, **options}
    suffix = "".join(f"-{key}_{value}" for key, value in overrides.items())
    output_directory = Path(settings.out or paths.RUNS / f"classic-{settings.study}-seed{settings.seed}{suffix}")
    for directory in [] if reuse_from is None else [output_directory, *reuse_from]:
        if OutputDirectory(directory, "classic").holds_result(config, "summary.json", TABLE_FILE, FIGURE_FILE):
            return f"{(directory / TABLE_FILE).read_text('utf-8')}\nReusing the finished study in {directory}."
    _require_unused_directory(output_directory, config)

    from repro.threads import configure_threads

    # The arrays are too small to benefit from more threads. This call also stops glibc from unmapping them each step.
    configure_threads(1)
    study = import_module(f"repro.classic.experiments.{settings.study}")
    start_time, start_cpu_time = perf_counter(), process_time()
    result: StudyResult = study.run_experiment(np.random.default_rng(settings.seed), **options)
    timing = {"seconds": perf_counter() - start_time, "cpu_seconds": process_time() - start_cpu_time}

    _write_outputs(output_directory, config, result, timing)
    return (
        f"{result.to_markdown()}\nWritten to {output_directory}: {TABLE_FILE}, {FIGURE_FILE}, config.yaml, summary.json"
    )


def _get_overrides(settings: ClassicSettings) -> dict[str, Any]:
    """Return the settings that differ from the selected study's defaults."""
    default_settings = yaml.safe_load(paths.get_config_file("classic").read_bytes())
    changed_settings = {key: value for key, value in asdict(settings).items() if value != default_settings[key]}
    if "studies" in changed_settings:
        raise SettingError("`studies` is a read-only list of defaults. Use the top-level setting, such as runs=10.")
    if settings.study not in settings.studies:
        raise make_unknown_name_error("study", settings.study, settings.studies)
    defaults = settings.studies[settings.study]
    if unsupported_keys := changed_settings.keys() - defaults.keys() - {"study", "seed", "out"}:
        raise SettingError(
            f"study={settings.study} does not accept {min(unsupported_keys)}=. It accepts: {', '.join(defaults)}."
        )
    return {key: changed_settings[key] for key in defaults if changed_settings.get(key, defaults[key]) != defaults[key]}


def _require_unused_directory(output_directory: Path, config: dict[str, Any]) -> None:
    """Raise if `output_directory` is not writable or holds a run whose config differs from `config`."""
    holds_run = any((output_directory / name).exists() for name in _RUN_FILE_NAMES)
    if holds_run and _read_stored_config(output_directory) != config:
        raise SettingError(
            f"{output_directory} holds another run, which this study would overwrite. Choose another out=."
        )
    OutputDirectory(output_directory, "classic").require_writable(
        "config.yaml", "summary.json", TABLE_FILE, FIGURE_FILE
    )


def _read_stored_config(output_directory: Path) -> Any:
    try:
        return read_yaml(output_directory / "config.yaml")
    except (OSError, SettingError):
        return None


def _write_outputs(
    output_directory: Path, config: dict[str, Any], result: StudyResult, timing: dict[str, float]
) -> None:
    from repro.classic.figure import plot_panels
    from repro.runs.directory import CONFIG, SUMMARY, RunDirectory, encode_config, encode_summary

    outputs = OutputDirectory(output_directory, "classic")
    plot_panels(result.panels).savefig(image := io.BytesIO(), format="png")
    with RunDirectory(output_directory).acquire_lock():
        _require_unused_directory(output_directory, config)  # another process may have written there in the meantime
        outputs.write(CONFIG, encode_config(config))
        outputs.write(SUMMARY, encode_summary(config | timing | result.summary | {"notes": result.notes}))
        outputs.write(TABLE_FILE, result.to_markdown().encode())
        outputs.write(FIGURE_FILE, image.getvalue())
