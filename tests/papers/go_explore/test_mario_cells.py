import math
from pathlib import Path

import numpy as np
import pytest
from support import read_summary

from repro.config import load_explore_settings
from repro.demonstrations import demonstration
from repro.emulators import mario, nes
from repro.emulators.mario_emulator import MarioEmulator
from repro.emulators.mario_rom import read_mario_rom
from repro.envs.ram_maps import RAM_MAPS
from repro.papers.go_explore.cells import DomainCell, MarioCells
from repro.papers.robustify.waypoints import WaypointGraph
from repro.runs.exploring import make_explorer

SMALL_RUN_OVERRIDES = "threads=1 video=false search.batch=4 search.rollout_steps=40 out=run"


class InProcessTrace:
    """The `DemonstrationTrace` fields of the released demonstration, computed without a worker process."""

    game = "mario"

    def __init__(self):
        emulator = MarioEmulator(nes.Console, read_mario_rom(), 0)
        self.raw_reward, ram_rows = [], [emulator.get_status()[0].copy()]
        for action in demonstration.load_released_frame_actions("mario"):
            self.raw_reward.append(emulator.act(action))
            ram_rows.append(emulator.get_status()[0].copy())
        self.ram = np.stack(ram_rows)

    def __len__(self):
        return len(self.raw_reward)


@pytest.fixture(scope="module")
def world_1():
    return InProcessTrace()


def compute_cells(ram, start_key=0):
    return DomainCell.unpack(MarioCells().compute_keys(np.array([start_key]), ram[:, None], None)[:, 0])


def test_released_demonstration_finishes_world_1_without_life_loss_or_warp(world_1):
    (demo,) = demonstration.find_demonstrations(None, "mario")
    assert np.reshape(world_1.raw_reward, (-1, demo.skip)).sum(1).tolist() == demo.rewards
    assert np.unique(compute_cells(world_1.ram).level).tolist() == [0, 1, 2, 3, 4]
    assert world_1.ram[:, mario.SPARE_LIVES].min() == 2
    assert not RAM_MAPS["mario"].is_exploit_state(world_1.ram).any()


def test_pipe_in_warp_zone_is_detected_as_exploit(world_1):
    warp_zone_ram = world_1.ram[world_1.ram[:, mario.WARP_ZONE] != 0][:1]
    warp_zone_ram[:, mario.PLAYER_STATE] = mario.ENTERING_PIPE
    assert RAM_MAPS["mario"].is_exploit_state(warp_zone_ram).tolist() == [True]


def test_wait_time_changes_the_cell_within_a_rollout_while_mario_is_stationary(world_1):
    def get_max_run_length(keys):
        return np.diff(np.flatnonzero(np.diff(keys))).max()

    ram = world_1.ram[::4]
    uncontrolled_keys = compute_cells(ram).pack()[~mario.is_in_control(ram)]
    assert get_max_run_length(uncontrolled_keys) == MarioCells.WAIT_UNIT_STEPS
    assert get_max_run_length(DomainCell.unpack(uncontrolled_keys)._replace(keys_held=0).pack()) > 100


def test_wait_time_accumulates_from_the_start_cell_and_resets_with_control(world_1):
    controlled_ram, uncontrolled_ram = world_1.ram[0], world_1.ram[~mario.is_in_control(world_1.ram)][0]
    ram = np.stack([uncontrolled_ram] * 33 + [controlled_ram] + [uncontrolled_ram] * 32)
    wait_times = compute_cells(ram, DomainCell(2, 0, 0, 0, 0).pack()).keys_held
    assert wait_times.tolist() == [2] * 31 + [3] * 2 + [0] * 32 + [1]


def test_pipe_changes_the_area_and_last_castle_increments_the_level(world_1):
    cells = compute_cells(world_1.ram)
    assert len(set(cells.room[(cells.level == 1) & mario.is_in_control(world_1.ram)])) >= 2
    ram = world_1.ram[[0, 0]]
    ram[:, mario.WORLD], ram[:, mario.STAGE], ram[1, mario.MODE] = 7, 3, mario.CASTLE_WON
    assert compute_cells(ram).level.tolist() == [31, 32]


def test_waypoints_traverse_the_levels_in_order(world_1):
    graph = WaypointGraph(world_1, 4)
    levels = compute_cells(world_1.ram[graph.last_frame_at[: graph.length + 1]]).level
    assert (np.diff(levels) <= 0).all()
    assert (np.bincount(levels)[:4] > 80).all()


def test_trajectory_that_ends_between_levels_is_extended_to_the_next_level(world_1):
    explorer = make_explorer(load_explore_settings(f"env=mario {SMALL_RUN_OVERRIDES}".split()), "auto")
    frame = np.flatnonzero(compute_cells(world_1.ram).level == 1)[0]
    with explorer.emulator as emulator:
        assert explorer.complete_trajectory(0) == ([], 0)
        for actions in np.array_split(demonstration.load_released_frame_actions("mario")[:frame], frame // 60):
            emulator.step_subset(np.zeros(1, np.int64), actions[None])
        explorer.archive["snapshot"][0] = emulator.snapshot(np.zeros(1, np.int64))
        actions, _ = explorer.complete_trajectory(0)
    frames_until_control = mario.is_in_control(world_1.ram[frame:]).argmax()
    assert actions == [0] * math.ceil(frames_until_control / 4) != []


@pytest.mark.parametrize(
    "cells",
    [
        "levels=1",
        pytest.param(
            "cells=downscaled refit=true refitting.first_steps=100 refitting.proposals=3", marks=pytest.mark.slow
        ),
    ],
)
def test_levels_are_counted_from_the_start_level(cells, run_cli):
    run_cli("explore env=mario_2_1 frames=2000", cells, SMALL_RUN_OVERRIDES)
    metrics = read_summary("run")
    assert (metrics["levels_finished"], metrics["rooms"]) == (0, 1)
    assert metrics["frames"] >= 2000
    assert demonstration.load_demonstration(Path("run", demonstration.FILE_NAME)).score == metrics["score_best"] > 0


@pytest.mark.parametrize("game", ["maze_tv", "maze_switch"])
def test_every_maze_has_domain_cells(game, run_cli):
    run_cli(f"explore env={game} frames=2000", SMALL_RUN_OVERRIDES)
    assert read_summary("run")["cells"] > 3
