"""Each documented command resolves to the same settings and default run directory as when it was pinned.

A change to either would make the command start a new run instead of resuming the stored one. pinned_commands.tsv has
one row for each job of the README, docs/, the make targets and the plan: command, run directory, hash of the settings.
"""

import hashlib
import json
import shlex
import shutil
from pathlib import Path

from support import ROOT

from repro.config import load_explore_settings, load_train_settings


def build_row(command_line):
    command, *overrides = shlex.split(command_line)
    settings = (load_train_settings if command == "train" else load_explore_settings)(overrides)
    digest = hashlib.sha256(json.dumps(settings.to_dict(), sort_keys=True).encode()).hexdigest()[:12]
    return f"{command_line}\t{settings.out}\t{digest}"


def test_documented_commands_resolve_to_the_pinned_settings_and_run_directories():
    Path("examples").mkdir()
    shutil.copy(ROOT / "tests/stored/format-1-custom-bonus/used-bonus.py", "examples/disagreement.py")
    expected_rows = (ROOT / "tests/pinned_commands.tsv").read_text("utf-8").splitlines()
    assert [build_row(row.partition("\t")[0]) for row in expected_rows] == expected_rows
