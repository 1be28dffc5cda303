"""Run the full comparison with ALE, and record each outcome in repro/emulators/vcs/certified.json.

Usage: python scripts/certify.py [ROM_ID ...]
"""

import hashlib
import json
import sys
from dataclasses import asdict
from pathlib import Path

import ale_py

from repro.demonstrations.demonstration import load_released_frame_actions
from repro.emulators import vcs
from repro.emulators.games import get_canonical_name, read_rom
from repro.emulators.verification.atari import verify
from repro.files import write_atomically

FRAME_COUNT, SEED = 1_000_000, 0
CERTIFIED_PATH = Path(vcs.__file__).with_name("certified.json")


def certify_rom(rom: str) -> bool:
    """Compare the ROM id `rom` with ALE, update its entry in `certified.json`, and return whether it passed."""
    report = verify(rom, FRAME_COUNT, SEED, demonstration_actions=load_released_frame_actions(get_canonical_name(rom)))
    print(report, flush=True)
    table = json.loads(CERTIFIED_PATH.read_text())
    table.pop(rom, None)
    if report.exact and report.game_overs:
        statistics = {name: value for name, value in asdict(report).items() if name not in ("rom", "difference")}
        sha256 = hashlib.sha256(read_rom(rom)).hexdigest()
        table[rom] = {"sha256": sha256, "ale_py": ale_py.__version__, "seed": SEED, **statistics}
    ordered = {name: table[name] for name in vcs.GAMES if name in table}
    write_atomically(CERTIFIED_PATH, (json.dumps(ordered, indent=2) + "\n").encode())
    return rom in table


if __name__ == "__main__":
    failed = [rom for rom in sys.argv[1:] or vcs.GAMES if not certify_rom(rom)]
    sys.exit(f"Not certified: {', '.join(failed)}" if failed else 0)
