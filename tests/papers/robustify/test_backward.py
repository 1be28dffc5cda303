from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from support import (
    DOWN,
    MAZE_SOLUTION,
    assert_same_state,
    build_test_trainer,
    make_maze_demonstration,
    read_progress,
    read_summary,
)

from repro.config import load_train_settings
from repro.demonstrations import demonstration
from repro.errors import SettingError
from repro.learners.objective import Experience, Minibatch, compute_actor_critic_loss
from repro.learners.phase_timer import PhaseTimer
from repro.papers.robustify.backward_curriculum import BackwardInputs
from repro.papers.robustify.windows import Window

MAZE = (
    "paper=robustify env=maze threads=1 precision=float32 num_envs=9 learner.rollout_steps=8 backward.burn_in_steps=3"
)
DETERMINISTIC = (
    f"{MAZE} protocol.sticky=0 protocol.max_noops=0 "
    "backward.virtual_demonstration=false backward.window_start_probability=1"
)
LENGTH = 4 * len(MAZE_SOLUTION) - 3
"""In frames. The last step ends the episode on its first."""


def test_paper_recipe_matches_the_nature_paper():
    settings = load_train_settings(["paper=robustify", "budget=paper"])
    learner, backward = settings.learner, settings.backward
    assert (settings.num_envs, round(backward.imitation.game_share * 272), settings.stop_condition[0]) == (
        272,
        16,
        10**10,
    )
    assert (learner.rollout_steps, backward.burn_in_steps, learner.epochs, learner.minibatches) == (128, 64, 4, 1)
    assert (learner.clip_range, learner.clip_values, learner.value_weight, learner.entropy_weight) == (
        0.1,
        True,
        0.25,
        1e-5,
    )
    assert (learner.optimizer.learning_rate, learner.optimizer.epsilon, learner.optimizer.l2_weight) == (
        1e-4,
        1e-6,
        1e-7,
    )
    assert (backward.window_frames, backward.success_threshold, backward.update_steps, backward.lag_frames) == (
        160,
        0.1,
        200,
        50,
    )
    assert (learner.clip_rewards, learner.end_at_life_loss, settings.streams["extrinsic"].discount) == (
        False,
        False,
        0.999,
    )


@pytest.mark.parametrize(("num_envs", "nominal", "width"), [(2048, 320, 293), (256, 320, 256), (256, 160, 128)])
def test_effective_window_width(num_envs, nominal, width):
    window = Window(10_000, num_envs, nominal)
    assert (window.width, window.last_start_frame, window.start_frames.min()) == (width, 9999, 10_000 - width)


def test_the_window_advances_with_success_and_retreats_without():
    window = Window(1000, 256, 160)
    for start in window.start_frames:
        window.record_episode(start, succeeded=True)
    window.update_position(0.1)
    assert window.last_start_frame == 999 - 115
    for start in range(1000):
        window.record_episode(start, succeeded=False)
    window.update_position(0.1)
    assert window.last_start_frame == 999 - 115 + 100
    window.update_position(0.1)
    assert window.last_start_frame == 999


def test_start_frame_stays_at_reset():
    window = Window(30, 20, 20)
    window.record_episode(10, succeeded=True)
    window.update_position(0.05)
    window.update_position(0.9)
    assert window.start_frames.tolist() == [*range(29, 19, -1), *[0] * 10]


def make_env_starting_at(frame, overrides="", demo=None):
    env = build_test_trainer(f"{DETERMINISTIC} {overrides}", [demo or make_maze_demonstration()]).collector.envs[0]
    env.curriculum.schedule.windows[0].start_frames[:] = frame
    env.reset()
    return env


def test_an_episode_starts_in_the_demonstrations_state_and_can_finish_it():
    env = make_env_starting_at(4 * 20)
    assert env.observation[:8].flatten(1).any(1).all()
    for action in MAZE_SOLUTION[20:]:
        step = env.step(torch.full((9,), action))
    assert step.game_over[:8].all()
    assert not step.from_reset.any()
    env.curriculum.schedule.windows[0].update_position(0.1)
    assert env.curriculum.schedule.windows[0].success_rates.nonzero()[0].tolist() == [80]


def test_episode_that_lags_the_demonstration_terminates():
    env = make_env_starting_at(LENGTH - 9)
    steps = [env.step(torch.zeros(9, dtype=torch.int64)) for _ in range(15)]
    assert [bool(step.game_over[0]) for step in steps] == [False] * 14 + [True]


def test_episode_lasts_a_random_time_after_the_target_and_rewards_are_scaled():
    released = demonstration.find_demonstrations(None, "montezuma")[0]
    steps = 1 + int(np.flatnonzero(released.rewards)[0])
    first_key = replace(released, actions=released.actions[:steps], rewards=released.rewards[:steps], score=100)
    env = make_env_starting_at(
        4 * steps - 4,
        "env=montezuma num_envs=200 policy.channels=[2,2,2] policy.core_width=4 protocol.color=false",
        first_key,
    )
    assert env.curriculum.reward_scale == pytest.approx(10 / (100 * np.mean(0.999 ** np.arange(steps))), rel=0.02)
    extra = env.curriculum._remaining_frames[:188].copy()
    assert (extra.min(), 20 < np.median(extra) < 55, 600 < extra.max() < 1097) == (1, True, True)
    step = env.step(torch.full((200,), released.actions[steps - 1]))
    assert step.reward[0] == pytest.approx(100 * env.curriculum.reward_scale)
    assert step.time_limit[:188].tolist() == (extra <= 4).tolist()


def test_imitation_env_replays_the_demonstration_regardless_of_actions():
    env = make_env_starting_at(LENGTH - 20, "protocol.sticky=0.9 backward.imitation.from_reset_share=1")
    for action in MAZE_SOLUTION:
        aux_inputs = env.get_aux_inputs()
        assert (aux_inputs.demo_action[-1], aux_inputs.imitation_weight.tolist()) == (action, [0] * 8 + [1])
        step = env.step(torch.full((9,), DOWN))
    assert step.score[-1] == 1
    assert aux_inputs.demo_return[-1] == pytest.approx(env.curriculum.reward_scale)


def test_imitation_targets_are_those_of_the_last_frame_of_a_step(monkeypatch):
    env = make_env_starting_at(LENGTH - 20)
    monkeypatch.setattr(
        env.curriculum, "_sample_replay", lambda: (0, 10, 5)
    )  # frames 10 to 14: RIGHT until 11, then DOWN
    env.reset(torch.arange(9))
    env.curriculum.schedule.windows[0].success_rates[[13, 14]] = 0.25, 0.5
    for last_frame, expected_weight in ((13, 0.75), (14, 0.5)):
        aux_inputs = env.get_aux_inputs()
        assert (aux_inputs.demo_action[-1], aux_inputs.imitation_weight[-1]) == (DOWN, expected_weight)
        expected_return = env.curriculum.reward_scale * 0.999 ** ((LENGTH - 1 - last_frame) / 4)
        assert float(aux_inputs.demo_return[-1]) == pytest.approx(expected_return, rel=1e-5)
        env.step(torch.zeros(9, dtype=torch.int64))


def test_logits_are_halved_at_the_start_of_the_virtual_demonstration(monkeypatch):
    env, scales = make_env_starting_at(1, "backward.hot_frames=6"), []
    monkeypatch.setattr(env.curriculum, "_sample_episode", lambda env_index: (1, 0, 10**6))
    env.reset(torch.arange(9))
    for _ in range(3):
        scales.append(float(env.get_aux_inputs().logit_scale[0]))
        env.step(torch.zeros(9, dtype=torch.int64))
    assert scales == [0.5, 0.5, 1]


def test_logits_are_halved_until_past_the_start_point():
    env, scales = make_env_starting_at(1, "backward.hot_frames=10"), []
    for _ in range(4):
        scales.append(env.get_aux_inputs().logit_scale[[0, -1]].tolist())
        env.step(torch.zeros(9, dtype=torch.int64))
    assert scales == [[0.5, 1]] * 3 + [[1, 1]]


def test_imitation_loss_matches_formula_and_ppo_is_masked(monkeypatch):
    objective = build_test_trainer(MAZE, [make_maze_demonstration()]).learner.objective
    log_probs, values, one = torch.tensor([[[0.25, 0.75]]]).log(), torch.tensor([[[1.0]]]), torch.ones(1, 1)
    monkeypatch.setattr(objective, "forward_policy", lambda *_: (log_probs, values, None))
    monkeypatch.setattr(objective._burn_in, "recompute_hidden_state", lambda *_: None)
    replayed = BackwardInputs(one, 0.5 * one, demo_return=3 * one, demo_action=0 * one.long(), is_on_policy=one == 0)
    batch = Minibatch(None, None, None, replayed, Experience(one.long(), -one, one, values / 2, values * 9), None)
    loss, _ = objective.compute_loss(batch)
    imitation = np.log(4) * 2.5 + 0.01 * 0.5 * 4 - 1e-5 * 0.562335
    assert float(loss) == pytest.approx(0.1 * 0.5 * imitation)

    on_policy_batch = batch._replace(aux_inputs=replayed._replace(is_on_policy=one == 1))
    ppo_loss, _ = compute_actor_critic_loss(objective.settings, log_probs, values, batch.experience)
    assert float(objective.compute_loss(on_policy_batch)[0] - loss) == pytest.approx(8 / 11 * float(ppo_loss))


def test_burn_in_recomputes_the_hidden_state_with_gradients():
    trainer = build_test_trainer(f"{MAZE} learner.policy_start_frames=100000", [make_maze_demonstration()])
    trainer.run_iteration(0)
    trainer.collector.collect(trainer.generator, PhaseTimer())
    expected = trainer.rollout.hidden_states[0]
    actual = trainer.learner.objective._burn_in.recompute_hidden_state(trainer.policy, torch.arange(9), 0 * expected)
    torch.testing.assert_close(actual, expected)
    assert actual.requires_grad


def test_demonstration_without_reward_is_rejected():
    with pytest.raises(SettingError, match="never scores"):
        build_test_trainer(MAZE, [demonstration.record_demonstration("maze", [1, 2], 4)])


@pytest.mark.parametrize(
    "recipe", ["backward.burn_in_steps=5 backward.update_steps=4", "recipe=fast learner.minibatches=2"]
)
def test_resumed_run_matches_uninterrupted_run_without_the_demonstration_file(recipe, run_cli):
    Path("demo.json").write_text(make_maze_demonstration().to_json())
    overrides = f"train paper=robustify env=maze budget=smoke threads=1 demos=demo.json {recipe}"
    run_cli(overrides, "frames=6000 out=whole")
    run_cli(overrides, "frames=3000 out=parts")
    Path("demo.json").unlink()
    run_cli(overrides, "frames=6000 out=parts")
    assert_same_state("whole", "parts")


@pytest.mark.slow
def test_the_start_moves_back_to_reset_and_the_policy_solves_the_maze(run_cli):
    Path("demo.json").write_text(make_maze_demonstration().to_json())
    run_cli(
        "train paper=robustify env=maze threads=1 demos=demo.json out=run frames=4e5 learner.rollout_steps=16",
        "backward.burn_in_steps=4 backward.update_steps=16 learner.optimizer.learning_rate=2e-3 protocol.color=false",
    )
    start_frames = [float(row["start/demonstration_0_frame"]) for row in read_progress("run")]
    assert start_frames[0] > LENGTH / 2
    assert min(start_frames) < 16  # the latest of 32 starts, which then fluctuates near reset
    run_cli("eval checkpoint=run episodes=100")
    assert read_summary("run/eval")["score_mean"] > 0.8


def test_run_on_the_default_demonstration_resumes_after_the_default_changes(run_cli, monkeypatch):
    original, detour = make_maze_demonstration(), demonstration.record_demonstration("maze", [0, *MAZE_SOLUTION], 4)
    for default, frames in ((original, 1), (detour, 1000)):
        monkeypatch.setattr(demonstration, "find_demonstrations", lambda *_, default=default: [default])
        run_cli(f"train {MAZE} budget=smoke frames={frames} out=run")
    assert read_summary("run")["frames"] >= 1000
    assert demonstration.load_demonstration(Path("run/used-demonstration-000.json")) == original
