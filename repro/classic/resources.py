"""Memory checks and progress reporting for the studies."""

from collections.abc import Collection, Iterator
from typing import TypeVar

from repro import allocation
from repro.runs.display import open_progress_bar

T = TypeVar("T")


def require_memory(value_count: int, **settings: int | None) -> None:
    """Raise unless `value_count` 8-byte values fit in memory. The error names the `settings` that determine it."""
    description = " ".join(f"{key}={value}" for key, value in settings.items() if value is not None)
    allocation.require_memory({description: 8 * value_count})


def track_progress(jobs: Collection[T]) -> Iterator[T]:
    """Yield each of `jobs`, advancing a progress bar after each."""
    with open_progress_bar("Running") as update_progress:
        for completed_count, job in enumerate(jobs, 1):
            yield job
            update_progress(completed_count / len(jobs), "")
