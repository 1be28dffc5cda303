"""The figures of docs/small.md, which compare the bonuses under one learner."""

from repro import paths
from repro.results.records import load_record
from repro.results.report import curves, figures
from repro.results.report.labels import RELEASED_SUFFIX
from repro.results.report.options import ReportOptions
from repro.results.report.panels import group_into_panels

FIGURES_BY_GLOB = {"baseline-*": "baselines.png", "grid-*-ppo-*": "grid-ppo.png", "grid-*-a2c-*": "grid-a2c.png"}
"""The globs of the plan's runs that compare bonuses and reproduce no paper, and the file names of their figures."""
_OPTIONS = ReportOptions(published=False, smoothing=500_000)


def render_comparison_figures() -> dict[str, bytes]:
    """Return the PNG of each glob that matches a release, by file name. A bonus has the same color in all of them."""
    plots_by_name = {name: plots for glob, name in FIGURES_BY_GLOB.items() if (plots := _build_plots(glob))}
    styles = figures.assign_styles(
        [curve.experiment.label for curve in plot.curves] for plots in plots_by_name.values() for plot in plots
    )
    return {name: figures.render_curves(plots, styles)["png"] for name, plots in plots_by_name.items()}


def _build_plots(glob: str) -> list[curves.Plot]:
    """Return one plot for each game of the releases that match `glob`."""
    panels, _ = group_into_panels([load_record(path) for path in sorted(paths.RELEASED.glob(glob))], _OPTIONS)
    for panel in panels:
        for experiment in panel.experiments:
            experiment.label = experiment.label.removesuffix(RELEASED_SUFFIX)
    return [curves.build_plot(panel, panel.experiments[0].column, panel.metric_title, _OPTIONS) for panel in panels]
