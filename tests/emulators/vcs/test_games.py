import json
from importlib.resources import files

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from repro.demonstrations.demonstration import load_released_frame_actions
from repro.emulators import vcs
from repro.emulators.backends import make_emulator
from repro.emulators.base import IDLE
from repro.emulators.compiled_atari import is_certified
from repro.emulators.games import read_rom
from repro.emulators.image import ImageSpec, make_image
from repro.emulators.verification.atari import LockstepComparator, verify
from repro.errors import ReproError

ENV_INDICES = np.arange(3)


@pytest.mark.parametrize("rom", vcs.GAMES)
def test_game_matches_ale(rom, optimized):
    frames = 6000 if optimized else 300
    report = verify(rom, frames, seed=1)
    assert report.exact, report
    assert report.frames >= frames


@pytest.mark.parametrize("rom", vcs.GAMES)
def test_certification_covers_a_million_frames_with_game_overs(rom):
    statistics = json.loads(files("repro.emulators.vcs").joinpath("certified.json").read_text())[rom]
    assert is_certified(rom)
    assert statistics["frames"] >= 1_000_000
    assert statistics["game_overs"] > 0


@pytest.mark.parametrize(
    ("frames", "expected_levels"), [(3000, {0}), pytest.param(None, {0, 1, 2}, marks=pytest.mark.slow)]
)
def test_montezuma_demonstration_matches_ale(frames, expected_levels):
    comparator = LockstepComparator("montezuma_revenge", translate=True)
    comparator.run_actions(np.array(load_released_frame_actions("montezuma")[:frames]))
    assert comparator.report.exact, comparator.report
    assert {level for level, _ in comparator.rooms} == expected_levels


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
def test_interpreter_matches_ale_at_every_vector_width(vector_bytes, optimized, monkeypatch):
    monkeypatch.setattr("repro.emulators.mos6502.host.VECTOR_BYTES", vector_bytes)
    comparator = LockstepComparator("montezuma_revenge", translate=False)
    comparator.run_actions(np.array(load_released_frame_actions("montezuma")[: 3000 if optimized else 100]))
    assert comparator.report.exact, comparator.report


def test_verify_reports_the_first_differing_frame(run_cli, capsys, monkeypatch):
    assert "no difference" in run_cli("verify env=seaquest frames=300 out=report")
    compare_frame = LockstepComparator.compare_frame

    def flip_ram_bit(comparator, reward):
        comparator.compiled.ram[0, 7] ^= comparator.trajectory_frames == 40
        compare_frame(comparator, reward)

    monkeypatch.setattr(LockstepComparator, "compare_frame", flip_ram_bit)
    assert "frame 40 after reset differs in RAM (1 values, first at [7]" in str(verify("seaquest", 300))


@settings(max_examples=12)
@given(st.integers(1, 230), st.integers(1, 180), st.booleans(), st.integers(1, 4), st.tuples(*[st.integers(0, 50)] * 2))
@example(84, 80, False, 2, (26, 16))  # OpenCV's path for a ratio of 2 x 2
@example(200, 160, True, 1, (50, 22))  # smaller than the screen, and larger than its cropped part
def test_images_of_any_size_match_opencv(height, width, color, pooled, cropped_rows):
    spec, rng = ImageSpec(height, width, color, pooled, cropped_rows), np.random.default_rng(0)
    with (
        make_emulator("seaquest", 1, spec, "vcs", 1) as emulator,
        make_emulator("seaquest", 1, ImageSpec(210, 160, True, 1), "vcs", 1) as full_size_emulator,
    ):
        for frames in torch.from_numpy(rng.integers(18, size=(12, 1, 4))):
            emulator.step(frames)
            screens = []
            for frame in frames.split(1, 1):
                full_size_emulator.step(frame)
                screens.append(full_size_emulator.buffers.image[0].permute(1, 2, 0).numpy().copy())
            np.testing.assert_array_equal(emulator.buffers.image[0], make_image(screens[-pooled:], spec))


def test_snapshots_restore_across_envs_and_idle_envs_do_not_advance():
    actions = torch.from_numpy(np.random.default_rng(0).integers(18, size=(3, 60)))
    with make_emulator("montezuma", 3, None, "vcs", 2) as emulator:
        emulator.step(actions)
        snapshots = emulator.snapshot(ENV_INDICES)
        assert snapshots.shape[1] < 1024
        emulator.restore(ENV_INDICES, snapshots[[1, 1, 2]])
        emulator.step(torch.stack([actions[0], actions[0], torch.full((60,), IDLE)]))
        first, second, idle = emulator.snapshot(ENV_INDICES)
        assert (first == second).all()
        assert (first != snapshots[1]).any()
        assert (idle == snapshots[2]).all()
    with make_emulator("seaquest", 3, None, "vcs", 1) as other, pytest.raises(ReproError, match="another game"):
        other.restore(ENV_INDICES, snapshots)


def test_montezuma_demonstration_runs_mostly_translated():
    batch = vcs.Batch(vcs.GAMES["montezuma_revenge"], read_rom("montezuma_revenge"), 1)
    batch.reset(np.ones(1, bool), np.zeros(1, int))
    frames = np.array([load_released_frame_actions("montezuma")])
    batch.step(frames)
    assert batch.raw_reward[0] > 30_000
    assert batch.interpreted_count[0] / frames.size < 50  # of about 4,500 instructions per frame
