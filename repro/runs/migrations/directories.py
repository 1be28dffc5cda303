"""Reads output directories that have no ledger, stored kind or image files, and columns under their previous names."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from repro.documents import read_json, read_yaml
from repro.errors import SettingError

_IDENTIFYING_KEYS = {"eval": "score_interval", "train": "learner", "explore": "refitting", "classic": "study"}
"""For each kind of directory, a key that its summary.json or config.yaml has, and those of the later kinds lack."""
_RECORD_HEADER = struct.Struct("<QI")
_RECORD_CHECKSUM_BYTES = 4
_MAX_SCALAR_RECORD_BYTES = 160

_VIDEO = rb"....ftypisom.*tkhd.{76}\x01\xe0\x00\x00\x02\x50\x00\x00"
"""An MP4 whose track is 480 x 592 pixels."""
_FIGURE = rb"\x89PNG.{0,64}Matplotlib"
_DEMONSTRATION = rb'\{\n "format": 1,\n "protocol": "deterministic",\n'
_SIGNATURES = {
    "report": {
        "report.html": rb"<!doctype html>.{0,200}<title>Hard-exploration report</title>",
        "table.md": rb"## [^\n]*\n\n(?:[^\n]*\n\n)?\| Run \| Seeds \|",
        "curves.png": _FIGURE,
    },
    "eval": {
        "summary.json": rb'\{\n "checkpoint": .*\n "score_interval": ',
        "config.yaml": rb"checkpoint: .*\nepisodes: ",
        "best.mp4": _VIDEO,
    },
    "explore": {
        "config.yaml": rb".*\ncheckpoint_minutes: .*\ncells: ",
        "demonstration.json": _DEMONSTRATION,
        "demonstration.mp4": _VIDEO,
    },
    "demo": {"demonstration.json": _DEMONSTRATION, "demonstration.mp4": _VIDEO},
    "verify": {"verification.json": rb'\{\n.* "frames": .*\n "(?:first_)?difference": '},
    "classic": {
        "config.yaml": rb"study: \w+\nseed: ",
        "summary.json": rb'\{\n "study": .*\n "cpu_seconds": ',
        "table.md": rb"## [^\n]*\n\n\| ",
        "figure.png": _FIGURE,
    },
    "bench": {"summary.json": rb'\{\n "machine": "\d+ of \d+ cores, '},
    "tensorboard": {"progress.csv": rb"frames,seconds,", "events.out.tfevents.*": rb".{0,64}brain\.Event:2"},
}
"""For each command, a pattern that the start of each file matches. The first file identifies the directory."""


def find_unrecorded_outputs(directory: Path, command: str) -> list[Path]:
    """Return the files that `command` wrote to `directory` without recording them."""
    outputs: list[Path] = []
    for name, signature in _SIGNATURES.get(command, {}).items():
        files = (file for file in directory.glob(name) if file.is_file() and not file.is_symlink())
        outputs += [file for file in files if re.match(signature, file.read_bytes(), re.DOTALL)]
        if not outputs:
            break
    return outputs


def infer_kind(directory: Path) -> str | None:
    """Return the kind of a `directory` that stores none, from its content. Raise if a file cannot be parsed."""
    for manifest in directory.glob("checkpoint/[0-9]*/manifest.json"):
        with suppress(SettingError, KeyError, TypeError):
            return str(read_json(manifest)["facts"]["command"])
    for file, read_document in ((directory / "summary.json", read_json), (directory / "config.yaml", read_yaml)):
        document = read_document(file) if file.exists() else None
        for kind, key in _IDENTIFYING_KEYS.items():
            if isinstance(document, dict) and key in document:
                return kind
    if (directory / "report/report.html").exists() and (
        directory.name.startswith("sweep-") or any(directory.glob("seed_*"))
    ):
        return "sweep"
    return next((command for command in _SIGNATURES if find_unrecorded_outputs(directory, command)), None)


def migrate_column_name(name: str) -> str:
    """Return the current name of a column. Release 0.2 logged value targets and Q estimates under `return/`."""
    if name == "return/q_discounted_reward":
        return "value/q_mean"
    return re.sub(r"^(teacher_)?return/(.+)_discounted_reward$", r"\1value/\2_target_mean", name)


def migrate_evaluation(evaluation: dict[str, Any], training_protocol: dict[str, Any]) -> dict[str, Any]:
    """Return a released `evaluation` with its protocol. Release 0.1 stored none, and used `training_protocol`."""
    return {"protocol_settings": training_protocol} | evaluation


def extract_logged_images(directory: Path) -> dict[str, bytes]:
    """Return the latest `map` and `clip` of a run that logged them only to TensorBoard."""
    # Imported here because every command imports this module, and protobuf is slow to import.
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
    from tensorboard.compat.proto.event_pb2 import Event

    images: dict[str, bytes] = {}
    for file in sorted(directory.glob("events.out.tfevents.*"), reverse=True):
        for record in _read_image_records(file):
            with suppress(DecodeError):
                for value in Event.FromString(record).summary.value:
                    if value.HasField("image"):
                        name = "clip" if value.tag.endswith("clip") else "map"
                        images.setdefault(name, value.image.encoded_image_string)
            if images.keys() == {"map", "clip"}:
                return images
    return images


def _read_image_records(path: Path) -> Iterator[bytes]:
    """Yield the records of an event file that are larger than a scalar, newest first.

    TensorBoard's reader checksums every byte in Python, which takes minutes for the clips of a long run.
    """
    with suppress(OSError), path.open("rb") as file:
        file_size, spans, offset = path.stat().st_size, [], 0
        while offset + _RECORD_HEADER.size <= file_size:
            file.seek(offset)
            length, _ = _RECORD_HEADER.unpack(file.read(_RECORD_HEADER.size))
            offset += _RECORD_HEADER.size
            if _MAX_SCALAR_RECORD_BYTES < length <= file_size - offset:
                spans.append((offset, length))
            offset += length + _RECORD_CHECKSUM_BYTES
        for offset, length in reversed(spans):
            file.seek(offset)
            yield file.read(length)
