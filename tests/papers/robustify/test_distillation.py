import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support import LEFT, MAZE_SOLUTION, RIGHT, build_test_trainer, make_maze_demonstration, read_summary

from repro.demonstrations import demonstration
from repro.demonstrations.trace import DemonstrationTrace
from repro.emulators.backends import make_emulator
from repro.envs.ram_maps import TREASURE_ROOM
from repro.papers.robustify.waypoint_curriculum import RETRY
from repro.papers.robustify.waypoints import WaypointGraph
from repro.runs.directory import find_checkpoint

FAST = "paper=robustify recipe=fast env=maze threads=1"


def make_teacher_env(overrides=""):
    trainer = build_test_trainer(f"{FAST} num_envs=16 protocol.sticky=0 {overrides}", [make_maze_demonstration()])
    return trainer.teacher.collector.envs[0]


def step_actions(env, actions):
    return [env.step(torch.full((16,), action)) for action in actions]


def test_distances_exclude_loops_of_the_demonstration():
    detour = demonstration.record_demonstration(
        "maze", [*MAZE_SOLUTION[:5], LEFT, LEFT, 0, RIGHT, RIGHT, *MAZE_SOLUTION[5:]], 4
    )
    graph = WaypointGraph(DemonstrationTrace(detour, make_emulator("maze", 1, None)), 4)
    assert graph.length == len(MAZE_SOLUTION)
    assert graph.num_waypoints == graph.length + 1 + 2


@pytest.fixture(scope="module")
def montezuma_graph():
    (released,) = demonstration.find_demonstrations(None, "montezuma")
    return WaypointGraph(DemonstrationTrace(released, make_emulator("montezuma", 1, None, threads=1)), 4)


def test_montezuma_waypoints_cover_three_levels_in_order(montezuma_graph):
    frames = montezuma_graph.last_frame_at[: montezuma_graph.length + 1]
    assert (np.diff(frames) < 0).all()
    assert (np.bincount(montezuma_graph.trace.ram[frames, 57]) > 250).tolist() == [True] * 3


def test_route_follows_the_shortest_pass_through_the_repeated_level(montezuma_graph):
    ram, frames = montezuma_graph.trace.ram, montezuma_graph.last_frame_at
    starts = 1 + np.flatnonzero((ram[:-1, 3] == TREASURE_ROOM) & (ram[1:, 3] == 1) & (ram[1:, 57] == 2))
    assert len(starts) == 4
    assert set(np.searchsorted(starts, frames[ram[frames, 57] == 2], "right") - 1) == {np.diff(starts).argmin()}


def test_route_continues_after_an_enemy_is_removed_but_not_after_an_object_reappears(montezuma_graph):
    graph = montezuma_graph
    ram = graph.trace.ram[graph.last_frame_at[[150] * 3]]
    (expected,), _ = graph.locate_waypoints(ram[:1])
    ram[1, 73] &= ram[1, 73] - 1  # clears the lowest set bit
    ram[2, 67:79] = 255
    assert (ram[1] != ram[0]).any()
    assert graph.locate_waypoints(ram)[0].tolist() == [expected, expected, -1]


def test_entering_a_room_is_no_shortcut_to_its_exit(montezuma_graph):
    """The route enters room 12 from room 13 on a sampled frame, and crosses its 19 columns."""
    graph, ram = montezuma_graph, montezuma_graph.trace.ram
    waypoints = graph.locate_waypoints(ram[(ram[:, 57] == 2) & (ram[:, 3] == 13)])[0]
    assert graph.distances[waypoints[waypoints >= 0]].min() >= 19 + np.flatnonzero(ram[graph.last_frame_at, 3] == 12)[0]


def test_approaching_and_collecting_a_jewel_that_the_demonstration_skips_is_rewarded(montezuma_graph):
    graph, released = montezuma_graph, demonstration.find_demonstrations(None, "montezuma")
    overrides = (
        "paper=robustify recipe=fast budget=smoke threads=1 protocol.sticky=0 fast.practice.states_per_waypoint=1"
    )
    env = build_test_trainer(overrides, released).teacher.collector.envs[0]
    frame = np.flatnonzero(graph.trace.ram[:, 3] == TREASURE_ROOM)[1]
    env.emulator.restore(np.arange(16), np.tile(graph.trace.get_snapshot(frame), (16, 1)))
    step_actions(env, [0, 0])
    assert env.emulator.buffers.ram[0, 44] < env.emulator.buffers.ram[0, 42] - 20
    left, right = 4, 3
    rewards = [float(step.reward[0]) for step in step_actions(env, [left, left, left, right, right])]
    assert (rewards[2], rewards[4]) == pytest.approx((0.05, -0.05))
    left_fire, steps = 12, []
    while not (steps and steps[-1].raw_reward[0]) and len(steps) < 50:
        steps += step_actions(env, [left_fire if env.emulator.buffers.ram[0, 42] < 36 else left])
    steps += step_actions(env, [0])
    assert (steps[-2].raw_reward[0], steps[-2].reward[0]) == (1000, 1)
    assert not any(step.ended[0] for step in steps)


def test_retry_starts_just_before_a_failure_and_is_not_recorded_again():
    env = make_teacher_env("fast.practice.patience_steps=2 fast.practice.retry_probability=1")
    curriculum, failures = env.curriculum, env.curriculum._failures
    curriculum._is_full_episode[:] = True
    curriculum.statistics.scores = np.zeros(16, np.int64)
    env.reset()
    step_actions(env, [*MAZE_SOLUTION[:5], *[0] * 6])
    failure_count = len(failures)
    assert failure_count > 8
    assert set(failures.distances[:failure_count]) <= set(range(len(MAZE_SOLUTION) - 5, len(MAZE_SOLUTION)))
    curriculum._is_full_episode[1:] = False
    curriculum.statistics.scores = np.zeros(1, np.int64)
    env.reset()
    assert (curriculum._start_distance[1:] == RETRY).all()
    assert (curriculum._graph.distances[curriculum._waypoint[1:]] >= len(MAZE_SOLUTION) - 6).all()
    for _ in range(12):
        env.step(torch.tensor([0] + [RIGHT] * 15))
    assert len(failures) == failure_count
    assert (curriculum.statistics.failure_rates == 1).all()


@pytest.mark.parametrize(("probability", "expected_lengths"), [(0, {4}), (1, {1, 2, 3, 4})])
def test_phase_shift_shortens_the_first_step_of_an_episode(monkeypatch, probability, expected_lengths):
    env, lengths = make_teacher_env(f"fast.practice.phase_shift_probability={probability}"), set()
    monkeypatch.setattr(env.emulator, "step_subset", lambda _, actions: lengths.add(actions.shape[1]))
    for _ in range(30):
        env.reset()
    assert lengths == expected_lengths


def test_coarse_cells_shorten_the_route_and_point_to_their_centres():
    trace = DemonstrationTrace(make_maze_demonstration(), make_emulator("maze", 1, None))
    fine, coarse = WaypointGraph(trace, 4), WaypointGraph(trace, 4, coarse_cell=(3, 5))
    assert coarse.length < fine.length / 2
    offsets = coarse.compute_features(trace.ram[:1], np.array([coarse.first_waypoint]), np.zeros(1, np.int64))[0, -6:]
    position = coarse.ram_map.locate_player(trace.ram[0])
    assert offsets[:2].astype(np.int8).tolist() == [16 * (4 - position.x), 16 * (2 - position.y)]


def test_student_ignores_the_cropped_rows():
    student = build_test_trainer(f"{FAST} num_envs=16 policy.cropped_rows=[5,2]", [make_maze_demonstration()]).policy
    observations = torch.zeros(1, 3, 1, 44, 44, dtype=torch.uint8)
    observations[0, 1, :, [0, 4, 42, 43]] = observations[0, 2, :, 5] = 255
    log_probs = student(observations, student.make_initial_state(3), torch.ones(1, 3, dtype=torch.bool))[0][0]
    assert torch.equal(log_probs[1], log_probs[0])
    assert not torch.equal(log_probs[2], log_probs[0])


def test_progress_is_rewarded_and_regression_costs_more():
    env = make_teacher_env()
    rewards = [float(step.reward[0]) for step in step_actions(env, [RIGHT, RIGHT, LEFT, 0, RIGHT])]
    assert rewards == pytest.approx([0.1, 0.1, -0.15, 0, 0.1])


def test_full_episode_is_scored_and_stalled_episode_terminates():
    env = make_teacher_env("fast.practice.patience_steps=5")
    steps = step_actions(env, [0] * 5)
    assert not steps[3].ended.any()
    assert steps[4].game_over.tolist() == [False] * 2 + [True] * 14
    last = step_actions(env, MAZE_SOLUTION)[-1]
    assert (last.ended[0], last.from_reset[0], last.score[0], env.curriculum.statistics.scores[0]) == (True, True, 1, 1)


def test_start_distance_is_sampled_by_failure_rate():
    env = make_teacher_env()
    env.curriculum.statistics.failure_rates[:] = 0
    env.curriculum.statistics.failure_rates[12] = 1
    origins = []
    for _ in range(40):
        env.reset()
        origins += env.curriculum._start_distance[2:].tolist()
        # A start replays one step, so the earliest is a step after reset.
        expected = np.minimum(env.curriculum._start_distance[2:], len(MAZE_SOLUTION) - 1)
        np.testing.assert_array_equal(env.curriculum._graph.distances[env.curriculum._waypoint[2:]], expected)
    assert origins.count(12) / len(origins) == pytest.approx(1.03 / (1 + 0.03 * len(MAZE_SOLUTION)), abs=0.06)


@pytest.mark.slow
def test_the_student_solves_the_maze_from_pixels_alone(run_cli):
    Path("demo.json").write_text(make_maze_demonstration().to_json())
    run_cli(
        f"train {FAST} demos=demo.json num_envs=128 learner.policy_start_frames=4e5",
        "fast.practice.patience_steps=12 fast.decay_frames=1e6 frames=1e6 out=run",
    )
    shutil.copytree(
        find_checkpoint("run").path,
        "alone",
        ignore=lambda _, names: set(names) - {"manifest.json", "policy.safetensors"},
    )
    run_cli("eval checkpoint=alone episodes=100 out=eval")
    assert read_summary("eval")["score_mean"] > 0.9


@pytest.mark.parametrize(("game", "recipe"), [("montezuma", "paper"), ("pitfall", "fast")])
def test_both_recipes_run_from_the_released_demonstrations(game, recipe, run_cli):
    run_cli(f"train paper=robustify recipe={recipe} env={game} budget=smoke", "threads=1 frames=1 out=run")
    assert (
        demonstration.load_demonstration(Path("run/used-demonstration-000.json"))
        == demonstration.find_demonstrations(None, game)[0]
    )
    assert read_summary("run")["rooms"] <= 2  # restored states do not count


@pytest.mark.parametrize("override", ["fast.teacher.minibatches=7", "fast.teacher.at_time_limit=bootstrap"])
def test_invalid_teacher_setting_is_rejected_by_name(override, run_cli_expecting_error):
    assert override in run_cli_expecting_error("train paper=robustify recipe=fast", override)
