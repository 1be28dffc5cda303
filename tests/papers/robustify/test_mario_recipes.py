from pathlib import Path

import numpy as np
import pytest
import torch
from envs.mario_route import COIN_ROOM_ACTIONS, FLAGPOLE_ACTIONS, PIPE_ENTRY_ACTIONS
from support import build_test_trainer, read_summary

from repro.demonstrations import demonstration

SMALL = "paper=robustify env=mario budget=smoke threads=1 num_envs=2 learner.rollout_steps=4"
FAST = "recipe=fast learner.minibatches=1 fast.teacher.minibatches=1"


@pytest.fixture(scope="module")
def pipe_demonstration():
    return demonstration.record_demonstration(
        "mario", PIPE_ENTRY_ACTIONS + COIN_ROOM_ACTIONS + FLAGPOLE_ACTIONS[:2], 12
    )


@pytest.mark.parametrize("recipe", ["recipe=paper policy=student", FAST])
def test_both_recipes_train(recipe, pipe_demonstration, run_cli):
    Path("route.json").write_text(pipe_demonstration.to_json())
    run_cli("train", SMALL, recipe, "demos=route.json warmup_steps=0 frames=32 out=run")
    assert read_summary("run")["backend"] == "nes"


def test_curriculum_reaches_a_goal_within_a_level_and_does_not_stall_in_a_pipe(pipe_demonstration):
    overrides = f"{SMALL} {FAST} protocol.sticky=0 fast.practice.patience_steps=6"
    env = build_test_trainer(overrides, [pipe_demonstration]).teacher.collector.envs[0]
    for action in np.repeat(pipe_demonstration.actions, 3):
        if (step := env.step(torch.full((2,), action))).ended[0]:
            break
    assert step.score[0] == 2560
    assert step.reward[0] > 4
