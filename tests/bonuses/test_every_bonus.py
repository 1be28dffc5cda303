"""Every built-in bonus trains and resumes exactly."""

from itertools import cycle

import pytest
from support import TINY_ITERATION_FRAMES, TINY_RUN_OVERRIDES, assert_same_state, read_progress

from repro import paths

BONUSES = [name for name in paths.list_config_names("bonus") if name not in ("none", "own")]
LEARNERS = ["ppo", "a2c", "dqn learner.replay_steps=48 learner.batch_size=4"]


@pytest.mark.parametrize(("bonus", "learner"), list(zip(BONUSES, cycle(LEARNERS), strict=False)))
def test_resumed_run_matches_uninterrupted_run(bonus, learner, run_cli):
    command = f"train paper=none recipe=maze {TINY_RUN_OVERRIDES} bonus={bonus} learner={learner}"
    run_cli(f"{command} frames={4 * TINY_ITERATION_FRAMES} out=uninterrupted")
    for iterations in (3, 4):
        run_cli(f"{command} frames={iterations * TINY_ITERATION_FRAMES} out=resumed")
    assert_same_state("uninterrupted", "resumed")
    assert float(read_progress("uninterrupted")[-1]["bonus/reward_max_per_step"]) > 0
