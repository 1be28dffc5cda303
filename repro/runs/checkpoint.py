"""Checkpoints: directories with one safetensors file per component and a JSON manifest. Nothing is pickled."""

import json
import os
import re
import shutil
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from repro.documents import read_json
from repro.errors import ReproError, SettingError
from repro.files import write_atomically
from repro.runs.migrations.checkpoints import migrate_metadata, migrate_state

FORMAT = 2
MANIFEST = "manifest.json"
RETAINED_COUNT = 2
"""The previous checkpoint is retained as a fallback for a corrupt latest one."""
UNFINISHED = "unfinished"
"""The directory in which a checkpoint is written, and to which it is renamed for deletion."""
_UNFINISHED_FILES = r".+\.safetensors|manifest\.json|\.(tmp|nfs)\w+|\.\w+\.unfinished"


@dataclass(frozen=True)
class Checkpoint:
    """A stored checkpoint. Its metadata and states are migrated to `FORMAT` as they are read."""

    path: Path
    metadata: dict[str, Any]
    """The run's `command`, `settings`, `progress`, `backend` and `commit`, and for training `num_actions`."""
    checksums: dict[str, int]
    """The CRC-32 of each component's file."""
    format_version: int
    """The format in which it was stored."""

    @classmethod
    def open(cls, path: Path) -> "Checkpoint":
        """Read the manifest in the directory `path`. Raise if it is corrupt or has a newer format."""
        try:
            manifest = read_json(path / MANIFEST)
            if manifest["format"] > FORMAT:
                raise ReproError(
                    f"The checkpoint {path} has format {manifest['format']}, and this release reads up to {FORMAT}. "
                    "Upgrade to open it."
                )
            required = {name: manifest["facts"][name] for name in ("command", "settings", "progress", "backend")}
            return cls(
                path,
                migrate_metadata(manifest["facts"] | required, manifest["format"]),
                manifest["checksums"],
                manifest["format"],
            )
        except SettingError as error:
            raise _build_corruption_error(path, f"{MANIFEST} is missing or unreadable. {error}".rstrip(".")) from None
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise _build_corruption_error(path, f"{MANIFEST} is missing or unreadable") from None

    def has_component(self, component: str) -> bool:
        """Return whether `component` is in the manifest and its file exists."""
        return component in self.checksums and _get_component_path(self.path, component).exists()

    def read(self, component: str, remedy: str | None = None) -> dict[str, Tensor]:
        """Return the state dict of `component`. Raise if its file is missing, or with `remedy` if it is corrupt."""
        file = _get_component_path(self.path, component)
        if not self.has_component(component):
            raise _build_corruption_error(self.path, f"{file.name} is missing")
        if _compute_checksum(file) != self.checksums[component]:
            raise _build_corruption_error(self.path, f"{file.name} fails its checksum", remedy)
        return migrate_state(component, read_tensors(file), self.format_version)


def read_tensors(file: str | os.PathLike[str]) -> dict[str, Tensor]:
    """Return copies of the tensors in `file`. A memory map would keep it open, and NFS cannot delete an open file."""
    return {name: tensor.clone() for name, tensor in safetensors.torch.load_file(file).items()}


def list_checkpoints(directory: Path) -> list[Path]:
    """Return the numbered checkpoints in `directory`, oldest first."""
    numbered = (path for path in directory.glob("*") if re.fullmatch("[0-9]{6,}", path.name))
    return sorted(numbered, key=lambda path: int(path.name))


def save_checkpoint(
    directory: Path,
    metadata: Mapping[str, Any],
    states: Mapping[str, Mapping[str, Tensor]],
    unchanged: Mapping[str, Checkpoint] | None = None,
) -> Path:
    """Atomically add a checkpoint with `metadata` and the component `states` to `directory`, and return its path.

    `unchanged` maps a component to a checkpoint that already holds its state, whose file is then hard-linked. Only the
    latest `RETAINED_COUNT` checkpoints are retained.
    """
    previous = list_checkpoints(directory)
    temporary_path = directory / UNFINISHED
    _remove_unfinished(temporary_path)
    temporary_path.mkdir(parents=True, exist_ok=True)
    try:
        checksums = {}
        for component, tensors in states.items():
            file = _get_component_path(temporary_path, component)
            if source := (unchanged or {}).get(component):
                with suppress(OSError):  # the file may have been deleted, and some file systems have no hard links
                    file.hardlink_to(_get_component_path(source.path, component))
                    checksums[component] = source.checksums[component]
                    continue
            safetensors.torch.save_file({name: tensor.contiguous().cpu() for name, tensor in tensors.items()}, file)
            with file.open("ab") as stream:
                os.fsync(stream.fileno())
            checksums[component] = _compute_checksum(file)
        manifest = {"format": FORMAT, "facts": metadata, "checksums": checksums}
        write_atomically(temporary_path / MANIFEST, json.dumps(manifest, indent=1).encode())
        for component in states:
            shutil.copymode(
                temporary_path / MANIFEST, _get_component_path(temporary_path, component)
            )  # safetensors creates its files with mode 0600
        path = temporary_path.rename(directory / f"{int(previous[-1].name) + 1 if previous else 0:06d}")
    except (OSError, SafetensorError) as error:
        shutil.rmtree(temporary_path, ignore_errors=True)
        raise ReproError(
            f"Could not save a checkpoint in {directory}: {error}. Earlier checkpoints are intact."
        ) from None
    for expired in [*previous, path][:-RETAINED_COUNT]:
        if _holds_only_checkpoint(expired) and not temporary_path.exists():
            # Renamed first, so that a partly deleted directory is never listed as a checkpoint.
            shutil.rmtree(expired.rename(temporary_path), ignore_errors=True)
    return path


def _holds_only_checkpoint(path: Path) -> bool:
    """Return whether every file in `path` is listed in its manifest, so that deleting it loses no other file."""
    try:
        expected = {
            path / MANIFEST,
            *(_get_component_path(path, component) for component in Checkpoint.open(path).checksums),
        }
    except (ReproError, OSError):
        return False
    return not path.is_symlink() and all(file in expected or file.name.startswith(".nfs") for file in path.iterdir())


def _remove_unfinished(path: Path) -> None:
    """Delete what an interrupted save left in `path`. Raise if it holds anything else."""
    if path.is_symlink() or any(not re.fullmatch(_UNFINISHED_FILES, file.name) for file in path.glob("*")):
        raise ReproError(f"{path} was not written by this run, which needs that name to save a checkpoint. Move it.")
    shutil.rmtree(path, ignore_errors=True)


def _compute_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _get_component_path(path: Path, component: str) -> Path:
    return path / f"{component}.safetensors"


def _build_corruption_error(path: Path, cause: str, remedy: str | None = None) -> ReproError:
    """Return the error for a corrupt checkpoint. The default `remedy` is to use the previous checkpoint."""
    previous = (
        [other for other in list_checkpoints(path.parent) if other.name < path.name] if path.name.isdecimal() else []
    )
    if previous and not remedy and (previous[-1] / MANIFEST).exists():
        remedy = f"Rename that directory to fall back on the previous checkpoint, {previous[-1]}."
    return ReproError(f"The checkpoint {path} is corrupt: {cause}. {remedy or ''}".rstrip())
