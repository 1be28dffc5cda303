"""Read the per-ROM data that scripts generate: `entry_points.json` and `certified.json`."""

import hashlib
import json
from importlib.resources import files

from repro.emulators.vcs.flow import Location
from repro.emulators.vcs.games import Game


def _read_json(name: str) -> dict:
    return json.loads(files("repro.emulators.vcs").joinpath(name).read_text())


def read_entry_points(game: Game) -> list[Location]:
    """Return the recorded targets of the computed jumps and bank switches of `game`. They affect only speed."""
    banks = _read_json("entry_points.json").get(game.name, {})
    return [(int(bank), int(pc, 16)) for bank, addresses in banks.items() for pc in addresses.split()]


def is_certified(name: str, rom: bytes) -> bool:
    """Return whether `rom` is the ROM of the game `name` that passed the full comparison with ALE."""
    return _read_json("certified.json").get(name, {}).get("sha256") == hashlib.sha256(rom).hexdigest()
