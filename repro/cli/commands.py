"""The subcommands of `repro`. Each takes its `key=value` overrides and returns the exit status.

Imports are local to each function, so that help and errors in the overrides do not wait for torch to load.
"""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any

from repro import paths
from repro.config import load_explore_settings, load_settings, load_train_settings, resolve_config
from repro.config.overrides import quote_value
from repro.emulators.games import get_rom_id, list_game_names
from repro.errors import SettingError
from repro.runs.outputs import OutputDirectory
from repro.validation import PositiveInt, Seed, Skip


def run_training(overrides: Sequence[str], total_minutes: bool = False) -> int:
    """`repro train`. With `total_minutes`, a stop in minutes includes the run's earlier training time."""
    settings = load_train_settings(overrides, load_env=True)
    from repro.cli.sweep_directories import locate_run
    from repro.distributed import DistributedContext
    from repro.results.console import format_training_report
    from repro.runs.training import TrainingRunner
    from repro.runs.workers import run_worker

    if DistributedContext.from_environment().rank > 0:
        run_worker(settings)
        return 0
    settings = locate_run(settings, overrides)
    summary = TrainingRunner.execute(settings, total_minutes, overrides)
    print(format_training_report(settings, summary))
    return _get_exit_status(summary)


def run_exploration(overrides: Sequence[str], total_minutes: bool = False) -> int:
    """`repro explore`. With `total_minutes`, a stop in minutes includes the run's earlier exploration time."""
    settings = load_explore_settings(overrides)
    from repro.cli.sweep_directories import locate_run
    from repro.results.console import format_exploration_report
    from repro.runs.exploring import ExplorationRunner

    settings = locate_run(settings, overrides)
    summary = ExplorationRunner.execute(settings, total_minutes, overrides)
    if settings.video and summary["demonstration"] and not summary["stopped_by_signal"]:
        summary["video"] = _write_demonstration_video(OutputDirectory(Path(settings.out), "explore"))
    print(format_exploration_report(settings, summary))
    return _get_exit_status(summary)


def run_reproduction(arguments: Sequence[str]) -> int:
    """`repro reproduce`. An argument without `=` is the value of `name=`."""
    start_time = monotonic()
    overrides = [argument if "=" in argument else f"name={quote_value(argument)}" for argument in arguments]
    if len(names := [override for override in overrides if override.startswith("name=")]) > 1:
        raise SettingError(f"`repro reproduce` takes one name or glob, and was given {' '.join(names)}.")
    from repro.reproduce.scheduler import ReproduceSettings, run_plan

    return run_plan(load_settings(ReproduceSettings, "reproduce", overrides), start_time)


def run_evaluation(overrides: Sequence[str], reuse_from: Sequence[Path] | None = None) -> int:
    """`repro eval`. A finished evaluation with the same settings in a directory of `reuse_from` is not repeated."""
    from repro.evaluation import evaluator as evaluation
    from repro.results.console import format_evaluation_report
    from repro.results.published import compare_evaluation

    settings = load_settings(evaluation.EvalSettings, "eval", overrides)
    print(format_evaluation_report(evaluation.evaluate_checkpoint(settings, compare_evaluation, reuse_from)))
    return 0


def write_report(arguments: Sequence[str]) -> int:
    """`repro report`. Each of `arguments` is an override or a directory to search, whose name may contain `=`."""
    directories = [argument for argument in arguments if "=" not in argument or Path(argument).expanduser().is_dir()]
    overrides = [argument for argument in arguments if argument not in directories]
    values = resolve_config("report", overrides)
    from repro.results.report import write

    output_directory = Path(values.pop("out") or paths.RUNS / "report")
    print(write([Path(path).expanduser() for path in directories], output_directory, **values))
    return 0


@dataclass(frozen=True)
class DemoSettings:
    """The fields are documented in configs/commands/demo.yaml."""

    actions: str | None
    env: str
    skip: Skip
    video: bool
    seed: Seed
    out: str | None


def import_demonstration(overrides: Sequence[str]) -> int:
    """`repro demo`: replay a list of actions, and store it as a demonstration."""
    settings = load_settings(DemoSettings, "demo", overrides)
    if settings.actions is None:
        raise SettingError("actions= is required: repro demo actions=FILE env=GAME")
    from repro.demonstrations import demonstration
    from repro.demonstrations.action_list import read_actions

    actions = read_actions(Path(settings.actions), settings.skip)
    demo = demonstration.record_demonstration(settings.env, actions, settings.skip)
    outputs = OutputDirectory(Path(settings.out or paths.RUNS / f"demo-{Path(settings.actions).stem}"), "demo")
    path = outputs.path / demonstration.FILE_NAME
    if path.exists() and path.read_text("utf-8-sig", "replace") != demo.to_json():
        raise SettingError(f"{path} holds another demonstration. Choose another out=.")
    outputs.require_writable(*[demonstration.VIDEO_NAME] * settings.video)
    if not path.exists():
        outputs.write(path.name, demo.to_json().encode())
    dropped_count = len(actions) - len(demo.actions)
    dropped_note = f" The episode ended before the last {dropped_count:,}, which are dropped." if dropped_count else ""
    print(f"{len(demo.actions):,} actions score {demo.score:,} on {settings.env}.{dropped_note}")
    print(f"Written: {path}" + (f", {_write_demonstration_video(outputs)}" if settings.video else ""))
    return 0


@dataclass(frozen=True)
class VerifySettings:
    """The fields are documented in configs/commands/verify.yaml."""

    env: str
    frames: PositiveInt
    seed: Seed
    out: str | None


def run_verification(overrides: Sequence[str]) -> int:
    """`repro verify`. The exit status is 1 if the compiled emulator differs from the reference."""
    settings = load_settings(VerifySettings, "verify", overrides)
    from repro.demonstrations.demonstration import load_released_frame_actions
    from repro.emulators.games import MARIO, get_family, is_atari
    from repro.emulators.verification import atari as verify
    from repro.emulators.verification import nes as verify_nes
    from repro.runs.display import open_progress_bar

    game, frames, seed = settings.env, settings.frames, settings.seed
    if not is_atari(game) and get_family(game) != MARIO:
        raise SettingError(f"env={game} has only one emulator, so there is nothing to compare.")
    outputs, file_name = OutputDirectory(Path(settings.out), "verify") if settings.out else None, "verification.json"
    if outputs:
        outputs.require_writable(file_name)
    report: verify.Report | verify_nes.Report
    with open_progress_bar("Comparing") as report_progress:
        if is_atari(game):
            report = verify.verify(
                get_rom_id(game),
                frames,
                seed,
                demonstration_actions=load_released_frame_actions(game),
                report_progress=report_progress,
            )
        else:
            report = verify_nes.verify(game, frames, seed, load_released_frame_actions(game), report_progress)
    print(report)
    if outputs:
        outputs.write(file_name, report.to_json().encode())
    return 0 if report.exact else 1


def run_classic_study(overrides: Sequence[str], reuse_from: Sequence[Path] | None = None) -> int:
    """`repro classic`. A finished study with the same settings in a directory of `reuse_from` is not repeated."""
    from repro.classic import studies

    print(studies.run_study(load_settings(studies.ClassicSettings, "classic", overrides), reuse_from))
    return 0


def run_benchmarks(overrides: Sequence[str]) -> int:
    """`repro bench`."""
    from repro.bench import suite

    suite.run_benchmarks(load_settings(suite.BenchSettings, "bench", overrides))
    return 0


def list_options(overrides: Sequence[str]) -> int:
    """`repro list`: print the options of each config group, the games and the released names."""
    if overrides:
        raise SettingError(f"`repro list` takes no settings, and was given '{overrides[0]}'.")
    options = {group: paths.list_config_names(group) for group in paths.CONFIG_GROUPS["train"]} | {
        "env": list_game_names(),
        "checkpoint": paths.list_released_names("manifest.json"),
        "demos": paths.list_released_names("demonstration.json"),
    }
    for key, names in options.items():
        line = f"{key + '=':12}{' '.join(names)}"
        print(textwrap.fill(line, 110, subsequent_indent=" " * 12, break_on_hyphens=False))
    return 0


def _write_demonstration_video(outputs: OutputDirectory) -> str:
    """Record a video of the demonstration in `outputs`, and return its path."""
    from repro.demonstrations import demonstration
    from repro.evaluation.video import record_demonstration_video

    demo = demonstration.load_demonstration(outputs.path / demonstration.FILE_NAME)
    outputs.write(demonstration.VIDEO_NAME, record_demonstration_video(demo))
    return str(outputs.path / demonstration.VIDEO_NAME)


def _get_exit_status(summary: Mapping[str, Any]) -> int:
    return 128 + summary["stopped_by_signal"] if summary["stopped_by_signal"] else 0
