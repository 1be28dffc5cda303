"""Plotting of a study's panels in one figure."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from repro.classic.result import Panel

_MAX_COLUMNS, _COLOR_COUNT = 3, 10


def plot_panels(panels: Sequence[Panel]) -> Figure:
    """Plot `panels` on a grid. Curves with the same name have the same style, so they share one legend."""
    column_count, row_count = min(len(panels), _MAX_COLUMNS), math.ceil(len(panels) / _MAX_COLUMNS)
    figure = Figure(figsize=(4.6 * column_count + 2.4, 3.2 * row_count + 0.6), layout="constrained")
    names = list(dict.fromkeys(name for panel in panels for name in panel.curves))
    lines = {}
    for panel_index, panel in enumerate(panels, 1):
        axes = figure.add_subplot(row_count, column_count, panel_index)
        axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label)
        axes.set(xscale=panel.x_scale, yscale=panel.y_scale)
        axes.grid(alpha=0.3)
        for name, y in panel.curves.items():
            cycle_index, color_index = divmod(names.index(name), _COLOR_COUNT)
            x, marker = (np.arange(1, np.size(y) + 1), "") if panel.x is None else (panel.x, "o")
            linestyle = "--" if cycle_index else "-"
            (lines[name],) = axes.plot(x, y, color=f"C{color_index}", linestyle=linestyle, marker=marker)
    figure.legend(lines.values(), lines.keys(), loc="outside right upper", frameon=False)
    return figure
