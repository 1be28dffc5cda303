"""Mutual exclusion between concurrent invocations of `repro reproduce` on one output directory.

A run's own lock is acquired only after its subprocess has started, which takes seconds. The scheduler therefore holds a
second lock, the claim, from before that start until the subprocess has exited.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

_CLAIM_TIMEOUT_SECONDS = 0.2
"""Longer than `is_run_active` holds a lock, so that a status query does not make a scheduler skip a run."""


@contextmanager
def claim_run(run_directory: Path) -> Iterator[bool]:
    """Yield whether this process has exclusive use of `run_directory` until the context exits."""
    claim_path = _get_claim_path(run_directory)
    claim_path.parent.mkdir(parents=True, exist_ok=True)
    try:
        claim = FileLock(claim_path).acquire(timeout=_CLAIM_TIMEOUT_SECONDS)
    except Timeout:
        yield False
        return
    with claim:
        yield not _is_locked(run_directory / ".lock")


def is_run_active(run_directory: Path) -> bool:
    """Return whether a scheduler has claimed `run_directory`, or any command is running in it. Writes nothing."""
    return _is_locked(_get_claim_path(run_directory)) or _is_locked(run_directory / ".lock")


def _get_claim_path(run_directory: Path) -> Path:
    return run_directory.parent / ".claims" / f"{run_directory.name}.lock"


def _is_locked(lock_path: Path) -> bool:
    try:
        with lock_path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
