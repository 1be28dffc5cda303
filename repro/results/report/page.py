"""Rendering of the report as one self-contained HTML file."""

import base64
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from jinja2 import Environment, StrictUndefined
from PIL.Image import DecompressionBombError

from repro.results.formatting import get_room_label
from repro.results.report import figures, names
from repro.results.report.curves import Plot, build_plot
from repro.results.report.options import ReportOptions
from repro.results.report.panels import Panel
from repro.results.report.tables import AGGREGATE, Section
from repro.runs.directory import RunDirectory
from repro.runs.images import ensure_color_bar

MAX_CLIP_BYTES = 25_000_000
"""The total size of embedded clips. Further clips are omitted, so that the page stays small enough to share."""

_TEMPLATE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Hard-exploration report</title>
<link rel="icon" href="data:,">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1f23; background: #fff; max-width: 72rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: break-word }
h2 { margin: 2.5rem 0 0; padding-top: 1rem; border-top: 1px solid #d5d9de; font-size: 1.25rem }
a { color: #1558a6 }
.wide { overflow-x: auto; margin: 1rem 0 }
.wide img { width: 100%; min-width: 44rem }
img.aggregate { width: 40rem; max-width: 100%; margin-top: 1rem }
nav ul { columns: 24rem }
table { border-collapse: collapse; width: 100%; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .6rem; border-bottom: 1px solid #e4e7eb; text-align: left }
th { vertical-align: bottom; background: #f4f6f8 }
td { vertical-align: top }
td.short { white-space: nowrap }
.muted, figcaption { color: #555d66; font-size: 13px }
.gallery { display: flex; flex-wrap: wrap; gap: 1rem 2rem }
figure { margin: 0; max-width: 100% }
figure img { max-height: 22rem; max-width: 100%; vertical-align: top }
figcaption { width: 0; min-width: max(100%, 14rem) }
</style>
<h1>Hard-exploration report</h1>
<p>{{ introduction }}</p>
<nav><ul>
{% for section in sections %}<li><a href="#section{{ loop.index }}">{{ section.title }}</a></li>{% endfor %}
{% if skipped %}<li><a href="#skipped">Skipped</a></li>{% endif %}
</ul></nav>
{% for section in sections %}
{% set media = panel_media[loop.index0] %}
<h2 id="section{{ loop.index }}">{{ section.title }}</h2>
<div class="muted">{{ section.subtitle }}</div>
{% if media %}
<div class="wide"><img src="{{ media.curves }}" alt="Learning curves: {{ section.title }}"></div>
{% else %}
<img class="aggregate" src="{{ aggregate }}" alt="Interquartile means across games">
{% endif %}
{% for rows in section.tables %}
<div class="wide"><table>
<tr>{% for name in rows[0] %}<th scope="col">{{ name }}</th>{% endfor %}</tr>
{% for row in rows %}
<tr>{% for cell in row.values() %}<td{{ ' class=short' if cell | length < 24 }}>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}
</table></div>
{% endfor %}
<ul class="muted">{% for note in section.notes %}<li>{{ note }}</li>{% endfor %}</ul>
{% if media %}
<div class="gallery">
{% for caption, image_urls in media.gallery %}
<figure>
{% for kind, source in image_urls.items() %}<img src="{{ source }}" alt="{{ kind }}"> {% endfor %}
<figcaption>{{ caption }}</figcaption>
</figure>
{% endfor %}
</div>
<details class="muted"><summary>Directories</summary><ul>
{% for experiment in media.panel.experiments %}
<li>{{ experiment.label }}: {{ experiment.runs | join(", ", "name") }}</li>
{% endfor %}
</ul></details>
{% endif %}
{% endfor %}
{% if skipped %}
<h2 id="skipped">Skipped</h2>
<ul>{% for name, reason in skipped.items() %}<li><code>{{ name }}</code> {{ reason }}</li>{% endfor %}</ul>
{% endif %}
</html>
"""
_INTRODUCTION = (
    "A line is the {statistic} over seeds, and its band the 95% bootstrap interval, which is too narrow with few "
    "seeds. Thin lines are seeds that ran longer. Markers are published results, shown only for matching "
    "protocol and settings. A training score is the mean of the last 100 episodes. An evaluation's interval is "
    "over its episodes."
)


@dataclass(frozen=True)
class _PanelMedia:
    panel: Panel
    curves: str
    gallery: list[tuple[str, dict[str, str]]]


def render_page(
    panels: Sequence[Panel],
    plots: Sequence[Plot],
    sections: Sequence[Section],
    skipped: Mapping[str, str],
    styles: figures.Styles,
    aggregate_svg: bytes,
    options: ReportOptions,
) -> str:
    """Return the HTML page. Each of `panels` has one of `plots` and of `sections`, in the same order.

    A further section, which is across games, shows `aggregate_svg`.
    """
    panel_media: list[_PanelMedia | None] = []
    remaining_clip_bytes = MAX_CLIP_BYTES
    for panel, plot in zip(panels, plots, strict=True):
        gallery = []
        for experiment in panel.experiments:
            best_run = max(experiment.runs, key=lambda run: np.nan_to_num(run.curves["score_best"][-1], nan=-np.inf))
            images, image_urls, captions = RunDirectory(best_run.path).read_images(), {}, []
            with suppress(KeyError, OSError, ValueError, DecompressionBombError):  # the map is absent or invalid
                image_urls["map"] = _encode_data_url("png", ensure_color_bar(images["map"]))
                captions.append(f"{'cells' if panel.is_exploration else 'positions'} by visit count")
            if "clip" in images and len(images["clip"]) <= remaining_clip_bytes:
                remaining_clip_bytes -= len(images["clip"])
                image_urls["clip"] = _encode_data_url("gif", images["clip"])
                captions.append("the best episode")
            elif "clip" in images:
                captions.append("the clip of the best episode is in the run directory")
            if captions:
                gallery.append(
                    (f"{experiment.label}, seed {best_run.settings.seed}: {'; '.join(captions)}", image_urls)
                )
        figure = figures.render_curves([plot, *_build_room_plots(panel, options)], styles, is_for_page=True)
        panel_media.append(_PanelMedia(panel, _encode_data_url("svg+xml", figure["svg"]), gallery))
    for index, section in enumerate(sections):
        if section.results[0].kind == AGGREGATE:
            panel_media.insert(index, None)
    introduction = _INTRODUCTION.format(statistic="mean" if options.statistic == "mean" else "interquartile mean")
    if options.smoothing:
        introduction += f" Curves are moving averages over {options.smoothing:,.0f} frames. Tables are not smoothed."
    template = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True).from_string(_TEMPLATE)
    return template.render(
        introduction=introduction,
        sections=sections,
        panel_media=panel_media,
        skipped=skipped,
        aggregate=_encode_data_url("svg+xml", aggregate_svg),
    )


def _build_room_plots(panel: Panel, options: ReportOptions) -> list[Plot]:
    """Return the plot of room counts that accompanies the scores of `panel`, if any count exceeds 1."""
    runs = [run for experiment in panel.experiments if experiment.reports_score for run in experiment.runs]
    if not get_room_label(panel.game) or not any((run.curves["rooms"] > 1).any() for run in runs):
        return []
    return [build_plot(panel, "rooms", names.get_metric_title("rooms", panel.game), options)]


def _encode_data_url(media_subtype: str, content: bytes) -> str:
    return f"data:image/{media_subtype};base64,{base64.b64encode(content).decode()}"
