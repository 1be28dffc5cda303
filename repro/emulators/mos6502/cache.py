"""The disk cache of object code. A missing, corrupt or unwritable entry causes a recompile, never a wrong result."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def get_cache_directory() -> Path:
    """Return the cache directory: under `REPRO_CACHE` if set, else under `XDG_CACHE_HOME` or `~/.cache`."""
    if override := os.environ.get("REPRO_CACHE"):
        return Path(override).expanduser() / "vcs"
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "repro" / "vcs"  # noqa: PTH111


def load_or_compile(name: str, key: bytes, compile_code: Callable[[], bytes]) -> bytes:
    """Return the object code cached under `name` and `key`. On a miss, call `compile_code` and cache its result.

    Each `key` has its own file, so checkouts with different sources share the directory without evicting each other.
    """
    path = get_cache_directory() / f"{name}-{hashlib.sha256(key).hexdigest()[:24]}.bin"
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == _compute_checksum(key, stored[32:]):
            return stored[32:]
    content = compile_code()
    try:
        _write_atomically(path, _compute_checksum(key, content) + content)
    except OSError as error:
        remedy = "Set REPRO_CACHE to a writable directory to avoid recompiling."
        print(f"Cannot cache compiled code in {path.parent} ({error.strerror}). {remedy}", file=sys.stderr)
    return content


def _compute_checksum(key: bytes, content: bytes) -> bytes:
    return hashlib.sha256(key + content).digest()


def _write_atomically(path: Path, content: bytes) -> None:
    """Write `content` to `path` through a temporary file. Among concurrent writers, the last rename takes effect."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary_name = tempfile.mkstemp(dir=path.parent, suffix=".part")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
        Path(temporary_name).replace(path)
    finally:
        Path(temporary_name).unlink(missing_ok=True)
