import json
from pathlib import Path
from random import Random

import numpy as np
import pytest

from repro.emulators.mario import RIGHT, START
from repro.emulators.mario_rom import read_mario_rom
from repro.emulators.nes import Console, is_certified
from repro.emulators.retro import RetroConsole
from repro.emulators.verification.nes import compare_consoles

START_LEVEL_BUTTONS = [0] * 40 + [START] + [0] * 170


@pytest.fixture(scope="module")
def rom():
    return read_mario_rom()


@pytest.fixture
def reference(rom):
    return RetroConsole(rom)


def sample_buttons_except_start(seed, frames):
    rng = Random(seed)
    return [buttons for _ in range(frames // 5) for buttons in [rng.randrange(256) & ~START] * 5]


def run_console(rom, button_sequence):
    console = Console(rom)
    for buttons in button_sequence:
        console.step(buttons)
    return console


def test_matches_reference_in_underground_water_and_castle_levels_and_lag_frames(rom, reference):
    levels = [1, 5, 23, 29]
    report = compare_consoles(reference, Console(rom), frames=6000, seed=0, levels=levels)
    assert report.first_difference is None
    assert report.levels >= set(levels)
    assert report.lag_frames > 0


def test_matches_reference_from_power_on_with_random_buttons_and_a_death(rom, reference):
    button_sequence = START_LEVEL_BUTTONS + [RIGHT] * 500 + sample_buttons_except_start(0, 700)
    report = compare_consoles(reference, Console(rom), frames=0, seed=0, button_sequence=button_sequence, levels=[])
    assert report.first_difference is None
    assert report.frames > len(button_sequence)
    assert report.events["deaths"] >= 1


def test_comparison_reports_the_first_difference(rom):
    console = Console(rom)
    console.poke(0x7FE, 0)
    report = compare_consoles(Console(rom), console, frames=100, seed=0)
    assert report.first_difference == "frame 1: 1 bytes of RAM, from [2046]"


def test_verify_command_accepts_mario_and_rejects_games_with_one_emulator(run_cli, run_cli_expecting_error):
    assert "no difference" in run_cli("verify env=mario_3_2 frames=300 out=report")
    assert json.loads(Path("report/verification.json").read_bytes())["levels"] == [9]
    for game in ("doom", "maze_tv"):
        assert "only one emulator" in run_cli_expecting_error(f"verify env={game}")


def test_snapshot_restores_into_another_console(rom):
    original, other = run_console(rom, START_LEVEL_BUTTONS + [RIGHT] * 91), Console(rom)
    ram_view = other.ram
    other.restore(original.snapshot())
    for buttons in sample_buttons_except_start(1, 300):
        original.step(buttons)
        other.step(buttons)
        assert np.array_equal(original.ram, ram_view)
        assert np.array_equal(original.get_screen(), other.get_screen())
    assert original.snapshot() == other.snapshot()


def test_rendering_does_not_change_the_state(rom):
    button_sequence = START_LEVEL_BUTTONS + [RIGHT] * 100
    rendered = Console(rom)
    for buttons in button_sequence:
        rendered.step(buttons)
        screen = rendered.get_screen()
    unrendered = run_console(rom, button_sequence)
    assert rendered.snapshot() == unrendered.snapshot()
    assert np.array_equal(screen, unrendered.get_screen())
    assert np.array_equal(screen, rendered.get_screen())
    assert not np.shares_memory(screen, rendered.get_screen())


def test_incompatible_snapshots_are_rejected(rom):
    console, other_rom = Console(rom), rom[:-1] + bytes([rom[-1] ^ 1])
    valid_snapshot = console.snapshot()
    for invalid_snapshot in (
        b"",
        valid_snapshot[:-1],
        bytes([valid_snapshot[0] + 1]) + valid_snapshot[1:],
        Console(other_rom).snapshot(),
    ):
        with pytest.raises(ValueError, match="snapshot"):
            console.restore(invalid_snapshot)
    assert console.snapshot() == valid_snapshot


def test_unsupported_cartridges_are_rejected(rom):
    mapper_1, horizontal_mirroring = (rom[:6] + bytes([flags]) + rom[7:] for flags in (0x11, 0x00))
    for other in (mapper_1, horizontal_mirroring, rom[:-1], b""):
        assert not is_certified(other)
        with pytest.raises(ValueError, match="mapper 0"):
            Console(other)
    assert is_certified(rom)
