"""Checkpoints and output directories that earlier releases stored still open, evaluate and resume."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file
from small_runs import TRAIN_PPO, TRAIN_RND
from support import ROOT, TINY_RUN_OVERRIDES, assert_same_state, read_progress, read_summary

import repro
from repro import paths
from repro.config import load_train_settings
from repro.papers.coex.backgrounds import FOREGROUND_ZERO
from repro.runs import checkpoint
from repro.runs.directory import RunDirectory, find_checkpoint
from repro.runs.outputs import LEDGER_NAME, OutputDirectory, read_kind
from repro.runs.stored_settings import read_settings

STORED = ROOT / "tests" / "stored"
TRAIN_ATARI = f"{TRAIN_PPO} env=montezuma warmup_steps=0"


@pytest.mark.parametrize(
    "name", ["1-rnd", "1-dqn", "1-coex", "1-custom-bonus", "1-backward", "1-fast", "1-explore", "2-a2c"]
)
def test_stored_run_opens_evaluates_and_resumes(name, run_cli, run_cli_expecting_error):
    stored = STORED / f"format-{name}"
    shutil.copytree(stored, "run")
    if name == "1-custom-bonus":
        shutil.copy(stored / "used-bonus.py", "disagreement.py")
    command, frames = (stored / "command.txt").read_text(), read_summary("run")["frames"]
    assert read_kind(stored) == command.split()[0]
    if command.startswith("train"):
        assert repro.load(stored).frames == frames
        run_cli("eval checkpoint=run episodes=2 threads=1 out=evaluation")
        assert read_summary("evaluation")["episodes"] == 2
    if name == "1-fast":
        shutil.copy(stored / "used-demonstration-000.json", "demo.json")
    if name in ("1-fast", "1-coex"):  # their defaults have changed, and the error lists the overrides that restore them
        shutil.copytree(stored, "sweep/seed_0")
        command += " " + run_cli_expecting_error(command, "-m out=sweep").split("`")[1]
    run_cli(command, f"frames={frames + 1} out=run")
    assert read_summary("run")["frames"] > frames
    if command.startswith("train") and name != "1-dqn":
        target_column = f"{'teacher_' * (name == '1-fast')}value/extrinsic_target_mean"
        assert all(row[target_column] for row in read_progress("run"))
        assert not any("return/" in column for column in read_progress("run")[0])


def test_coex_mean_image_becomes_the_shared_background():
    stored = load_file(paths.RELEASED / "coex-montezuma" / "bonus.safetensors")
    bonus, scene_count = repro.load("coex-montezuma").load_bonus(), len(stored["scenes.sizes"])
    images = stored["model.pixels.mean"].round().byte().expand(scene_count, -1, -1, -1)
    assert scene_count > 1
    assert bonus.backgrounds.subtract_from(images, torch.arange(scene_count)).unique().tolist() == [FOREGROUND_ZERO]


@pytest.mark.parametrize("name", paths.list_released_names("config.yaml"))
def test_release_opens_in_the_current_format(name):
    directory = paths.RELEASED / name
    assert read_kind(directory) == ("explore" if name.startswith("go-explore") else "train")
    assert read_settings(RunDirectory(directory))
    if (directory / checkpoint.MANIFEST).exists():
        assert {"commit", "overrides"} <= find_checkpoint(name).metadata.keys()


@pytest.mark.parametrize("kind", sorted(path.name for path in (STORED / "outputs-0.2.0").iterdir()))
def test_outputs_without_a_ledger_are_recognized_by_content(kind):
    """The stored page and figures are truncated to their first 256 bytes."""
    outputs = OutputDirectory(Path(shutil.copytree(STORED / "outputs-0.2.0" / kind, "stored")), kind)
    assert read_kind(outputs.path) == kind
    files = list(outputs.path.iterdir())
    for file in files:
        content = file.read_bytes()
        file.write_text("USER")
        assert not outputs.owns(file.name)
        file.write_bytes(content)
    for file in files:
        outputs.write(file.name, b"new")
    assert all(outputs.owns(file.name) for file in files)
    assert read_kind(outputs.path) == kind


def test_stored_sweep_is_recognized_by_its_runs_and_report():
    shutil.copytree(STORED / "outputs-0.2.0/report", "sweep/report")
    assert read_kind(Path("sweep")) is None
    Path("sweep/seed_0").mkdir()
    assert read_kind(Path("sweep")) == "sweep"


def test_report_written_into_a_stored_run_does_not_change_its_kind():
    run = Path(shutil.copytree(STORED / "format-1-rnd", "run"))
    OutputDirectory(run, "report").write("table.md", b"table")
    assert (run / LEDGER_NAME).exists()
    assert read_kind(run) == "train"


def test_burn_in_steps_are_removed_from_a_stored_episode_state():
    metadata = find_checkpoint(STORED / "format-2-a2c").metadata
    path = checkpoint.save_checkpoint(
        Path(), metadata, {"games": {"score": torch.ones(2), "burn_in/is_filled": torch.ones(())}}
    )
    assert list(find_checkpoint(path).read("games")) == ["score"]


def relabel_as_format_1(directory):
    for file in directory.rglob("manifest.json"):
        file.write_text(json.dumps(json.loads(file.read_bytes()) | {"format": 1}))


def copy_as_format_1(source, destination, protocol_changes):
    """Copy the files that format 1 had, with the protocol fields that it accepted and ignored."""
    for file in Path(source).rglob("*"):
        target = Path(destination, file.relative_to(source))
        if file.is_file() and not file.name.startswith("."):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(file.read_bytes())
    for file in Path(destination).rglob("manifest.json"):
        manifest = json.loads(file.read_bytes()) | {"format": 1}
        manifest["facts"]["settings"]["protocol"] |= protocol_changes
        file.write_text(json.dumps(manifest))
    config = yaml.safe_load(Path(destination, "config.yaml").read_bytes())
    config["protocol"] |= protocol_changes
    Path(destination, "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


@pytest.mark.parametrize(
    ("command", "ignored_fields"),
    [
        (f"{TRAIN_ATARI} protocol.pooled_frames=1", {"pooled_frames": 2}),
        (TRAIN_RND, {"cropped_rows": [24, 12]}),
    ],
    ids=["pooled_frames", "cropped_rows"],
)
def test_format_1_run_resumes_with_the_protocol_it_used(command, ignored_fields, run_cli):
    command += " protocol.skip=1"
    run_cli(command, "frames=24 out=expected")
    copy_as_format_1("expected", "stored", ignored_fields)
    assert find_checkpoint("stored").metadata["settings"] == find_checkpoint("expected").metadata["settings"]
    for output_directory in ("expected", "stored"):
        run_cli(command, f"frames=48 out={output_directory}")
    assert_same_state("expected", "stored")


def test_resumed_run_preserves_pooling_across_steps(run_cli):
    command = f"{TRAIN_ATARI} protocol.skip=1 protocol.pooled_frames=4"
    for stop in ("frames=48 out=uninterrupted", "frames=24 out=resumed", "frames=48 out=resumed"):
        run_cli(command, stop)
    assert_same_state("uninterrupted", "resumed")


@pytest.mark.parametrize(
    "sweep_arguments", ["", *(pytest.param(value, marks=pytest.mark.slow) for value in ("-m", "-m out=sweep"))]
)
@pytest.mark.parametrize(
    ("command", "previous_default", "current_default"),
    [
        (f"{TRAIN_ATARI} paper=coex learner=a2c bonus=coex_oracle", "streams.extrinsic.game=1.0", "game=10.0"),
        (
            f"{TRAIN_ATARI} paper=coex learner=a2c bonus=none",
            'protocol.name="standard" protocol.sticky=0.25 protocol.min_noops=0 protocol.max_noops=0',
            "protocol.sticky=0.0",
        ),
        (
            f"train {TINY_RUN_OVERRIDES.replace('warmup_steps=12', '')} bonus=custom.py",
            "warmup_steps=0",
            "warmup_steps=",
        ),
        ("explore env=maze cells=downscaled budget=smoke threads=1 video=false", "refit=true", "refit=false"),
        (f"train {TINY_RUN_OVERRIDES} paper=icm", "learner.minibatches=1", "learner.minibatches="),
    ],
    ids=["coex", "coex_protocol", "custom_bonus", "downscaled", "icm"],
)
def test_changed_default_does_not_silently_retrain(
    command, previous_default, current_default, sweep_arguments, run_cli, run_cli_expecting_error
):
    shutil.copy(ROOT / "examples/disagreement.py", "custom.py")
    command += " frames=96" + " deduplicate=false" * command.startswith("train")
    stored = Path("sweep/seed_0" if "out=" in sweep_arguments else "runs/previous-smoke-seed0-name")
    run_cli(command, previous_default, f"out={stored}")
    relabel_as_format_1(stored)
    message = run_cli_expecting_error(command, sweep_arguments)
    assert f"Add `{previous_default}` to resume it" in message
    assert current_default in message
    assert f"Resuming {stored}" in run_cli(command, previous_default, sweep_arguments)
    assert "Starting" in run_cli(command, message.split("`")[3], sweep_arguments)


def test_run_named_without_its_bonus_prefix_is_resumed(run_cli):
    command = f"{TRAIN_RND} paper=none bonus=rnd"
    stored = load_train_settings(command.split()[1:]).out.replace("runs/rnd-none-", "runs/none-")
    assert stored.startswith("runs/none-")
    run_cli(command, f"frames=96 out={stored}")
    for sweep_arguments in ("", "--multirun"):
        assert f"Resuming {stored}" in run_cli(command, "frames=96", sweep_arguments)


def test_single_command_does_not_resume_a_renamed_run(run_cli):
    command = f"{TRAIN_PPO} frames=96 deduplicate=false"
    run_cli(command)
    (directory,) = Path("runs").iterdir()
    directory.rename(f"{directory}-backup")
    assert "Starting" in run_cli(command)


def test_sweep_rejects_a_run_stored_under_previous_defaults(run_cli_expecting_error, run_cli):
    command = "explore env=maze cells=downscaled budget=smoke threads=1 video=false frames=96"
    run_cli(command, "refit=true out=sweep/seed_0")
    relabel_as_format_1(Path("sweep"))
    assert "Add `refit=true` to resume it" in run_cli_expecting_error(command, "--multirun out=sweep")
