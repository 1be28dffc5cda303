"""End-to-end learning: PPO solves a sparse-reward corridor with an intrinsic reward, and does not without one."""

from functools import cache

import pytest
from support import read_summary

from repro.emulators import maze

CORRIDOR_LAYOUT = ("###########", "#S........#", *["#########.#"] * 7, "#########G#", "###########")
"""The goal is 16 steps from the start. A uniform random policy almost never reaches it within the limit of 24 steps."""
TRAIN_COMMAND = "train paper=rnd env=maze recipe=maze threads=1 protocol.max_frames=96"
MAX_FRAMES = 400_000
MIN_SUCCESS_RATE = 0.9


@pytest.fixture(autouse=True)
def use_corridor_layout(monkeypatch):
    monkeypatch.setitem(maze.LAYOUTS, "maze", CORRIDOR_LAYOUT)
    # The rendered images are cached by the maze's name, so other tests must not share them.
    monkeypatch.setattr(maze, "_render_state_images", cache(maze._render_state_images.__wrapped__))


def train_until_solved(run_cli, overrides):
    """Resume a run until its mean score over 100 episodes has reached MIN_SUCCESS_RATE, and return its frame count."""
    for frames in range(100_000, MAX_FRAMES + 1, 50_000):
        run_cli(f"{TRAIN_COMMAND} {overrides} frames={frames} out=bonus")
        if read_summary("bonus")["score_mean_max"] >= MIN_SUCCESS_RATE:
            return frames
    pytest.fail(f"The success rate with {overrides} stayed below {MIN_SUCCESS_RATE} for {MAX_FRAMES} frames.")


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))])
def test_count_bonus_solves_the_corridor_and_the_control_does_not(seed, run_cli):
    overrides = f"bonus=lifelong_visits seed={seed}"
    frames = train_until_solved(run_cli, overrides)
    run_cli(f"{TRAIN_COMMAND} {overrides} streams.intrinsic.weight=0 frames={frames} out=control")
    assert read_summary("control")["score_mean_max"] < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("bonus", ["noveld", "e3b", "ride", "ngu", "snd"])
def test_baseline_solves_the_corridor_and_no_bonus_does_not(bonus, run_cli):
    frames = train_until_solved(run_cli, f"paper=none bonus={bonus}")
    run_cli(f"{TRAIN_COMMAND} paper=none bonus=none frames={frames} out=control")
    assert read_summary("control")["score_mean_max"] < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_rnd_reaches_the_goal_and_the_control_does_not(seed, run_cli):
    # RND reaches the goal reliably, but on some seeds PPO does not converge to that trajectory.
    for weight, expected_best_score in ((1, 1), (0, 0)):
        run_cli(f"{TRAIN_COMMAND} seed={seed} streams.intrinsic.weight={weight} frames=100000 out=weight{weight}")
        assert read_summary(f"weight{weight}")["score_best"] == expected_best_score
