"""The report's results and curves as CSV, and its results as LaTeX tables."""

import csv
import io
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from repro.results.report.curves import Plot
from repro.results.report.names import make_printable
from repro.results.report.tables import AGGREGATE, TRAINING, Result
from repro.runs.display import format_count, format_score

_MAX_UNWRAPPED_LABEL_LENGTH, _MAX_HEADING_LENGTH = 18, 75
_LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r'\texttt{"}',
    # At the start of a row, these two would be arguments of the preceding line break.
    "[": "{[}",
    "*": "{*}",
}


def encode_results_csv(results: Sequence[Result]) -> bytes:
    """Return one row of unrounded numbers for each of `results`. A value that is undefined is empty."""
    header = ["kind", "game", "protocol", "label", "metric", "frames", "count"]
    header += [f"{statistic}{suffix}" for statistic in ("mean", "iqm") for suffix in ("", "_low", "_high")]
    rows = [
        [
            *(result.kind, result.game, result.protocol, result.label, result.metric, result.frames, result.count),
            *(value for estimate in (result.mean, result.iqm) for value in estimate or [None] * 3),
        ]
        for result in results
    ]
    return _encode_csv([header, *rows])


def encode_curves_csv(plots: Sequence[Plot]) -> bytes:
    """Return one row for each point of each curve of `plots`, with the bounds of its band if it has one."""
    rows: list[list[Any]] = [["game", "label", "frames", "value", "low", "high"]]
    for plot in plots:
        for curve in plot.curves:
            columns = [array.tolist() for array in (curve.frames.astype(int), curve.center, *(curve.band or ()))]
            rows += [
                [plot.title, curve.experiment.label, *point, None, None][:6] for point in zip(*columns, strict=True)
            ]
    return _encode_csv(rows)


def encode_latex(results: Sequence[Result]) -> bytes:
    """Return a booktabs table for each kind of result and metric in `results`."""
    groups: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in results:
        groups[result.kind, result.metric].append(result)
    tables = [_format_latex_table(group) for group in groups.values()]
    return "\n\n".join([r"% Requires \usepackage{booktabs}.", *tables]).encode() + b"\n"


def escape_latex(text: str) -> str:
    """Return LaTeX that typesets `text` literally."""
    escaped = "".join(_LATEX_ESCAPES.get(character, character) for character in make_printable(text))
    return re.sub(r"([-'])(?=\1)", r"\1{}", escaped)  # a pair would become a ligature


def _format_latex_table(results: Sequence[Result]) -> str:
    kind = results[0].kind
    unit = "runs" if kind in (TRAINING, AGGREGATE) else "episodes"
    has_long_label = max(len(result.label) for result in results) > _MAX_UNWRAPPED_LABEL_LENGTH
    rows = [
        {
            "Method": r"\raggedright " * has_long_label + escape_latex(result.label),
            unit.capitalize(): str(result.count),
            "Frames": format_count(result.frames),
            "Mean": _format_latex_estimate(result.mean),
            "IQM": _format_latex_estimate(result.iqm),
        }
        for result in results
    ]
    columns = [name for name in rows[0] if any(row[name] for row in rows)]
    alignment = (r"p{0.25\linewidth}" if has_long_label else "l") + "r" * (len(columns) - 1)
    lines, previous_game = [], None
    for result, row in zip(results, rows, strict=True):
        if result.game != previous_game:
            heading = escape_latex(
                textwrap.shorten(previous_game := result.game, _MAX_HEADING_LENGTH, placeholder=" ...")
            )
            lines += [r"\midrule", rf"\multicolumn{{{len(columns)}}}{{l}}{{\emph{{{heading}}}}} \\"]
        lines.append(" & ".join(row[name] for name in columns) + r" \\")
    stratification = ", stratified by game" * (kind == AGGREGATE)
    caption = f"{results[0].metric} ({kind}). Brackets hold 95% bootstrap intervals over {unit}{stratification}."
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering\small\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{escape_latex(caption)}}}",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            " & ".join(columns) + r" \\",
            *lines,
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
    )


def _format_latex_estimate(estimate: Sequence[float | None] | None) -> str:
    numbers = [re.sub("^-", "$-$", format_score(value)) for value in estimate or [] if value is not None]
    return "".join(numbers[:1]) + (rf" {{\scriptsize[{numbers[1]}, {numbers[2]}]}}" if numbers[1:] else "")


def _encode_csv(rows: Iterable[Sequence[Any]]) -> bytes:
    """Quote every text cell, and prefix an apostrophe to one that a spreadsheet would evaluate as a formula."""
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        writer.writerow(
            re.sub(r"^(?=[=+\-@])", "'", make_printable(cell)) if isinstance(cell, str) else cell for cell in row
        )
    return text.getvalue().encode()
