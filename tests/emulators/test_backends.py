"""Backend selection."""

import pytest
import torch

from repro.emulators import nes
from repro.emulators.backends import make_emulator
from repro.errors import SettingError


def get_auto_backend(game):
    with make_emulator(game, 1, None, threads=1) as emulator:
        emulator.step(torch.ones(1, 4, dtype=torch.int64))
        return emulator.backend


def test_compiled_atari_is_selected_only_for_a_certified_rom(monkeypatch):
    assert [get_auto_backend("montezuma"), get_auto_backend("asterix")] == ["vcs", "ale"]
    monkeypatch.setattr("repro.emulators.compiled_atari.read_rom", lambda rom_id: b"another dump")
    assert get_auto_backend("montezuma") == "ale"
    with pytest.raises(SettingError, match="'asterix'"):
        make_emulator("asterix", 1, None, "vcs")


def test_uncertified_mario_rom_runs_on_the_reference_emulator(monkeypatch):
    monkeypatch.setattr(nes, "is_certified", lambda rom: False)
    assert get_auto_backend("mario") == "retro"
