"""Console output: log messages, number formatting and the progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

LOG_INTERVAL_SECONDS = 30.0
"""The interval between progress lines when stderr is not a terminal."""


def log_info(message: str) -> None:
    """Print `message` to stderr as plain text, above any progress bar."""
    Console(stderr=True).print(message, markup=False, highlight=False, emoji=False, soft_wrap=True)


def format_count(number: float) -> str:
    """Format `number` as 12,345, or to three significant digits as 1.23M or 1.23B."""
    for size, suffix in ((1e9, "B"), (1e6, "M")):
        if number >= size:
            return f"{float(f'{number / size:.3g}'):g}{suffix}"
    return f"{number:,.0f}"


def format_score(score: float | None) -> str:
    """Format `score` as an integer from 100 up, else to three significant digits. None becomes a dash."""
    return "-" if score is None else f"{score:,.0f}" if abs(score) >= 100 else f"{score:.3g}"


def format_duration(seconds: float) -> str:
    """Format `seconds` in the largest unit of which it has at least two."""
    for size, unit in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.0f} s"


@contextmanager
def open_progress_bar(
    title: str, is_upper_bound: bool = False, initial_fraction: float = 0.0, clock: Callable[[], float] = monotonic
) -> Iterator[Callable[[float, str], None]]:
    """Show a progress bar named `title`, and yield `update(fraction_done, status)`.

    The time left is `fraction_done` extrapolated over the seconds of `clock`. `is_upper_bound` labels it as a maximum.
    The bar of resumed work starts at `initial_fraction`, and `fraction_done` is then a fraction of the remainder.
    """
    console, start_seconds, last_log_time = Console(stderr=True), clock(), monotonic()
    columns = (TextColumn(title, markup=False), BarColumn(12), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=console, disable=not console.is_terminal, refresh_per_second=2) as bar:
        task = bar.add_task("", total=1.0)

        def update(fraction_done: float, status: str) -> None:
            nonlocal last_log_time
            now, elapsed_seconds = monotonic(), clock() - start_seconds
            if 0 < fraction_done < 1 and elapsed_seconds:
                time_left = format_duration(elapsed_seconds * (1 - fraction_done) / fraction_done)
                status += f"  {'up to ' * is_upper_bound}{time_left} left"
            total_fraction = initial_fraction + (1 - initial_fraction) * fraction_done
            bar.update(task, completed=total_fraction, description=status)
            if not console.is_terminal and now - last_log_time > LOG_INTERVAL_SECONDS:
                last_log_time = now
                log_info(f"{title} {total_fraction:.0%}  {status}")

        yield update
