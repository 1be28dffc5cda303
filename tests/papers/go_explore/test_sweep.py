"""`weights=sweep`, the room-by-room exploration of Pitfall."""

import numpy as np

from repro.config import load_explore_settings
from repro.papers.go_explore.archive import Archive
from repro.papers.go_explore.cells import DomainCell
from repro.papers.go_explore.selection import SELECTION_WEIGHTS
from repro.papers.go_explore.sweep import BLOCKED_ROOM_FACTOR, ROLLOUTS_PER_ROOM, SweepCells, SweepSampler
from repro.runs.exploring import make_explorer

SURFACE_ROW, TUNNEL_ROW = 2, 5


def sample_rooms(*cells):
    """Each of `cells` is a room, a grid row, a score and a number of rollouts."""
    rooms, grid_rows, scores, rollout_counts = np.array(cells).T
    archive = Archive(1, stores_previous_snapshot=False)
    rows = archive.get_or_add_rows(DomainCell(0, 0, rooms, grid_rows, np.ones_like(rooms)).pack())
    archive["score"][rows], archive["chosen"][rows] = scores, rollout_counts
    sampler = SweepSampler(archive, SweepCells(), SELECTION_WEIGHTS["sweep", "pitfall"])
    return set(DomainCell.unpack(archive["key"][sampler.sample_rows(20, np.random.default_rng(0))]).room.tolist())


def test_next_room_is_selected_once_a_room_has_had_its_rollouts():
    later_rooms = (1, SURFACE_ROW, -22, 0), (254, SURFACE_ROW, 0, 0)
    assert sample_rooms((0, SURFACE_ROW, 0, ROLLOUTS_PER_ROOM - 1), *later_rooms) == {0}
    assert sample_rooms((0, SURFACE_ROW, 0, ROLLOUTS_PER_ROOM), *later_rooms) == {1}


def test_room_is_selected_for_longer_until_its_treasure_reaches_the_surface_of_the_next():
    later_rooms = (7, SURFACE_ROW, 0, 0), (7, TUNNEL_ROW, 4000, 0)
    assert sample_rooms((6, SURFACE_ROW, 4000, ROLLOUTS_PER_ROOM), *later_rooms) == {6}
    assert sample_rooms((6, SURFACE_ROW, 4000, BLOCKED_ROOM_FACTOR * ROLLOUTS_PER_ROOM), *later_rooms) == {7}


def test_sweep_crosses_the_first_room_on_the_surface_and_waits_for_every_phase():
    overrides = "env=pitfall weights=sweep threads=1 search.batch=16 search.rollout_steps=40"
    explorer = make_explorer(load_explore_settings(overrides.split()), "auto")
    for _ in range(20):
        explorer.run_iteration()
    cells, was_chosen = DomainCell.unpack(explorer.archive["key"]), explorer.archive["chosen"] > 0
    assert 1 in cells.room
    assert not cells.room[was_chosen].any()
    assert cells.y[was_chosen].max() == SURFACE_ROW < cells.y.max()
    assert set(cells.keys_held.tolist()) >= set(range(2, 10))


def test_sweep_is_rejected_in_other_games(run_cli_expecting_error):
    assert "weights=sweep needs env=pitfall" in run_cli_expecting_error("explore env=montezuma weights=sweep")
