"""The options of a report."""

from dataclasses import dataclass, field
from typing import Literal

from repro.validation import NonNegativeFloat, Seed


@dataclass(frozen=True)
class ReportOptions:
    """The fields are documented in configs/commands/report.yaml. `labels` holds its `label.PATTERN=TEXT` arguments."""

    metric: str | None = None
    statistic: Literal["mean", "iqm"] = "mean"
    smoothing: NonNegativeFloat = 0.0
    group_by: str | list[str] | None = None
    labels: dict[str, str] = field(default_factory=dict)
    normalize: bool = True
    released: bool = True
    published: bool = True
    seed: Seed = 0
