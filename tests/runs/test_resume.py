"""Starting, stopping and resuming a run."""

import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from small_runs import TRAIN_PPO, TRAIN_RND
from support import TINY_ITERATION_FRAMES, TINY_RUN_OVERRIDES, assert_same_state, read_progress, read_summary
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from repro.cli import main
from repro.runs.directory import RunDirectory, find_checkpoint
from repro.runs.display import format_count, format_duration
from repro.runs.logger import MetricLogger
from repro.runs.training import TrainingRunner

TRAIN_ATARI = f"{TRAIN_RND} protocol.max_frames=60"
SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(TRAIN_RND, id="rnd"),
        pytest.param(f"{TRAIN_RND} policy=gru learner.at_time_limit=bootstrap", id="gru"),
        pytest.param(f"train {TINY_RUN_OVERRIDES} learner=a2c bonus=dynamics", id="a2c"),
        pytest.param(f"{TRAIN_PPO} learner.shuffle=true", id="shuffle"),
        pytest.param(f"{TRAIN_ATARI} env=montezuma backend=ale", id="ale", marks=pytest.mark.slow),
        pytest.param(f"{TRAIN_ATARI} env=pitfall backend=vcs", id="vcs"),
    ],
)
def test_resumed_run_matches_uninterrupted_run(command, run_cli):
    run_cli(command, f"frames={5 * TINY_ITERATION_FRAMES} out=uninterrupted")
    for iteration_count in (2, 5):
        run_cli(command, f"frames={iteration_count * TINY_ITERATION_FRAMES} out=resumed")
    assert_same_state("uninterrupted", "resumed")
    assert read_summary("resumed")["frames"] == 5 * TINY_ITERATION_FRAMES
    assert read_summary("resumed")["episodes"] > 0


def test_console_summary_reports_the_throughput_of_the_current_command(run_cli):
    command = f"{TRAIN_ATARI} env=montezuma backend=ale deduplicate=false out=run"
    run_cli(command, f"frames={TINY_ITERATION_FRAMES}")
    manifest_path = find_checkpoint("run").path / "manifest.json"
    manifest = json.loads(manifest_path.read_text())
    manifest["facts"]["progress"]["seconds"] = earlier_seconds = 1e6
    manifest_path.write_text(json.dumps(manifest))
    output = run_cli(command, f"frames={2 * TINY_ITERATION_FRAMES}")
    expected_rate = TINY_ITERATION_FRAMES / (read_summary("run")["seconds"] - earlier_seconds)
    assert f"({format_count(expected_rate)} frames/s;" in output
    assert f"would take {format_duration(1_966_080_000 / expected_rate)} here" in output
    assert "would take" not in run_cli(command, f"frames={2 * TINY_ITERATION_FRAMES}")


def test_default_run_directory_has_the_documented_files(run_cli):
    output = run_cli(TRAIN_RND, "frames=384")
    (directory,) = Path("runs").iterdir()
    assert directory.name.startswith("rnd-maze-ppo-smoke-seed0-")
    assert "384 frames" in output
    assert {"config.yaml", "map.png", "clip.gif"} <= {file.name for file in directory.iterdir()}
    values = read_summary(directory)
    assert (values["frames"], values["warmup_frames"], values["backend"]) == (384, 12 * 4 * 4, "maze")
    assert values["frames_per_second"] == pytest.approx(384 / values["seconds"])
    assert next(iter(read_progress(directory)[0])) == "frames"
    events = EventAccumulator(str(directory)).Reload()
    assert [event.step for event in events.Scalars("bonus/raw_per_step")] == [96, 192, 288, 384]
    expected_tags = {"score/mean_points", "exploration/rooms_count", "time/update_seconds_per_rollout"}
    assert expected_tags <= set(events.Tags()["scalars"])


def test_rows_logged_after_the_checkpoint_are_not_duplicated(trained_run, run_cli):
    shutil.rmtree(find_checkpoint(trained_run).path)
    run_cli(TRAIN_RND, "frames=288 out=run")
    assert [int(row["frames"]) for row in read_progress("run")] == [96, 192, 288]


def test_changed_settings_are_rejected_by_name(trained_run, run_cli_expecting_error):
    message = run_cli_expecting_error(TRAIN_RND, "learner.clip_range=0.2 out=run")
    assert "learner.clip_range: was 0.1, is now 0.2" in message
    assert "holds a run of `repro train`" in run_cli_expecting_error("explore env=maze out=run")


def test_changing_the_backend_restarts_episodes(run_cli):
    command = f"{TRAIN_ATARI} env=pitfall out=run"
    run_cli(command, "backend=vcs frames=96")
    assert "every episode restarts" in run_cli(command, "backend=ale frames=192")
    assert "episode restarts" not in run_cli(command, "frames=288")
    assert (read_summary("run")["backend"], read_summary("run")["frames"]) == ("ale", 288)


def test_init_loads_trained_weights(trained_run, run_cli, run_cli_expecting_error):
    run_cli(TRAIN_RND, "frames=96 seed=1 init=run learner.policy_start_frames=1000 out=second")
    torch.testing.assert_close(*(find_checkpoint(run).read("policy") for run in ("run", "second")), rtol=0, atol=0)
    assert "does not fit" in run_cli_expecting_error(TRAIN_RND, "policy=gru init=run out=third")


def test_locked_run_directory_is_rejected(trained_run, run_cli_expecting_error):
    with RunDirectory(trained_run).acquire_lock():
        assert "in use by another process" in run_cli_expecting_error(TRAIN_RND, "out=run")


@pytest.mark.parametrize("signal_number", SIGNALS)
def test_signal_saves_the_run_after_the_current_iteration(signal_number, trained_run, monkeypatch, capsys):
    add_row = MetricLogger.add_row

    def add_row_then_signal(logger, frames, values):
        add_row(logger, frames, values)
        if frames == 192:
            signal.raise_signal(signal_number)

    monkeypatch.setattr(MetricLogger, "add_row", add_row_then_signal)
    previous_handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under `nohup`
    try:
        assert main(f"{TRAIN_RND} frames=960 out=interrupted".split()) == 128 + signal_number
    finally:
        signal.signal(signal.SIGHUP, previous_handler)
    assert "interrupted and saved" in capsys.readouterr().out
    assert read_summary("interrupted")["frames"] == 192
    assert_same_state("interrupted", trained_run)


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", SIGNALS)
def test_signal_to_a_running_process_saves_the_run(signal_number, run_cli, run_cli_expecting_error, wait_until):
    command = f"{TRAIN_RND} minutes=5 out=run"
    with subprocess.Popen(
        [sys.executable, "-m", "repro", *command.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # the tests may run under `nohup`
    ) as process:
        wait_until(lambda: process.poll() is not None or (Path("run/progress.csv").exists() and read_progress("run")))
        message = run_cli_expecting_error(command)
        process.send_signal(signal_number)
        output = process.communicate()[0]
    assert "in use by another process" in message
    assert process.returncode == 128 + signal_number
    assert "interrupted and saved" in output
    assert "Traceback" not in output
    frames = read_summary("run")["frames"]
    assert frames == int(read_progress("run")[-1]["frames"]) > 0
    run_cli(TRAIN_RND, f"frames={frames} out=uninterrupted")
    assert_same_state("run", "uninterrupted")


def test_progress_of_a_resumed_run_is_a_fraction_of_all_its_frames(run_cli, monkeypatch):
    run_cli(TRAIN_PPO, f"frames={3 * TINY_ITERATION_FRAMES} out=run")
    monkeypatch.setattr("repro.runs.display.LOG_INTERVAL_SECONDS", -1)
    output = run_cli(TRAIN_PPO, f"frames={5 * TINY_ITERATION_FRAMES} out=run")
    assert re.findall(r"Training (\d+)%", output) == ["80", "100"]


def test_time_left_excludes_compilation(run_cli, monkeypatch):
    run_iteration = TrainingRunner.run_iteration

    def run_ten_second_iteration(runner):
        seconds, is_compiling = runner.progress.seconds, not runner.progress.frames
        run_iteration(runner)
        runner.progress.seconds = seconds + 10 * (not is_compiling)

    monkeypatch.setattr(TrainingRunner, "run_iteration", run_ten_second_iteration)
    monkeypatch.setattr("repro.runs.display.LOG_INTERVAL_SECONDS", -1)
    output = run_cli(TRAIN_PPO, f"frames={4 * TINY_ITERATION_FRAMES} out=run")
    assert re.findall(r"Training (\d+)%.* (\d+) s left", output) == [("50", "10"), ("75", "7")]
