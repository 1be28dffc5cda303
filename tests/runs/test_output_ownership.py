"""A command replaces or deletes only what an earlier run of that command wrote."""

import json
import resource
import runpy
import shutil
from pathlib import Path

import pytest
from small_runs import TRAIN_PPO, TRAIN_RND
from support import MAZE_SOLUTION, ROOT, read_summary

from repro import paths
from repro.demonstrations import demonstration
from repro.errors import ReproError, SettingError
from repro.evaluation.video import record_demonstration_video
from repro.files import write_atomically
from repro.results.release import release_run
from repro.runs.directory import RunDirectory, find_checkpoint
from repro.runs.outputs import LEDGER_NAME, OutputDirectory, read_kind
from repro.runs.stored_settings import read_settings

COMMAND_OUTPUTS = {
    "report run released=false": ["report.html", "table.md", "curves.png"],
    "eval checkpoint=run episodes=2 threads=1 video=true": ["summary.json", "config.yaml", "best.mp4"],
    "demo actions=actions.txt env=maze video=true": ["demonstration.json", "demonstration.mp4"],
    "verify env=pitfall frames=100": ["verification.json"],
    "classic study=robot runs=2 steps=10": ["config.yaml", "summary.json", "table.md", "figure.png"],
    "bench parts=[counts] key_counts=[100] seconds=0.01": ["summary.json"],
    "explore env=maze threads=1 frames=200000": [
        "config.yaml",
        "summary.json",
        "progress.csv",
        "demonstration.json",
        "demonstration.mp4",
    ],
    f"{TRAIN_PPO} frames=96": ["config.yaml", "summary.json", "progress.csv"],
}


def write_user_file(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("USER")
    return Path(path)


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(command, id=name, marks=[pytest.mark.slow] * (name in ("verify", "bench", "explore")))
        for command, name in ((command, command.split()[0]) for command in COMMAND_OUTPUTS)
    ],
)
def test_command_replaces_only_its_own_outputs(command, trained_run, run_cli, run_cli_expecting_error):
    names = COMMAND_OUTPUTS[command]
    Path("actions.txt").write_text("2 2 2")
    for index, name in enumerate(names):
        file = write_user_file(f"user-{index}/{name}")
        assert "out=" in run_cli_expecting_error(command, f"out={file.parent}")
        assert file.read_text() == "USER"
    for _ in range(2):
        run_cli(command, "out=own")
    assert f"kind {command.split()[0]}" in Path("own", LEDGER_NAME).read_text().splitlines()
    for name in names:
        content = Path("own", name).read_bytes()
        file = write_user_file(f"own/{name}")
        assert "delete" not in run_cli_expecting_error(command, "out=own").lower()
        assert file.read_text() == "USER"
        file.write_bytes(content)


def test_kind_is_the_command_that_wrote_the_config():
    sweep, run, report = (OutputDirectory(Path("out"), command) for command in ("sweep", "train", "report"))
    assert read_kind(sweep.path) is None
    sweep.store_kind()
    assert read_kind(sweep.path) == "sweep"
    run.write("config.yaml", b"{}")
    report.write("table.md", b"")
    sweep.store_kind()
    assert read_kind(sweep.path) == "train"


def test_output_of_another_command_is_not_replaced():
    OutputDirectory(Path("out"), "classic").write("table.md", b"study")
    with pytest.raises(SettingError, match=r"table\.md was not written by this command"):
        OutputDirectory(Path("out"), "report").write("table.md", b"report")


def test_evaluation_deletes_only_its_own_stale_video(trained_run, run_cli):
    for video in ("true", "false"):
        run_cli(f"eval checkpoint=run episodes=2 threads=1 video={video} out=evaluation")
    assert not Path("evaluation/best.mp4").exists()
    file = write_user_file("evaluation/best.mp4")
    run_cli("eval checkpoint=run episodes=2 threads=1 out=evaluation")
    assert file.read_text() == "USER"


@pytest.mark.parametrize("name", [".summary.json.unfinished", "summary.json", "best.mp4", ".lock", LEDGER_NAME, ""])
def test_symlink_in_a_received_run_is_not_followed(name, trained_run, run_cli, run_cli_expecting_error):
    marker, link = write_user_file("outside/marker.txt"), Path("run/eval-2games", name)
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(marker.resolve() if name else marker.parent.resolve())
    (run_cli if name.endswith("unfinished") else run_cli_expecting_error)(
        "eval checkpoint=run episodes=2 threads=1 video=true"
    )
    assert [(file, file.read_text()) for file in marker.parent.iterdir()] == [(marker, "USER")]


def test_full_disk_leaves_the_old_file_and_no_video():
    file, limits = write_user_file("out/file"), resource.getrlimit(resource.RLIMIT_FSIZE)
    demo = demonstration.record_demonstration("maze", MAZE_SOLUTION, 4)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large: 'out/file'"):
            write_atomically(file, bytes(3000))
        with pytest.raises(ReproError, match="No video was written"):
            record_demonstration_video(demo)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(path, path.read_text()) for path in file.parent.iterdir()] == [(file, "USER")]


@pytest.mark.parametrize("name", ["000100/model.pt", "unfinished/draft.txt"])
def test_foreign_checkpoint_directory_is_rejected_and_preserved(name, run_cli_expecting_error):
    file = write_user_file(f"run/checkpoint/{name}")
    assert "delete" not in run_cli_expecting_error(TRAIN_RND, "frames=96 out=run").lower()
    assert file.read_text() == "USER"


def test_checkpoint_rotation_preserves_added_files(trained_run, run_cli):
    files = [write_user_file(find_checkpoint("run").path / "notes.txt"), write_user_file("run/checkpoint/7/notes.txt")]
    run_cli(TRAIN_RND, "frames=480 checkpoint_minutes=1e-9 out=run")
    assert [file.read_text() for file in files] == ["USER"] * 2
    assert len(list(Path("run/checkpoint").iterdir())) == 4


def test_checkpoint_tensors_do_not_map_their_file(trained_run):
    saved = find_checkpoint("run")
    states = [saved.read(component) for component in saved.checksums]
    assert states
    assert str(saved.path.resolve()) not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("seed: 0", "seed: 7", "seed: is 7 in the file, and 0 in the checkpoint"),
        ("name: ppo", "name: sac", "learner.name"),
        ("\nframes: 192", "\nframes: 9600", "frames: is 9600 in the file"),
        ("seed: 0", "seed: [", "not valid YAML"),
    ],
)
def test_edited_config_is_neither_reverted_nor_reported(old, new, cause, trained_run, run_cli_expecting_error):
    expected_settings, config = read_settings(RunDirectory(trained_run)), Path("run/config.yaml")
    config.write_text(edited := config.read_text().replace(old, new, 1))
    assert cause in run_cli_expecting_error(TRAIN_RND, "frames=288 out=run")
    assert config.read_text() == edited
    assert read_settings(RunDirectory(trained_run)) == expected_settings
    shutil.rmtree("run/checkpoint")
    assert "run/config.yaml" in run_cli_expecting_error("report run released=false")


def test_resume_preserves_config_comments_and_summary_keys(trained_run, run_cli):
    Path("run/config.yaml").write_text(commented := "# the baseline\n" + Path("run/config.yaml").read_text())
    Path("run/summary.json").write_text(json.dumps(read_summary("run") | {"note": "USER"}))
    run_cli(TRAIN_RND, "frames=288 out=run")
    assert [file.read_text() for file in Path("run").glob("config-edited-*.yaml")] == [commented]
    assert (read_summary("run")["note"], read_summary("run")["frames"]) == ("USER", 288)


def test_summary_lists_each_hardware_of_a_resumed_run_once(trained_run, run_cli):
    current_hardware = read_summary("run")["hardware"]
    Path("run/summary.json").write_text(json.dumps(read_summary("run") | {"hardware": "Other CPU, threads=8"}))
    for frames in (288, 576):
        run_cli(TRAIN_RND, f"frames={frames} out=run")
        summary = read_summary("run")
        assert (summary["frames"], summary["hardware"]) == (frames, f"Other CPU, threads=8; {current_hardware}")


def test_changed_demonstrations_are_rejected_on_resume(run_cli, run_cli_expecting_error):
    command = "train paper=robustify env=maze budget=smoke threads=1 warmup_steps=0 demos=demo.json out=run"
    Path("demo.json").write_text(demonstration.record_demonstration("maze", MAZE_SOLUTION, 4).to_json())
    run_cli(command, "frames=1")
    Path("demo.json").write_text(demonstration.record_demonstration("maze", [0, *MAZE_SOLUTION], 4).to_json())
    assert "add out=run demos=run" in run_cli_expecting_error(command, "frames=1")
    assert "Resuming" in run_cli(command, "frames=1 demos=run")
    assert "demos: demo.json" in Path("run/config.yaml").read_text()
    Path("demo.json").unlink()
    assert "resumes with its own copies" in run_cli(command, "frames=1")


def test_release_scripts_preserve_user_files(trained_run, monkeypatch):
    monkeypatch.setattr(paths, "RELEASED", Path("checkpoints").resolve())
    for name in ("first", "first", "second"):
        release_run(Path("run"), name, curve_only=True)
    files = [write_user_file(path) for path in ("checkpoints/first/notes.md", "runs/released/first/notes.md")]
    files.append(write_user_file("runs/released/second/progress.csv"))
    with pytest.raises(SettingError, match=r"notes\.md is not part of a release"):
        release_run(Path("run"), "first", curve_only=True)
    runpy.run_path(str(ROOT / "scripts/released_curves.py"), run_name="__main__")
    assert [file.read_text() for file in files] == ["USER"] * 3
    assert list(Path("runs/released/first").glob("events.*"))


@pytest.mark.parametrize("command", ["coex_checks.py run", "mazes.py tv", "pixelcnn_checks.py"])
def test_study_script_preserves_an_existing_figure(command, monkeypatch):
    script, *arguments = command.split()
    Path("figure.png").write_text("USER")
    monkeypatch.syspath_prepend(ROOT / "scripts/studies")
    monkeypatch.setattr("sys.argv", [script, *arguments, "figure.png"])
    with pytest.raises(SystemExit, match="would be overwritten"):
        runpy.run_path(str(ROOT / "scripts/studies" / script), run_name="__main__")
    assert Path("figure.png").read_text() == "USER"
