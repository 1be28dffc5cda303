"""The locations of the package's configs and released checkpoints, and of the user's runs."""

import shutil
import subprocess
from pathlib import Path

CONFIGS = (Path(__file__).parent / "configs").resolve()
"""In a checkout, a symlink to the top-level configs/. A wheel holds the files themselves."""
RELEASED = (Path(__file__).parent / "released").resolve()
"""A symlink to checkpoints/ in a checkout, and a directory in a wheel."""
RUNS = Path("runs")
CONFIG_GROUPS = {"train": ("paper", "recipe", "learner", "budget", "bonus", "policy", "protocol")}


def get_config_file(command: str) -> Path:
    """Return the YAML file with the settings and defaults of `command`."""
    return (CONFIGS if command in CONFIG_GROUPS else CONFIGS / "commands") / f"{command}.yaml"


def list_config_names(group: str) -> list[str]:
    """Return the sorted option names of the config group `group`."""
    return sorted(path.stem for path in (CONFIGS / group).glob("*.yaml"))


def list_released_names(file_name: str) -> list[str]:
    """Return the names of the releases that contain the file `file_name`."""
    return sorted(path.parent.name for path in RELEASED.glob(f"*/{file_name}"))


def get_commit() -> str | None:
    """Return the checkout's commit hash, with "-dirty" if files have changed, or None in an installed package."""
    root = Path(__file__).parent.parent
    if not (root / ".git").exists() or not shutil.which("git"):
        return None
    describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return subprocess.run(describe, cwd=root, capture_output=True, text=True, check=False).stdout.strip() or None
