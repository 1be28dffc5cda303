"""Rendering of learning curves and of intervals across games, with matplotlib."""

import io
import math
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from repro.results.published import EVALUATION_MEAN, TRAINING_MAXIMUM
from repro.results.report.curves import Plot
from repro.results.report.tables import Result

FORMATS = ("png", "pdf", "svg")
Styles = Mapping[tuple[str, int], dict[str, Any]]
"""Line properties, by label and by the number of earlier curves of the plot that have the same label."""
_PLOT_WIDTH, _PLOT_HEIGHT, _MIN_FIGURE_WIDTH, _PAGE_FIGURE_WIDTH = 3.4, 2.6, 4.6, 9.6
_LINE_HEIGHT, _CHARACTER_WIDTH, _LEGEND_HANDLE_WIDTH = 0.19, 0.068, 0.6
"""Sizes are in inches."""
_MAX_LABEL_LENGTH, _MAX_TITLE_LENGTH = 56, 36
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#7f3c8d", "#8c6d31", "#8c8c8c")
"""Okabe and Ito's color-blind-safe palette without its yellow, and three more."""
_LINE_STYLES = ("-", "--", "-.", (0, (6, 1, 1, 1, 1, 1)))
_PUBLISHED_MARKERS = {TRAINING_MAXIMUM: "^", EVALUATION_MEAN: "s"}
_RC_PARAMS: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "text.parse_math": False,  # labels contain user text
    "text.usetex": False,
    "pdf.fonttype": 42,  # TrueType, because many publishers reject Type 3 fonts
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "report",  # element ids are otherwise random
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}
_METADATA: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
"""Without dates, equal runs give equal files."""


def assign_styles(label_lists: Iterable[Iterable[str]]) -> Styles:
    """Return a style for the labels of each plot in `label_lists`, so that a label looks the same in every plot."""
    keys = dict.fromkeys(key for labels in label_lists for key in _list_style_keys(labels))
    return {
        key: {
            "color": _COLORS[index % len(_COLORS)],
            "linestyle": _LINE_STYLES[index // len(_COLORS) % len(_LINE_STYLES)],
        }
        for index, key in enumerate(keys)
    }


@rc_context(_RC_PARAMS)
def render_curves(plots: Sequence[Plot], styles: Styles, is_for_page: bool = False) -> dict[str, bytes]:
    """Return a grid of `plots` above one legend, by format. With `is_for_page`, it is a wide SVG without titles."""
    row_count = max(math.isqrt(len(plots)), 1)
    column_count = math.ceil(len(plots) / row_count)
    width = _PAGE_FIGURE_WIDTH if is_for_page else max(_PLOT_WIDTH * column_count, _MIN_FIGURE_WIDTH)
    figure = Figure(layout="constrained")
    handles: dict[tuple[str, int], Line2D] = {}
    for index, plot in enumerate(plots, 1):
        axes = figure.add_subplot(row_count, column_count, index)
        axes.set_title("" if is_for_page else _wrap_title(plot.title))
        handles |= _draw_plot(axes, plot, styles)
    keys = sorted(handles, key=lambda key: key not in styles)
    label_lines = [textwrap.wrap(label, _MAX_LABEL_LENGTH) or [""] for label, _ in keys]
    entry_width = _LEGEND_HANDLE_WIDTH + _CHARACTER_WIDTH * max(len(line) for lines in label_lines for line in lines)
    legend_rows = math.ceil(len(keys) / max(int(width / entry_width), 1))
    legend = figure.legend(
        [handles[key] for key in keys],
        ["placeholder"] * len(keys),  # matplotlib omits a label that starts with an underscore
        loc="outside lower center",
        ncols=math.ceil(len(keys) / legend_rows),
        columnspacing=1.2,
    )
    for text, lines in zip(legend.get_texts(), label_lines, strict=True):
        text.set_text("\n".join(lines))
    legend_height = legend.get_window_extent().height / figure.dpi
    figure.set_size_inches(width, (_PLOT_HEIGHT + 0.3 * (len(plots) == 1 or is_for_page)) * row_count + legend_height)
    return _encode_figure(figure, ["svg"] if is_for_page else FORMATS)


@rc_context(_RC_PARAMS)
def render_intervals(results: Sequence[Result], styles: Styles) -> dict[str, bytes]:
    """Return the interquartile mean and interval of each of `results`, by format. Each set of games has its axes."""
    groups: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        groups[result.game].append(result)
    heights = [0.9 + 1.6 * _LINE_HEIGHT * len(group) for group in groups.values()]
    figure = Figure((1.6 * _PLOT_WIDTH, sum(heights)), layout="constrained")
    grid = figure.subplots(len(groups), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (games, group) in zip(grid, groups.items(), strict=True):
        axes.use_sticky_edges = False  # bars would start on the axis
        has_equal_frames = len({result.frames for result in group}) == 1
        labels = [each.label + f" ({_format_frames(each.frames)} frames)" * (not has_equal_frames) for each in group]
        for row, (result, key) in enumerate(zip(group, _list_style_keys(each.label for each in group), strict=True)):
            assert result.iqm is not None
            value, low, high = result.iqm
            if low is not None and high is not None:
                axes.barh(row, high - low, 0.6, low, color=styles[key]["color"], alpha=0.6)
            axes.vlines(value, row - 0.3, row + 0.3, "black")
        axes.set_yticks(range(len(group)), [textwrap.fill(label, _MAX_TITLE_LENGTH) for label in labels])
        axes.set_title(textwrap.fill(textwrap.shorten(games, 2 * _MAX_TITLE_LENGTH), _MAX_TITLE_LENGTH + 8))
        axes.set(xlabel=f"{group[0].metric} (IQM)", ylim=(len(group) - 0.5, -0.5))
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(FuncFormatter(_format_value))
        axes.grid(False, axis="y")
    return _encode_figure(figure, FORMATS)


def _draw_plot(axes: Axes, plot: Plot, styles: Styles) -> dict[tuple[str, int], Line2D]:
    """Draw `plot` on `axes`, and return its legend handles by style key."""
    handles = {}
    for curve, key in zip(plot.curves, _list_style_keys(curve.experiment.label for curve in plot.curves), strict=True):
        style = styles[key]
        (handles[key],) = axes.plot(curve.frames, curve.center, marker="." * (len(curve.frames) == 1), **style)
        if curve.band:
            axes.fill_between(curve.frames, *curve.band, color=style["color"], alpha=0.18, linewidth=0)
        for frames, values in curve.continuations:
            axes.plot(frames, values, linewidth=0.6, **style)
        if curve.published_points:
            statistic = curve.experiment.comparison["published"]["statistic"]
            shape = _PUBLISHED_MARKERS.get(statistic, "D")
            marker: Any = {"marker": shape, "linestyle": ":", "markerfacecolor": "white", "markersize": 4}
            axes.plot(*zip(*curve.published_points, strict=True), color=style["color"], **marker)
            handles[f"Published {statistic}", -1] = Line2D([], [], color="grey", **marker)
    if not any(len(curve.frames) or curve.published_points for curve in plot.curves):
        axes.text(0.5, 0.5, "No value has been logged yet", ha="center", transform=axes.transAxes)
        axes.set(xlim=(0, max(curve.experiment.frames for curve in plot.curves)), yticks=[])
    elif plot.is_logarithmic:
        axes.set_xscale("log")
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_xlim(left=0)
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10], integer=True))
    if plot.column == "rooms":
        axes.yaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    axes.set(xlabel="Frames" + " (log scale)" * (axes.get_xscale() == "log"))
    axes.set_ylabel(textwrap.fill(plot.metric_title, _MAX_TITLE_LENGTH))
    axes.xaxis.set_major_formatter(FuncFormatter(_format_frames))
    axes.yaxis.set_major_formatter(FuncFormatter(_format_value))
    return handles


def _wrap_title(title: str) -> str:
    """Wrap a long `title`, preferably before its parenthesis."""
    parts = title.replace(" (", "\n(", 1).split("\n") if len(title) > _MAX_TITLE_LENGTH else [title]
    return "\n".join(textwrap.fill(part, _MAX_TITLE_LENGTH) for part in parts)


def _list_style_keys(labels: Iterable[str]) -> list[tuple[str, int]]:
    counts: Counter[str] = Counter()
    keys = []
    for label in labels:
        keys.append((label, counts[label]))
        counts[label] += 1
    return keys


def _format_frames(frames: float, _position: int | None = None) -> str:
    size, suffix = next((unit for unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if frames >= unit[0]), (1, ""))
    return f"{frames / size:.4g}{suffix}"


def _format_value(value: float, _position: int | None = None) -> str:
    return f"{round(value, 12) + 0.0:,.8g}".replace("-", "\N{MINUS SIGN}")


def _encode_figure(figure: Figure, formats: Sequence[str]) -> dict[str, bytes]:
    """Return `figure` in each of `formats`. The layout, which is the slowest part, is computed once."""
    layout_engine = figure.get_layout_engine()
    assert layout_engine is not None
    layout_engine.execute(figure)
    figure.set_layout_engine(None)
    files = {file_format: io.BytesIO() for file_format in formats}
    for file_format, file in files.items():
        figure.savefig(file, format=file_format, dpi=200, metadata=_METADATA.get(file_format))
    return {file_format: file.getvalue() for file_format, file in files.items()}
