"""Directory names that are derived from settings, so that the same command finds the same directory again."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from repro import paths
from repro.emulators.games import is_env_file


def build_run_directory(base_name: str, changes: Mapping[str, Any]) -> Path:
    """Return the default run directory. `changes` are the settings that differ from those which `base_name` implies."""
    if not changes:
        return paths.RUNS / base_name
    if "bonus.file" in changes:
        return paths.RUNS / f"{Path(changes['bonus.file']).stem}-{base_name}-{hash_settings(changes)}"
    name = f"{base_name}-{format_label(changes)}"
    if "bonus.name" in changes:
        name = f"{changes['bonus.name'] or 'none'}-{name}"
    return paths.RUNS / name


def format_label(changes: Mapping[str, Any]) -> str:
    """Return a file name component that shows the first of `changes`, and differs if any of them differs."""
    text = "-".join(f"{key}={value}" for key, value in changes.items())
    if len(text) <= 60 and re.fullmatch(r"[\w.=-]*", text, re.ASCII):
        return text.replace("=", "_")
    return f"{sanitize_name(text.split('-')[0])}-{hash_settings(changes)}"


def format_env_label(env: str, code_sha256: str | None = None) -> str:
    """Return a file name component for `env`. That of a Python file also depends on its path and `code_sha256`."""
    label = sanitize_name(Path(env).stem if is_env_file(env) else env)
    is_ambiguous = is_env_file(env) or len(label) < len(env)
    return f"{label}_{hash_settings({env: code_sha256})}" if is_ambiguous else label


def sanitize_name(text: str) -> str:
    """Return at most 40 characters of `text`, with those that are unsafe in a file name replaced by underscores."""
    return re.sub(r"[^\w.-]+", "_", text, flags=re.ASCII)[:40]


def hash_settings(values: Mapping[str, Any]) -> str:
    """Return 8 hexadecimal digits of the SHA-256 of `values`, independent of key order."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:8]
