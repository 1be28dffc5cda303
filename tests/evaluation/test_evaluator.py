"""`repro eval`."""

from pathlib import Path

import imageio_ffmpeg
import pytest
from support import TINY_RUN_OVERRIDES, read_summary

from repro.cli.commands import run_evaluation
from repro.errors import SettingError
from repro.results.release import release_run


@pytest.mark.slow
def test_latest_run_is_evaluated_on_ale_with_a_video(run_cli):
    run_cli(
        "train", TINY_RUN_OVERRIDES, "env=pitfall protocol.max_frames=400 policy.channels=[4,4,4] frames=96 out=runs/a"
    )
    output = run_cli("eval episodes=3 num_envs=2 video=true threads=1")
    evaluation = read_summary("runs/a/eval-3games")
    assert (evaluation["backend"], evaluation["protocol"], evaluation["frames"], len(evaluation["scores"])) == (
        "ale",
        "rnd",
        1200,
        3,
    )
    assert "human-normalized" in output
    assert imageio_ffmpeg.count_frames_and_secs("runs/a/eval-3games/best.mp4")[0] == 100
    run_cli("eval checkpoint=runs/a episodes=3 num_envs=2 threads=1 out=again")
    assert read_summary("again")["scores"] == evaluation["scores"]


def test_evaluation_is_deterministic_and_records_a_video(run_cli):
    run_cli("train", TINY_RUN_OVERRIDES, "frames=96 out=runs/a")
    assert "3 episodes of maze" in run_cli("eval episodes=3 num_envs=2 video=true threads=1")
    evaluation = read_summary("runs/a/eval-3games")
    assert (evaluation["protocol"], evaluation["frames"], len(evaluation["scores"])) == ("rnd", 120, 3)
    assert imageio_ffmpeg.count_frames_and_secs("runs/a/eval-3games/best.mp4")[0] == 10
    run_cli("eval checkpoint=runs/a episodes=3 num_envs=2 threads=1 out=again")
    assert read_summary("again")["scores"] == evaluation["scores"]


def test_protocol_override_applies_and_existing_files_are_not_overwritten(run_cli, run_cli_expecting_error):
    run_cli("train paper=none", TINY_RUN_OVERRIDES, "frames=96 out=run")
    run_cli("eval checkpoint=run episodes=2 protocol=standard")
    assert read_summary("run/eval-standard-2games")["frames"] > 80
    assert "holds a run" in run_cli_expecting_error("eval checkpoint=run out=run")
    Path("user_directory").mkdir()
    Path("user_directory/config.yaml").write_text("user content")
    assert "would be overwritten" in run_cli_expecting_error("eval checkpoint=run/checkpoint out=user_directory")


def test_checkpoint_copied_to_a_numeric_name_is_evaluated(run_cli):
    run_cli("train paper=none", TINY_RUN_OVERRIDES, "frames=96 out=run")
    max(Path("run/checkpoint").glob("[0-9]*")).rename("7")
    run_cli("eval checkpoint=7 episodes=2")
    assert read_summary("runs/eval-2games-7")["trained_frames"] == 96


@pytest.mark.slow
def test_compiled_emulator_gives_the_reference_scores(run_cli):
    run_cli(f"train paper=none {TINY_RUN_OVERRIDES} env=seaquest protocol.max_frames=1200 frames=96 out=run")
    run_cli("eval checkpoint=run episodes=3 threads=1")
    run_cli("eval checkpoint=run episodes=3 threads=1 backend=auto")
    reference, compiled = read_summary("run/eval-3games"), read_summary("run/eval-3games-auto")
    assert (reference["backend"], compiled["backend"], any(reference["scores"])) == ("ale", "vcs", True)
    assert (compiled["scores"], compiled["frames"]) == (reference["scores"], reference["frames"])
    assert "eval-3games-auto was not evaluated on a reference emulator" in run_cli("report run released=false")


def test_greedy_evaluation_is_recorded_and_is_never_the_standard_one(run_cli):
    run_cli("train paper=none", TINY_RUN_OVERRIDES, "frames=96 out=run")
    assert "greedy actions (not the standard evaluation)" in run_cli("eval checkpoint=run episodes=2 greedy=true")
    summary = read_summary("run/eval-greedy-2games")
    assert (summary["greedy"], summary["published"], summary["episode_steps_mean"]) == (True, None, 10)
    run_evaluation(["checkpoint=run", "episodes=2"], reuse_from=[Path("run/eval-greedy-2games")])
    assert read_summary("run/eval-2games")["greedy"] is False
    with pytest.raises(SettingError, match="greedy=true cannot be released"):
        release_run(Path("run"), "unused", eval_overrides=["greedy=true"])
