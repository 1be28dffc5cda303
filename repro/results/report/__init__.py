"""`repro report`: an HTML page, figures and tables for a set of runs and the releases."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from repro import paths
from repro.errors import SettingError
from repro.results import markdown
from repro.results.formatting import MISSING, format_quantity
from repro.results.report import curves, exports, figures, page, tables
from repro.results.report.discovery import collect_records
from repro.results.report.options import ReportOptions
from repro.results.report.panels import Panel, group_into_panels
from repro.results.report.tables import Section
from repro.runs.outputs import OutputDirectory
from repro.runs.progress_table import TENSORBOARD_TAGS
from repro.validation import validate

_FIGURE_FILES = [f"{stem}.{file_format}" for stem in ("curves", "aggregate") for file_format in figures.FORMATS]
FILE_NAMES = ("report.html", "table.md", "table.csv", "table.tex", "curves.csv", *_FIGURE_FILES)
_MAX_LISTED_SKIPS = 5


def open_output_directory(out: Path) -> OutputDirectory:
    """Return `out` as a report directory. Raise if a file that no earlier report wrote would be overwritten."""
    outputs = OutputDirectory(out, "report")
    outputs.require_writable(*FILE_NAMES)
    return outputs


def write(
    folders: Sequence[str | PathLike[str]],
    out: str | PathLike[str],
    released: bool = True,
    seed: int = 0,
    **settings: Any,
) -> str:
    """Write a report on the runs under `folders` (runs/ if empty) to `out`, and return a console summary.

    `released` includes the releases. `seed` seeds the bootstrap. `settings` are the other fields of `ReportOptions`.
    """
    options = validate(ReportOptions, settings | {"released": released, "seed": seed})
    columns_by_tag: dict[str | None, str] = {tag: column for column, tag in TENSORBOARD_TAGS.items()}
    options = replace(options, metric=columns_by_tag.get(options.metric, options.metric))
    out, roots = Path(out), [Path(directory) for directory in folders]
    outputs = open_output_directory(out)
    records, skipped = collect_records(roots or [paths.RUNS] * paths.RUNS.exists(), options.released, options.metric)
    if not records:
        raise SettingError("\n".join(["There is no run to report on.", *_format_skipped(skipped)]))
    panels, duplicates = group_into_panels(records, options)
    skipped |= duplicates
    sections = [tables.build_section(panel, options) for panel in panels]
    files = _render_files(panels, sections, skipped, options)
    for name in FILE_NAMES:
        if name in files:
            outputs.write(name, files[name])
        else:
            outputs.remove(name)  # it would be attributed to this report
    lines = [
        line for panel, section in zip(panels, sections, strict=True) for line in _summarize_section(panel, section)
    ]
    written = (
        f"Written: {out / FILE_NAMES[0]}, and beside it {', '.join(name for name in FILE_NAMES[1:] if name in files)}"
    )
    return "\n".join([*lines, *_format_skipped(skipped), written])


def _render_files(
    panels: Sequence[Panel], panel_sections: Sequence[Section], skipped: Mapping[str, str], options: ReportOptions
) -> dict[str, bytes]:
    """Return the content of each output file, by name."""
    aggregate = tables.build_cross_game_section(panels, options)
    plots = [curves.build_plot(panel, panel.experiments[0].column, panel.metric_title, options) for panel in panels]
    label_lists = [[experiment.label for experiment in panel.experiments] for panel in panels]
    styles = figures.assign_styles([*label_lists, [result.label for result in aggregate.results] if aggregate else []])
    # The user's panels come first. Those of releases alone are exported only if there is nothing else.
    export_count = sum(not panel.is_released for panel in panels) or len(panels)
    exported_sections = [*panel_sections[:export_count], *filter(None, [aggregate])]
    sections = [*exported_sections, *panel_sections[export_count:]]
    results = [result for section in exported_sections for result in section.results]
    rendered = {
        "curves": figures.render_curves(plots[:export_count], styles),
        "aggregate": figures.render_intervals(aggregate.results, styles) if aggregate else {},
    }
    html = page.render_page(panels, plots, sections, skipped, styles, rendered["aggregate"].get("svg", b""), options)
    return {
        "report.html": html.encode("utf-8", "replace"),  # a directory name need not be valid UTF-8
        "table.md": _format_markdown(sections, skipped).encode("utf-8", "replace"),
        "table.csv": exports.encode_results_csv(results),
        "table.tex": exports.encode_latex(results),
        "curves.csv": exports.encode_curves_csv(plots[:export_count]),
        **{f"{stem}.{suffix}": content for stem, files in rendered.items() for suffix, content in files.items()},
    }


def _format_markdown(sections: Sequence[Section], skipped: Mapping[str, str]) -> str:
    skipped_section = Section("Skipped", "", [], [f"Directory {name} {reason}" for name, reason in skipped.items()], [])
    blocks = []
    for section in [*sections, *[skipped_section] * bool(skipped)]:
        blocks += [f"## {markdown.escape_text(section.title)}", markdown.escape_text(section.subtitle)]
        blocks += map(markdown.format_table, section.tables)
        blocks.append("\n".join(f"- {markdown.escape_text(note)}" for note in section.notes))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _summarize_section(panel: Panel, section: Section) -> list[str]:
    rows = section.tables[0]
    width = max(len(row["Run"]) for row in rows)
    is_training_score = panel.experiments[0].reports_score and not panel.is_exploration
    lines = [f"{section.title}: {'mean of recent training episodes' if is_training_score else panel.metric_title}"]
    for row in rows:
        seeds = format_quantity(int(row["Seeds"]), "seed")
        paper = f"; paper: {row['Paper']}" if row.get("Paper", MISSING) != MISSING else ""
        score = row.get("Final mean") or row.get("Best trajectory", MISSING)
        lines.append(f"  {row['Run']:{width}} {score:>7} at {row['Frames']} frames, {seeds}{paper}")
    return lines


def _format_skipped(skipped: Mapping[str, str]) -> list[str]:
    lines = [f"Skipped: {name} {reason}" for name, reason in skipped.items()]
    omitted_count = len(lines) - _MAX_LISTED_SKIPS
    return lines[:_MAX_LISTED_SKIPS] + [f"Skipped: {omitted_count} more"] * (omitted_count > 0)
