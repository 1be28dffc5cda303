"""The data types that a study returns: estimates, tables and plot panels."""

import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from repro.results import markdown

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Estimate:
    """A mean over runs and its standard error, which is None for a single run."""

    mean: float
    standard_error: float | None

    @classmethod
    def from_samples(cls, samples: ArrayLike) -> "Estimate":
        """Compute the estimate from `samples` [runs]."""
        values = np.asarray(samples, float)
        return cls(float(values.mean()), float(values.std(ddof=1) / len(values) ** 0.5) if len(values) > 1 else None)

    def __str__(self) -> str:
        decimals = min(max(2 - math.floor(math.log10(abs(self.mean) or 100)), 0), 4)
        return " ± ".join(f"{value:,.{decimals}f}" for value in (self.mean, self.standard_error) if value is not None)


def summarize_estimates(name: str, estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    """Return two entries for summary.json: the means under `name`, and their standard errors."""
    return {
        name: {key: estimate.mean for key, estimate in estimates.items()},
        f"{name}_standard_error": {key: estimate.standard_error for key, estimate in estimates.items()},
    }


@dataclass(frozen=True)
class Panel:
    """One subplot, with `curves` by legend label."""

    title: str
    x_label: str
    y_label: str
    curves: Mapping[str, ArrayLike]
    x: ArrayLike | None = None
    """Marked x coordinates. If None, each curve is plotted against 1, 2, ... without markers."""
    x_scale: Literal["linear", "log", "symlog"] = "linear"
    y_scale: Literal["linear", "log", "symlog"] = "linear"


@dataclass(frozen=True)
class StudyResult:
    """The contents of a study's table.md, figure.png and summary.json."""

    tables: dict[str, Rows]
    """Rows by table title."""
    notes: str
    """Caption of the tables, with the source of every published value."""
    panels: list[Panel]
    summary: dict[str, Any]

    def to_markdown(self) -> str:
        """Render the tables and then the notes."""
        tables = (f"## {title}\n\n{_format_table(rows)}" for title, rows in self.tables.items())
        return "\n\n".join([*tables, textwrap.fill(self.notes, 120)]) + "\n"


def _format_table(rows: Rows) -> str:
    """Render `rows` as a Markdown table, omitting columns in which every value is None."""
    names = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    return markdown.format_table([{name: _format_cell(row[name]) for name in names} for row in rows], padded=True)


def _format_cell(value: Any) -> str:
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else str(value)
