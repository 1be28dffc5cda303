"""Add the targets of computed jumps and bank switches in a search to repro/emulators/vcs/entry_points.json.

Usage: python scripts/vcs_entry_points.py [ROM_ID ...]
"""

import json
import sys
from pathlib import Path

import numpy as np

from repro.demonstrations.demonstration import load_released_frame_actions
from repro.emulators import vcs
from repro.emulators.games import get_canonical_name, read_rom
from repro.emulators.vcs.cartridge import Cartridge
from repro.emulators.vcs.flow import Location, find_code_regions
from repro.emulators.vcs.rom_metadata import read_entry_points
from repro.emulators.verification.atari_search import search_trajectories
from repro.files import write_atomically

SEARCH_FRAMES = 1_500_000
ENTRY_POINTS_PATH = Path(vcs.__file__).with_name("entry_points.json")


def find_jump_targets(game: vcs.Game) -> list[Location]:
    """Return the (bank, pc) targets that the interpreter records during a search of `game`."""
    search_batch = vcs.Batch(game, read_rom(game.name), 32)
    table = search_batch.record_jump_targets()
    search_trajectories(
        search_batch,
        SEARCH_FRAMES,
        np.random.default_rng(0),
        load_released_frame_actions(get_canonical_name(game.name)),
    )
    return [(bank, pc) for bank, pc in np.argwhere(table).tolist()]


def remove_redundant_entries(cartridge: Cartridge, locations: list[Location]) -> list[Location]:
    """Return `locations` without those that static analysis finds from earlier ones."""

    def find_entries(roots: list[Location]) -> set[Location]:
        return {(region.bank, pc) for region in find_code_regions(cartridge, roots) for pc in region.entries}

    required: list[Location] = []
    known = find_entries(required)
    for location in locations:
        if location not in known:
            required.append(location)
            known = find_entries(required)
    return required


def main(names: list[str]) -> None:
    """Update the entry points of the ROM ids in `names`."""
    table = json.loads(ENTRY_POINTS_PATH.read_text())
    for name in names:
        game = vcs.GAMES[name]
        required = remove_redundant_entries(
            Cartridge(read_rom(name), game.scheme), sorted({*read_entry_points(game), *find_jump_targets(game)})
        )
        banks = sorted({bank for bank, _ in required})
        table[name] = {
            bank: " ".join(f"{pc:04X}" for entry_bank, pc in required if entry_bank == bank) for bank in banks
        }
        print(f"{name}: {len(required)} entry points")
    write_atomically(ENTRY_POINTS_PATH, (json.dumps(table, indent=2) + "\n").encode())


if __name__ == "__main__":
    main(sys.argv[1:] or list(vcs.GAMES))
