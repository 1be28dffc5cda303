"""Ownership of output files: a command replaces or deletes only what an earlier run of that command wrote.

Each output directory has a ledger, with one `SHA256 COMMAND NAME` line for every file version written there. A line is
appended before its file is replaced, so neither a crash nor a concurrent command leaves a file unrecorded. The last
`kind COMMAND` line gives the directory's kind.
"""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from repro.documents import read_yaml
from repro.errors import SettingError
from repro.files import write_atomically
from repro.runs.migrations.directories import find_unrecorded_outputs, infer_kind

LEDGER_NAME = ".repro-outputs"
CONFIG = "config.yaml"


@dataclass(frozen=True)
class OutputDirectory:
    """The files that `command` has written to the directory `path`."""

    path: Path
    command: str

    def require_writable(self, *names: str) -> None:
        """Raise unless the command may write the files `names`. Call it before the work that produces them."""
        ancestor = next(directory for directory in (self.path, *self.path.parents) if os.path.lexists(directory))
        if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
            raise SettingError(
                f"Cannot write to {self.path}: {ancestor} is not a writable directory. Choose another out=."
            )
        if (self.path / LEDGER_NAME).is_symlink():
            raise SettingError(f"{self.path / LEDGER_NAME} is a symlink. Move it, or choose another out=.")
        for name in names:
            if os.path.lexists(self.path / name) and not self.owns(name):
                cause = "was modified after this command wrote it"
                cause = cause if self.read_digests(name) else "was not written by this command"
                raise SettingError(
                    f"{self.path / name} {cause}, and would be overwritten. Move it, or choose another out=."
                )

    def owns(self, name: str) -> bool:
        """Return whether the file `name` is exactly as the command wrote it."""
        file = self.path / name
        if file.is_symlink() or not file.is_file():
            return False
        if not self._read_ledger():
            return file in find_unrecorded_outputs(self.path, self.command)
        digests = self.read_digests(name)
        return bool(digests) and compute_digest(file.read_bytes()) in digests

    def holds_result(self, config: Mapping[str, Any], *names: str) -> bool:
        """Return whether the command's config.yaml has the values in `config`, and it owns the files `names`."""
        try:
            stored = read_yaml(self.path / CONFIG) if self.owns(CONFIG) else None
            matches = isinstance(stored, dict) and all(stored.get(key) == value for key, value in config.items())
            return matches and all(map(self.owns, names))
        except (OSError, SettingError):
            return False

    def write(self, name: str, content: bytes) -> None:
        """Write the file `name` atomically, unless it already holds `content`."""
        file = self.path / name
        if file.is_file() and file.stat().st_size == len(content) and file.read_bytes() == content:
            return
        self.require_writable(name)
        self.overwrite(name, content)

    def overwrite(self, name: str, content: bytes) -> None:
        """Like `write`, for a file whose current content the caller has already checked."""
        adopted = [] if self._read_ledger() else find_unrecorded_outputs(self.path, self.command)
        versions = [*((file.name, file.read_bytes()) for file in adopted), (name, content)]
        self._append(*(f"{compute_digest(data)} {self.command} {file_name}" for file_name, data in versions))
        self.store_kind(replace=name == CONFIG)
        write_atomically(self.path / name, content)

    def store_kind(self, replace: bool = False) -> None:
        """Record the command as the directory's kind, unless it has a kind or a config.yaml and `replace` is False.

        A report that is written into a run's directory therefore leaves it a run.
        """
        kind = _read_stored_kind(self.path)
        if kind != self.command and (replace or not (kind or (self.path / CONFIG).exists())):
            self._append(f"kind {self.command}")

    def remove(self, name: str) -> None:
        """Delete the file `name` if the command owns it."""
        if self.owns(name):
            (self.path / name).unlink()

    def read_digests(self, name: str) -> set[str]:
        """Return the digest of every version of the file `name` that the command has written."""
        return {digest for digest, file_name in self._read_ledger() if file_name == name}

    def _read_ledger(self) -> list[tuple[str, str]]:
        entries = _read_entries(self.path)
        return [(entry[0], entry[2]) for entry in entries if len(entry) == 3 and entry[1] == self.command]

    def _append(self, *lines: str) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        with open(self.path / LEDGER_NAME, "ab", opener=_open_without_following) as ledger:
            # The leading line break terminates a line that a full disk has truncated.
            ledger.write("".join(f"\n{line}" for line in lines).encode())
            ledger.flush()
            os.fsync(ledger.fileno())


def read_kind(directory: Path) -> str | None:
    """Return what `directory` holds: a command's name such as "train" or "eval", "sweep", or None for no output."""
    return _read_stored_kind(directory) or infer_kind(directory)


def _read_stored_kind(directory: Path) -> str | None:
    return next((entry[-1] for entry in reversed(_read_entries(directory)) if entry[:-1] == ["kind"]), None)


def _read_entries(directory: Path) -> list[list[str]]:
    ledger = directory / LEDGER_NAME
    lines = ledger.read_text("utf-8", "replace").splitlines() if ledger.is_file() else []
    return [line.split(" ", 2) for line in lines]


def compute_digest(content: bytes) -> str:
    """Return the hexadecimal SHA-256 of `content`."""
    return hashlib.sha256(content).hexdigest()


def _open_without_following(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o666)
