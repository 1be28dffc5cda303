"""The files of a run directory, and the lookup of checkpoints by path or released name."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from repro import paths
from repro.errors import ReproError, SettingError
from repro.files import write_atomically
from repro.runs import checkpoint
from repro.runs.checkpoint import Checkpoint
from repro.runs.migrations.directories import extract_logged_images

CONFIG, SUMMARY = "config.yaml", "summary.json"
IMAGE_FILES = {"map": "map.png", "clip": "clip.gif"}
USED_BONUS, USED_ENV = "used-bonus.py", "used-env.py"
USED_DEMONSTRATION = "used-demonstration-"


@dataclass(frozen=True)
class RunDirectory:
    """The paths of a run's files under `path`."""

    path: Path

    @property
    def checkpoints(self) -> Path:
        """The directory of the numbered checkpoints."""
        return self.path / "checkpoint"

    @property
    def progress(self) -> Path:
        """The path of progress.csv."""
        return self.path / "progress.csv"

    @property
    def config(self) -> Path:
        """The path of config.yaml."""
        return self.path / CONFIG

    @property
    def summary(self) -> Path:
        """The path of summary.json."""
        return self.path / SUMMARY

    def list_used_demonstrations(self) -> list[Path]:
        """Return the files of the run's copies of its demonstrations."""
        return sorted(self.path.glob(f"{USED_DEMONSTRATION}*.json"))

    def read_images(self) -> dict[str, bytes]:
        """Return the latest `map` (a PNG) and `clip` (a GIF), where the run has them."""
        images = {}
        for name, file_name in IMAGE_FILES.items():
            with suppress(OSError):
                images[name] = (self.path / file_name).read_bytes()
        return images or extract_logged_images(self.path)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Create and lock the directory, or raise if it is in use. The OS releases the lock even after a crash."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock_file = self.path / ".lock"
        if lock_file.is_symlink() or (lock_file.exists() and lock_file.stat().st_size):  # locking may truncate it
            raise ReproError(f"{lock_file} was not written by this command. Move it, or choose another out=.")
        try:
            lock = FileLock(lock_file).acquire(blocking=False)
        except Timeout:
            raise ReproError(f"{self.path} is in use by another process. Stop it, or choose another out=.") from None
        with lock:
            yield

    def find_latest_checkpoint(self) -> Checkpoint | None:
        """Open the latest checkpoint, or return None if there is none."""
        checkpoints = checkpoint.list_checkpoints(self.checkpoints)
        return Checkpoint.open(checkpoints[-1]) if checkpoints else None

    def find_checkpoint_to_resume(self) -> Checkpoint | None:
        """Open the latest checkpoint, or return None for a new run. Raise if a new run would overwrite a file."""
        if any((path / checkpoint.MANIFEST).exists() for path in checkpoint.list_checkpoints(self.checkpoints)):
            return self.find_latest_checkpoint()
        files = [self.config, self.progress, self.summary, *checkpoint.list_checkpoints(self.checkpoints)]
        if existing := [file for file in files if os.path.lexists(file)]:
            raise SettingError(
                f"{self.path} has no checkpoint to resume, and a new run would overwrite its "
                f"{existing[0].relative_to(self.path)}. Choose another out=."
            )
        return None

    def write_config(self, settings: Mapping[str, Any]) -> None:
        """Replace config.yaml with `settings`."""
        write_atomically(self.config, encode_config(settings))

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        """Replace summary.json with `summary`."""
        write_atomically(self.summary, encode_summary(summary))


def encode_config(settings: Mapping[str, Any]) -> bytes:
    """Return `settings` as the content of config.yaml."""
    return yaml.safe_dump(dict(settings), sort_keys=False, allow_unicode=True).encode()


def encode_summary(summary: Mapping[str, Any]) -> bytes:
    """Return `summary` as the content of summary.json."""
    return (json.dumps(summary, indent=1) + "\n").encode()


def walk_directories(root: Path) -> Iterator[Path]:
    """Yield `root` and each directory below it once, through symlinks too. Unreadable ones are included."""
    visited, pending = set(), [root]
    while pending:
        if (real_path := os.path.realpath(path := pending.pop())) not in visited:
            visited.add(real_path)
            yield path
            _, names, _ = next(os.walk(path), (path, [], []))
            pending += [path / name for name in sorted(names, reverse=True)]


def find_checkpoint(name_or_path: str | PathLike[str]) -> Checkpoint:
    """Open `name_or_path`: a checkpoint directory, a run directory's latest checkpoint, or a released name."""
    path = Path(name_or_path).expanduser()
    if path.is_file() and (path.parent / checkpoint.MANIFEST).exists():
        path = path.parent
    for directory in (path, paths.RELEASED / path):
        if (directory / checkpoint.MANIFEST).exists():
            return Checkpoint.open(directory)
        for parent in (RunDirectory(directory).checkpoints, directory):
            if checkpoints := checkpoint.list_checkpoints(parent):
                return Checkpoint.open(checkpoints[-1])
    released = ", ".join(paths.list_released_names(checkpoint.MANIFEST)) or "none"
    if str(path) in paths.list_released_names("summary.json"):
        raise SettingError(f"'{path}' was released without a policy. These have one: {released}.")
    raise SettingError(f"No checkpoint at '{name_or_path}'. Give a run directory or a released name ({released}).")


def find_default_checkpoint() -> str:
    """Return the run that most recently saved a policy, or else the release with the best human-normalized score."""
    if policies := list(paths.RUNS.glob("**/checkpoint/[0-9]*/policy.safetensors")):
        return str(max(policies, key=lambda policy: policy.stat().st_mtime).parents[2])
    if names := paths.list_released_names(checkpoint.MANIFEST):
        files = {name: paths.RELEASED / name / "evaluation.json" for name in names}
        scores = {name: json.loads(file.read_bytes())["human_normalized_score"] for name, file in files.items()}
        # Mario and Doom have no human reference, so they come last.
        return max(sorted(scores), key=lambda name: -math.inf if scores[name] is None else scores[name])
    raise SettingError(f"There is no run under {paths.RUNS}/ yet. Train one (make rnd), or give checkpoint=.")
