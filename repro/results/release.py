"""Export of a run to checkpoints/, with its curves, its command and, for a policy, its evaluations."""

import json
import re
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
import yaml

from repro import paths
from repro.config import load_settings
from repro.config.overrides import index_overrides
from repro.demonstrations.demonstration import FILE_NAME
from repro.documents import read_json
from repro.emulators.games import is_atari, selects_code
from repro.envs.protocol import apply_protocol_rules
from repro.errors import SettingError
from repro.evaluation.evaluator import EvalSettings, evaluate_checkpoint
from repro.results import published
from repro.results.overrides import build_overrides
from repro.results.scoreboard import list_playable_names
from repro.runs import checkpoint
from repro.runs.directory import IMAGE_FILES, RunDirectory, find_checkpoint
from repro.runs.progress_table import ProgressTable
from repro.runs.settings import ExploreSettings, TrainSettings
from repro.validation import validate

CURVE_ROW_COUNT = 200
MAX_BONUS_BYTES = 6_000_000
_FILE_PATTERN = (
    r"(summary|manifest|evaluation[\w-]*|(demonstrations/\d+/)?demonstration)\.json"
    r"|(policy|bonus)\.safetensors|config\.yaml|progress\.csv|map\.png"
)
_OMITTED_SUMMARY_KEYS = ("checkpoint", "out", "video", "published", "unpublished_settings")


def release_run(
    run_directory: Path,
    name: str,
    commit: str | None = None,
    eval_overrides: Sequence[str] = (),
    curve_only: bool = False,
    scores_only: bool = False,
) -> None:
    """Export `run_directory` to checkpoints/`name`. An existing release is replaced once the new one is complete.

    `commit` is recorded if the run's summary has none. `eval_overrides` are passed to each evaluation, and
    a `protocol` among them is the only one evaluated. `curve_only` omits the policy of a baseline that learned nothing.
    `scores_only` evaluates the policy and then omits it, for an additional seed.
    """
    if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise SettingError(f"name='{name}' is not a valid release name. Use letters, digits, dots and dashes.")
    if not (source := RunDirectory(run_directory)).summary.exists():
        raise SettingError(f"{run_directory} is not a run directory.")
    _require_replaceable(paths.RELEASED / name)
    with source.acquire_lock(), tempfile.TemporaryDirectory() as temporary_directory:
        source_checkpoint, staged = find_checkpoint(run_directory), RunDirectory(Path(temporary_directory, name))
        summary = read_json(source.summary)
        commit = summary.pop("commit", None) or commit or paths.get_commit()
        summary.pop("demonstration", None)
        demonstration_paths = source.list_used_demonstrations()
        settings: ExploreSettings | TrainSettings
        if source_checkpoint.metadata["command"] == "explore":
            settings = replace(validate(ExploreSettings, source_checkpoint.metadata["settings"]), out=f"runs/{name}")
        else:
            settings = validate(TrainSettings, source_checkpoint.metadata["settings"])
            settings = replace(settings, out=f"runs/{name}", demos=name if demonstration_paths else None)
        if selects_code(settings.env):
            raise SettingError(f"A run of env={settings.env} cannot be released, because that name executes code.")
        # The stored overrides can contain local paths, so they are removed from the released manifest.
        overrides = build_overrides(settings, source_checkpoint.metadata.pop("overrides", None))
        command = shlex.join(
            ["repro", source_checkpoint.metadata["command"], *overrides, f"frames={summary['frames']}"]
        )
        if curve_only or scores_only:
            has_demonstrations = isinstance(settings, ExploreSettings) or bool(demonstration_paths)
            _require_omittable(name, "--curve-only" if curve_only else "--scores-only", has_demonstrations)
        if curve_only:
            staged.path.mkdir()
        elif isinstance(settings, TrainSettings):
            _stage_policy(source_checkpoint, settings, staged.path, eval_overrides)
            if scores_only:
                for file in [staged.path / checkpoint.MANIFEST, *staged.path.glob("*.safetensors")]:
                    file.unlink()
            for index, demonstration_path in enumerate(demonstration_paths):
                (directory := staged.path / "demonstrations" / str(index)).mkdir(parents=True)
                shutil.copy(demonstration_path, directory / FILE_NAME)
        else:
            staged.path.mkdir()
            shutil.copy(run_directory / FILE_NAME, staged.path)
        if image := source.read_images().get("map"):
            (staged.path / IMAGE_FILES["map"]).write_bytes(image)
        staged.write_config(settings.to_dict())
        staged.progress.write_bytes(_downsample_rows(source.progress, summary["frames"]))
        provenance = {"command": command, "commit": commit, "seed": settings.seed}
        staged.write_summary(provenance | summary)
        _replace_release(staged.path, paths.RELEASED / name)


def _require_replaceable(target: Path) -> None:
    """Raise unless `target` is absent, or holds an earlier release and nothing else."""
    summary = RunDirectory(target).summary
    is_release = summary.is_file() and "command" in read_json(summary)
    for file in [target] if target.is_file() else sorted(target.rglob("*")):
        if not file.is_dir() and not (is_release and re.fullmatch(_FILE_PATTERN, str(file.relative_to(target)))):
            raise SettingError(f"{file} is not part of a release, and would be deleted. Move it, or use another name.")


def _replace_release(staged: Path, target: Path) -> None:
    """Copy `staged` to the file system of `target` first, so that a full disk leaves the earlier release intact."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as directory:
        copy = shutil.copytree(staged, Path(directory, "new"))
        _require_replaceable(target)
        if target.exists():
            target.rename(Path(directory, "old"))
        copy.rename(target)


def _require_omittable(name: str, option: str, has_demonstrations: bool) -> None:
    if has_demonstrations:
        raise SettingError(f"{option} would omit the demonstrations of this run. Release it without that option.")
    if name in list_playable_names():
        raise SettingError(f"name='{name}' holds a policy or demonstration, which {option} would delete.")


def _stage_policy(
    source: checkpoint.Checkpoint, settings: TrainSettings, target: Path, eval_overrides: Sequence[str]
) -> None:
    """Write the policy to `target` in float16, and evaluate that file, so that the scores are those of the release."""
    components = {"policy": {name: _cast_to_float16(tensor) for name, tensor in source.read("policy").items()}}
    if (
        source.has_component("bonus")
        and sum(tensor.nbytes for tensor in source.read("bonus").values()) < MAX_BONUS_BYTES
    ):
        components["bonus"] = source.read("bonus")
    metadata = source.metadata | {"settings": settings.to_dict()}
    checkpoint.save_checkpoint(target.parent / ".checkpoint", metadata, components).rename(target)
    output_directory = RunDirectory(target.parent / ".evaluation")
    fixed_overrides = ["backend=stock", f"checkpoint={target}", f"out={output_directory.path}"]
    for overrides in [[]] if "protocol" in index_overrides(eval_overrides) else _list_evaluation_overrides(settings):
        eval_settings = load_settings(EvalSettings, "eval", [*eval_overrides, *overrides, *fixed_overrides])
        if eval_settings.greedy:
            raise SettingError("greedy=true cannot be released: the scoreboard's evaluations sample their actions.")
        summary = evaluate_checkpoint(eval_settings, published.compare_evaluation)
        summary = {key: value for key, value in summary.items() if key not in _OMITTED_SUMMARY_KEYS}
        summary["protocol_settings"] = yaml.safe_load(output_directory.config.read_bytes())["protocol"]
        name = "-".join(["evaluation", *(override.removeprefix("protocol").replace("=", "") for override in overrides)])
        (target / f"{name}.json").write_text(json.dumps(summary) + "\n", "utf-8")


def _list_evaluation_overrides(settings: TrainSettings) -> list[list[str]]:
    """Return the overrides of each evaluation: the training protocol, `standard` for Atari, and the paper's."""
    override_lists: list[list[str]] = [[]]
    standard = apply_protocol_rules("standard", settings.protocol)
    if is_atari(settings.env) and replace(standard, name=settings.protocol.name) != settings.protocol:
        override_lists.append(["protocol=standard"])
    result, _ = published.find_closest_result(settings)
    if paper_overrides := published.get_evaluation_overrides(result or {}):
        override_lists.append(paper_overrides)
    return override_lists


def _cast_to_float16(tensor: torch.Tensor) -> torch.Tensor:
    """Cast a float32 `tensor` unless it would overflow. Counts and statistics keep their dtype."""
    return tensor.half() if tensor.dtype == torch.float32 and tensor.half().isfinite().all() else tensor


def _downsample_rows(progress_path: Path, frames: int) -> bytes:
    """Return the CSV at `progress_path` up to `frames`, with the last row and fewer than 2 * CURVE_ROW_COUNT in all."""
    table = ProgressTable.read(progress_path, frames)
    table.truncate(frames)
    rows = list(table.rows.items())
    kept_rows = rows[:: -max(len(rows) // CURVE_ROW_COUNT, 1)][::-1]
    table.rows = {row_frames: [_round_cell(cell) for cell in cells] for row_frames, cells in kept_rows}
    return table.encode().replace(b"\r\n", b"\n")


def _round_cell(cell: str) -> str:
    """Round a float with over six decimals to five significant digits, which halves the size of a curve."""
    return f"{float(cell):.5g}" if re.fullmatch(r"-?\d+\.\d{7,}(e-\d+)?", cell) else cell
