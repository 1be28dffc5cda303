"""Overrides that have no effect are rejected, and are not part of a run's identity."""

import pytest
from small_runs import TRAIN_PPO
from support import TINY_RUN_OVERRIDES, assert_same_state, read_summary

from repro.config import load_explore_settings, load_train_settings, resolve_config
from repro.results.overrides import build_overrides
from repro.runs.settings import TrainSettings
from repro.runs.training import TrainingRunner
from repro.validation import validate

DQN = "learner=dqn policy=nature"
FAST = "paper=robustify recipe=fast"


@pytest.mark.parametrize(
    ("command", "override"),
    [
        ("train learner=a2c", "learner.clip_values=true"),
        ("train paper=robustify learner=a2c", "learner.clip_values=true"),
        ("train paper=curiosity", "learner.end_at_life_loss=true"),
        ("train paper=curiosity", "learner.at_time_limit=bootstrap"),
        ("train paper=curiosity", "learner.clip_rewards=false"),
        ("train paper=curiosity", "streams.extrinsic.bonus=0.1"),
        ("train paper=coex", "streams.extrinsic.weight=3"),
        ("train streams.extrinsic.game=0", "streams.extrinsic.clip=1"),
        (f"train {DQN}", "streams.extrinsic.episodic=false"),
        (f"train {DQN} bonus.discount=0.5", "streams.intrinsic.discount=0.9"),
        (f"train {DQN} learner.monte_carlo_weight=1", "learner.double=true"),
        (f"train {FAST}", "learner.value_weight=1"),
        (f"train {FAST}", "learner.clip_values=true"),
        (f"train {FAST} fast.reinforcement_weight=0", "learner.entropy_weight=0.1"),
        ("train paper=robustify", "warmup_steps=10"),
        ("train paper=robustify", "backward.burn_in_steps=129"),
        ("train paper=robustify policy=cnn", "backward.burn_in_steps=4"),
        ("train paper=robustify backward.imitation.game_share=0", "backward.imitation.weight=1"),
        ("train paper=none", "warmup_games=2"),
        ("train bonus=coex_oracle bonus.key=[scene]", "bonus.grid=5"),
        ("train bonus=coex num_envs=4", "bonus.keep_probability=0.5"),
        ("train paper=icm learner=a2c budget=paper", "bonus.keep_probability=0.5"),
        ("train paper=pixelcnn learner=dqn", "bonus.batch=32"),
        ("train protocol.stack=1", "protocol.fill_stack=true"),
        ("train budget=quick", "paper.num_envs=64"),
        ("explore cells=domain", "refit=true"),
        ("explore cells=downscaled", "refitting.proposals=5"),
    ],
)
def test_override_without_effect_is_rejected(command, override, run_cli_expecting_error):
    message = run_cli_expecting_error(command, override)
    assert message.startswith(f"{override.partition('=')[0]}=")
    assert "has no effect: " in message


def test_override_inside_a_mapping_is_rejected(run_cli_expecting_error):
    message = run_cli_expecting_error("train paper=coex streams.extrinsic={weight:3}")
    assert "streams.extrinsic.weight=3.0 has no effect" in message


@pytest.mark.parametrize(
    "overrides",
    [
        "learner=a2c learner.clip_values=false",
        "paper=robustify budget=smoke warmup_steps=0",
        "paper=curiosity streams.extrinsic.episodic=true learner.end_at_life_loss=true",
        f"{DQN} streams.intrinsic.discount=0.9",
        "budget=paper paper.num_envs=64",
    ],
)
def test_override_that_describes_the_run_is_accepted(overrides):
    load_train_settings([*overrides.split(), "out=run"])


def test_stored_run_with_unused_value_resumes_without_it(run_cli):
    overrides = [*TINY_RUN_OVERRIDES.split(), "paper=none", "learner=a2c"]
    stored = validate(
        TrainSettings, resolve_config("train", [*overrides, "learner.clip_values=true", "frames=96", "out=old"])
    )
    TrainingRunner.execute(stored)
    assert stored.get_identity() == load_train_settings(overrides).get_identity()
    assert not any("clip_values" in override for override in build_overrides(stored))
    for name in ("old", "new"):
        run_cli("train", overrides, f"frames=192 out={name}")
    assert_same_state("old", "new")


def test_warmup_steps_take_effect_without_a_bonus(run_cli):
    run_cli(TRAIN_PPO, "frames=96 out=run")
    assert read_summary("run")["warmup_frames"] == 12 * 4 * 4


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [("budget=smoke", False), ("budget=quick", False), ("budget=paper", True), ("refit=true", True)],
)
def test_downscaled_cells_are_refitted_by_default_only_at_the_papers_budget(overrides, expected):
    assert load_explore_settings(["env=pong", overrides]).refit == expected
