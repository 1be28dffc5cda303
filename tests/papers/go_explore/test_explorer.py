import copy
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same_state, read_progress, read_summary
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from repro.config import load_explore_settings
from repro.demonstrations import demonstration
from repro.papers.go_explore.action_tree import ROOT, ActionTree
from repro.papers.go_explore.archive import COUNTERS, DONE_KEY
from repro.papers.go_explore.cells import DomainCell
from repro.papers.go_explore.rollouts import sample_random_actions
from repro.papers.go_explore.selection import CellSampler
from repro.runs.exploring import make_explorer

SMALL_RUN_OVERRIDES = "threads=1 search.batch=12 search.rollout_steps=30"
REFIT_OVERRIDES = (
    "cells=downscaled refit=true refitting.first_steps=1000 refitting.every_steps=1500 "
    "refitting.sample_probability=0.2 refitting.proposals=30"
)


def build_explorer(overrides, iteration_count=0):
    settings = load_explore_settings(f"{SMALL_RUN_OVERRIDES} {overrides}".split())
    explorer = make_explorer(settings, settings.backend)
    for _ in range(iteration_count):
        explorer.run_iteration()
    return explorer


def convert_archive_to_dict(explorer):
    archive = explorer.archive
    return {
        key: {
            "actions": explorer.get_actions(row).tolist(),
            **{name: archive[name][row] for name in ("score", *COUNTERS)},
        }
        for row, key in enumerate(archive["key"].tolist())
    }


def merge_step_by_step(cells, start_keys, batch, keys, reset_counters):
    start_cells, improved = [copy.deepcopy(cells[key]) for key in start_keys], set()
    chosen_since_new = {key: cells[key]["chosen_since_new"] + count for key, count in Counter(start_keys).items()}
    for rollout, (start_key, trajectory) in enumerate(zip(start_keys, start_cells, strict=True)):
        score, actions, visited_keys = trajectory["score"], trajectory["actions"], {start_key}
        cells[start_key]["chosen"] += 1
        for t in np.flatnonzero(batch.valid_mask[:, rollout]):
            score, actions = score + batch.raw_reward[t, rollout], [*actions, batch.actions[t, rollout]]
            visited_keys.add(key := DONE_KEY if batch.done[t, rollout] else keys[t, rollout])
            cell = cells.setdefault(key, {"score": -np.inf, "actions": []} | dict.fromkeys(COUNTERS, 0))
            if (score, -len(actions)) > (cell["score"], -len(cell["actions"])):
                cell |= {"score": score, "actions": actions}
                improved.add(key)
                chosen_since_new[start_key] = 0
        for key in visited_keys:
            cells[key]["seen"] += 1
    for key, count in chosen_since_new.items():
        cells[key]["chosen_since_new"] = count
    for key in improved:
        cells[key] |= dict.fromkeys(reset_counters, 0)


@pytest.mark.parametrize("overrides", ["env=montezuma", "env=pitfall weights=2019", "env=seaquest refit=false"])
def test_merging_a_batch_equals_merging_step_by_step(overrides):
    explorer = build_explorer(overrides)
    expected, merge = convert_archive_to_dict(explorer), explorer.merge_rollouts

    def merge_both(start_rows, batch):
        start_keys = explorer.archive["key"][start_rows]
        keys = explorer.cells.compute_keys(start_keys, batch.ram, batch.images)
        merge_step_by_step(expected, start_keys.tolist(), batch, keys, explorer.weights.reset_on_improvement)
        merge(start_rows, batch)

    explorer.merge_rollouts = merge_both
    for _ in range(25):
        explorer.run_iteration()
        explorer.prune_tree()
    assert convert_archive_to_dict(explorer) == expected
    assert len(expected) > 30


@pytest.mark.parametrize(
    "overrides",
    [
        "env=pitfall",
        pytest.param("env=montezuma backend=ale", marks=pytest.mark.slow),
        pytest.param(f"env=frostbite {REFIT_OVERRIDES}", marks=pytest.mark.slow),
    ],
)
def test_archived_trajectories_replay_on_ale_to_their_score_and_length(overrides):
    explorer = build_explorer(overrides, iteration_count=12)
    archive = explorer.archive
    for row in {explorer.find_best_row(), archive["score"].argmin(), archive["length"].argmax()} - {0}:
        replayed = demonstration.record_demonstration(overrides.split()[0][4:], explorer.get_actions(row).tolist(), 4)
        assert (replayed.score, len(replayed.actions)) == (archive["score"][row], archive["length"][row])
    explorer.close()


def test_only_emulated_steps_count_and_episodes_end_at_the_time_limit():
    explorer = build_explorer("env=pitfall search.max_frames=40")
    assert explorer.run_iteration() == 12 * 40
    assert explorer.archive["length"][explorer.archive.find_rows(DONE_KEY)] == explorer.archive["length"].max() == 10
    assert explorer.sampler.weights[explorer.archive.find_rows(DONE_KEY)] == 0


def make_cell_key(x, keys_held=0, level=0, room=1):
    return DomainCell(keys_held, level, room, 3, x).pack()


def test_nature_weights_of_montezuma_cells():
    explorer = build_explorer("env=montezuma")
    archive = explorer.archive
    keys = [
        make_cell_key(5),
        make_cell_key(6),
        make_cell_key(7),
        make_cell_key(6, keys_held=2),
        make_cell_key(19),
        make_cell_key(0, room=2),
        make_cell_key(19, room=2),
        make_cell_key(6, level=1),
    ]
    for key in keys:
        explorer.sampler.update(archive.get_or_add_rows(np.array([key])))
    rows = archive.find_rows(keys)
    archive["seen"][rows[0]] = 3
    explorer.sampler.update(rows[:1])
    expected = [0.5 + 0.1 + 1, 1 + 0 + 0, 1 + 0.1 + 1, 1 + 0.2 + 1, 1 + 0.1 + 1, 1 + 0.1 + 1, 1 + 0.2 + 1, 10 * 2.2]
    np.testing.assert_allclose(explorer.sampler.weights[rows], expected)
    np.testing.assert_array_equal(
        CellSampler(archive, explorer.cells, explorer.weights).weights, explorer.sampler.weights
    )


def test_the_2019_weight_of_a_downscaled_cell():
    explorer = build_explorer("env=montezuma cells=downscaled refit=false weights=2019")
    explorer.archive["chosen"][0], explorer.archive["seen"][0] = 4, 9
    explorer.sampler.update(np.array([0]))
    assert explorer.sampler.weights[0] == pytest.approx(1 + 0.1 / 4.001**0.5 + 3 / 9.001**0.5 + 3e-5)


def test_cells_are_sampled_by_weight_from_a_large_archive():
    explorer = build_explorer("env=maze cells=downscaled refit=false")
    explorer.archive.get_or_add_rows(np.arange(40_000))
    explorer.archive["seen"][:] = 2**62
    explorer.archive["seen"][[7, 20_000, 39_999]] = [0, 3, 15]
    explorer.sampler.update(np.arange(len(explorer.archive)))
    counts = np.bincount(explorer.sampler.sample_rows(7000, explorer.generator))
    np.testing.assert_allclose(counts[[7, 20_000, 39_999]], [4000, 2000, 1000], rtol=0.07)


def test_actions_are_uniform_and_repeat_for_twenty_steps_on_average():
    actions = sample_random_actions(np.random.default_rng(0), 100, 2000, 18, 0.95)
    assert (actions[1:] != actions[:-1]).mean() == pytest.approx(0.05 * 17 / 18, rel=0.05)
    np.testing.assert_allclose(np.bincount(actions.ravel()) / actions.size, 1 / 18, rtol=0.2)


@given(st.integers(0, 999))
def test_pruning_keeps_exactly_the_referenced_trajectories(seed):
    generator, tree = np.random.default_rng(seed), ActionTree(5)
    for node in range(30):
        parent = generator.integers(ROOT, node)
        tree.append(1, parent=parent, parent_steps=generator.integers(1, 6), actions=[node] * 5)
    nodes = generator.integers(ROOT, 30, size=4)
    expected = [tree.get_actions(node, 3).tolist() for node in nodes]
    tree.prune_nodes(nodes)
    assert [tree.get_actions(node, 3).tolist() for node in nodes] == expected
    assert len(tree) == len({action for trajectory in expected for action in trajectory})


def test_refit_recomputes_keys_and_keeps_the_best_score():
    explorer = build_explorer(f"env=frostbite {REFIT_OVERRIDES}", iteration_count=9)
    best, scale = explorer.archive.get_rank_keys().max(), explorer.cells.scale
    assert len(explorer.archive) > 5
    while explorer.cells.scale == scale:
        explorer.run_iteration()
    archive = explorer.archive
    assert archive.get_rank_keys().max() >= best
    rows = np.flatnonzero((archive["key"] != DONE_KEY) & (archive["node"] != ROOT))
    last_actions = np.array([explorer.get_actions(row)[-1] for row in rows])
    images = explorer._render_images(explorer.emulator, archive["previous"][rows], last_actions)
    np.testing.assert_array_equal(explorer.cells.hash_images(images), archive["key"][rows])


@pytest.mark.parametrize("overrides", ["env=montezuma", f"env=maze {REFIT_OVERRIDES}"])
def test_resumed_run_matches_uninterrupted_run(overrides, run_cli):
    run_cli("explore", SMALL_RUN_OVERRIDES, overrides, "video=false frames=20000 out=uninterrupted")
    for frames in (9000, 20000):
        run_cli("explore", SMALL_RUN_OVERRIDES, overrides, f"video=false frames={frames} out=resumed")
    assert_same_state("uninterrupted", "resumed")


def test_archive_resumes_only_on_its_backend(run_cli, run_cli_expecting_error):
    overrides = "explore env=pitfall threads=1 search.batch=1 search.rollout_steps=5 video=false out=run"
    run_cli(overrides, "backend=ale frames=20")
    assert "Set backend=ale" in run_cli_expecting_error(overrides, "backend=vcs frames=40")
    assert "pitfall on ale" in run_cli(overrides, "frames=40")


def test_maze_run_writes_demonstration_map_and_video(run_cli, run_cli_expecting_error):
    output = run_cli("explore env=maze frames=4e5 out=run")
    metrics, demo = read_summary("run"), demonstration.load_demonstration(Path("run/demonstration.json"))
    assert (metrics["score_best"], metrics["score_finished"], metrics["rooms"], demo.score) == (1, 1, 4, 1)
    assert metrics["cells"] == int(read_progress("run")[-1]["cells"]) > 70
    assert "not a policy's score" in output
    assert Path("run/demonstration.mp4").stat().st_size > 1000
    assert EventAccumulator("run").Reload().Images("exploration/map_log_cells")
    assert "has no policy" in run_cli_expecting_error("eval checkpoint=run")
    assert "No trajectory has a positive score within" in run_cli(
        "explore env=maze frames=1 demo_max_frames=40 video=false out=run"
    )
    assert demonstration.load_demonstration(Path("run/demonstration.json")) == demo


@pytest.mark.slow
def test_demo_max_frames_exports_a_shorter_trajectory(run_cli):
    overrides = f"explore {SMALL_RUN_OVERRIDES} env=frostbite refit=false frames=30000 video=false out=run"
    run_cli(overrides)
    best = demonstration.load_demonstration(Path("run/demonstration.json"))
    run_cli(overrides, f"demo_max_frames={best.frames - 1}")
    assert (
        0
        < demonstration.load_demonstration(Path("run/demonstration.json")).score
        < best.score
        == read_summary("run")["score_best"]
    )


@pytest.mark.slow
def test_seed_sweep_exports_one_demonstration_per_run(run_cli):
    run_cli("explore --multirun env=maze seed=0,1,2 frames=4e5 threads=1 video=false out=sweep")
    assert [demo.score for demo in demonstration.find_demonstrations("sweep", "maze")] == [1, 1, 1]
