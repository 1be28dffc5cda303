import cv2
import numpy as np
import pytest
import torch

from repro.demonstrations import demonstration
from repro.demonstrations.trace import DemonstrationTrace
from repro.emulators.backends import make_emulator
from repro.envs.ram_maps import RAM_MAPS
from repro.papers.go_explore import downscaling
from repro.papers.go_explore.cells import DomainCell, MontezumaCells
from repro.papers.go_explore.downscaling import FIXED_SCALE, SCREEN_SPEC, Downscale, DownscaledCells
from repro.papers.go_explore.rollouts import RandomRolloutCollector, sample_random_actions


@pytest.fixture(scope="module")
def montezuma_trace():
    with make_emulator("montezuma", 1, None, threads=1) as emulator:
        yield DemonstrationTrace(demonstration.find_demonstrations(None, "montezuma")[0], emulator)


def test_fixed_downscaling_of_montezuma_reset_screen():
    cells = DownscaledCells(FIXED_SCALE)
    with make_emulator("montezuma", 1, cells.image_spec, threads=1) as emulator:
        rows = ["".join(map(str, row)) for row in cells._grey_levels[emulator.buffers.image[0, 0].numpy()]]
    assert rows == ["00000000000"] * 3 + ["11000100001", "20000200002", "32000000023", "32100010123", "11111111111"]


def test_objective_is_maximal_for_uniform_cells_at_the_target_count():
    assert downscaling.compute_objective(np.arange(32) % 4) == pytest.approx(1)
    assert downscaling.compute_objective(np.arange(32) % 8) == pytest.approx(2**-0.5)
    assert downscaling.compute_objective(np.array([0] * 12 + [1] * 4)) == pytest.approx(0.811278)
    assert downscaling.compute_objective(np.zeros(32)) == 0


def test_fitted_objective_matches_opencv_resize():
    with make_emulator("seaquest", 40, SCREEN_SPEC, threads=1) as emulator:
        screens = []
        for actions in torch.from_numpy(sample_random_actions(np.random.default_rng(0), 10, 40, 18, 0.3)):
            emulator.step(actions[:, None].expand(-1, 40))
            screens += list(emulator.buffers.image[:, 0].numpy().copy())
    screens = np.stack(screens)

    def compute_opencv_objective(scale):
        resized = [cv2.resize(screen, scale[:2], interpolation=cv2.INTER_AREA) for screen in screens]
        return downscaling.compute_objective(DownscaledCells(scale).hash_images(np.stack(resized)))

    for scale in (FIXED_SCALE, Downscale(23, 17, 5), Downscale(7, 30, 40)):
        actual = downscaling._evaluate_scale([downscaling._compute_integral_images(screens)], scale, np.inf)
        assert actual == pytest.approx(compute_opencv_objective(scale), abs=0.01)
    assert compute_opencv_objective(downscaling.fit_scale(screens, 400, np.random.default_rng(0))) > 0.8


def test_montezuma_cells_track_key_rooms_and_levels_past_the_third(montezuma_trace):
    ram = montezuma_trace.ram[4::4, None]
    start = DomainCell(0, 0, 1, 0, 0).pack()
    keys = MontezumaCells().compute_keys(np.array([start]), ram, ram)[:, 0]
    cells = DomainCell.unpack(keys)
    np.testing.assert_array_equal(cells.key_count, np.bitwise_count(ram[:, 0, 65] & 0x0E))
    first_key_step = np.flatnonzero(cells.keys_held)[0]
    assert (cells.room[first_key_step], cells.keys_held[first_key_step]) == (1, 2)
    assert (cells.level[-1], ram[-1, 0, 57]) == (5, 2)
    split_step = np.flatnonzero(cells.key_count == 2)[0]
    np.testing.assert_array_equal(
        MontezumaCells().compute_keys(keys[split_step : split_step + 1], ram[split_step + 1 :], ram)[:, 0],
        keys[split_step + 1 :],
    )


def test_curse_is_detected_exactly_in_rollouts_that_stay_in_the_treasure_room(montezuma_trace):
    ram_map = RAM_MAPS["montezuma"]
    assert not ram_map.is_exploit_state(montezuma_trace.ram).any()
    entry_snapshot = montezuma_trace.get_snapshot(int(np.argmax(montezuma_trace.ram[:, 3] == 15)))
    actions = sample_random_actions(np.random.default_rng(0), 200, 40, 18, 0.9)
    with make_emulator("montezuma", 40, None, threads=1) as emulator:
        batch = RandomRolloutCollector(emulator, ram_map, 200, 4, False).collect_rollouts(
            np.tile(entry_snapshot, (40, 1)), actions, np.full(40, 999)
        )
    stayed_mask = batch.ram[-1, :, 3] == 15
    assert 0 < stayed_mask.sum() < 40
    np.testing.assert_array_equal(ram_map.is_exploit_state(batch.ram).any(0), stayed_mask)


def test_rollout_ends_when_pitfall_clock_expires():
    with make_emulator("pitfall", 1, None, threads=1) as emulator:
        emulator.step(torch.zeros(1, 71_800, dtype=torch.int64))
        start = emulator.snapshot(np.arange(1))
        batch = RandomRolloutCollector(emulator, RAM_MAPS["pitfall"], 100, 4, False).collect_rollouts(
            start, np.zeros((100, 1), int), np.array([999])
        )
        assert not emulator.buffers.game_over
    assert 30 < batch.valid_mask.sum() < 55
    assert batch.done.sum() == 1
