"""Grouping of experiments into panels, which share axes, and their titles."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from repro.documents import read_yaml
from repro.emulators.games import GYMNASIUM
from repro.envs.protocol import Protocol, load_protocol
from repro.errors import SettingError
from repro.paths import CONFIGS
from repro.results.records import RunRecord
from repro.results.report import labels, names
from repro.results.report.experiments import EnvKey, Experiment, group_into_experiments
from repro.results.report.options import ReportOptions


@dataclass(frozen=True)
class Panel:
    """The experiments of one game and protocol. `subtitle` names the protocol and the settings that they share."""

    experiments: list[Experiment]
    title: str
    subtitle: str
    metric_title: str

    @property
    def game(self) -> str:
        """The `env` setting of the experiments."""
        return self.experiments[0].settings.env

    @property
    def is_exploration(self) -> bool:
        """Whether the runs are from `repro explore`."""
        return self.experiments[0].protocol is None

    @property
    def is_released(self) -> bool:
        """Whether the panel holds only releases."""
        return all(experiment.is_released for experiment in self.experiments)


def group_into_panels(records: Sequence[RunRecord], options: ReportOptions) -> tuple[list[Panel], dict[str, str]]:
    """Return the panels, with the user's runs before the releases, and the reason for each skipped duplicate."""
    experiments, duplicates = group_into_experiments(records, options)
    groups: dict[tuple[EnvKey, Protocol | None], list[Experiment]] = defaultdict(list)
    for experiment in experiments:
        groups[experiment.env_key, experiment.protocol].append(experiment)
    for group in groups.values():
        for experiment, label in zip(group, labels.build_labels(group), strict=True):
            experiment.label = label
    title_keys = {key for experiment in experiments for key in (experiment.settings.env, experiment.column)}
    labels.apply_custom_labels(
        experiments, {key: text for key, text in options.labels.items() if key not in title_keys}
    )
    panels = []
    for (env_key, protocol), group in groups.items():
        game, column = group[0].settings.env, group[0].column
        title = _get_env_title(group[0], experiments, options)
        # A release does not lengthen the title of the user's panel, because the figure omits release-only panels.
        others = [other[0] for other in groups.values() if other is not group and other[0].env_key == env_key]
        if other_protocols := [other.protocol for other in others if group[0].is_released or not other.is_released]:
            title += f" ({_distinguish_protocol(protocol, other_protocols)})"
        subtitle = ", ".join([describe_protocol(protocol), *labels.describe_shared_fields(group)])
        metric_title = options.labels.get(column, names.get_metric_title(column, game))
        panels.append(Panel(sort_by_custom_rank(group), *map(names.make_printable, (title, subtitle, metric_title))))
    return panels, duplicates


def _get_env_title(experiment: Experiment, experiments: Sequence[Experiment], options: ReportOptions) -> str:
    """Return the title of the game of `experiment`, with its code's hash if `experiments` have another version."""
    game, (name, code_hash) = experiment.settings.env, experiment.env_key
    has_other_version = any(other.env_key.name == name and other.env_key != experiment.env_key for other in experiments)
    return options.labels.get(game, names.get_game_title(game)) + f", code {code_hash[:8]}" * has_other_version


def sort_by_custom_rank(experiments: Sequence[Experiment]) -> list[Experiment]:
    """Return `experiments` in the order of the user's labels, followed by those without one."""
    return sorted(experiments, key=lambda experiment: (experiment.custom_rank is None, experiment.custom_rank))


def describe_protocol(protocol: Protocol | None) -> str:
    """Return the name of `protocol` with the fields that differ from its defaults. None is Go-Explore's search."""
    if protocol is None:
        return "deterministic trajectories"
    defaults: dict[str, Any]
    try:
        defaults = asdict(load_protocol(protocol.name))
    except SettingError:
        defaults = {"name": protocol.name}
    if protocol.name == GYMNASIUM:  # the image's size has no default, because it depends on the environment
        defaults = asdict(load_protocol("standard")) | read_yaml(CONFIGS / "env" / "gymnasium.yaml")["protocol"]
        defaults |= {"height": None, "width": None, "stack": 1, "cropped_rows": (0, 0)}
    changes = [
        names.describe_setting(key, value) for key, value in asdict(protocol).items() if value != defaults.get(key)
    ]
    return ", ".join([f"{protocol.name} protocol", *changes])


def _distinguish_protocol(protocol: Protocol | None, others: Sequence[Protocol | None]) -> str:
    """Return the name of `protocol`, with the fewest fields that distinguish it from `others` of that name."""
    if protocol is None:
        return describe_protocol(protocol)
    all_fields = [asdict(each) for each in (protocol, *others) if each and each.name == protocol.name]
    fields = [names.describe_setting(key, all_fields[0][key]) for key in labels.select_distinguishing_names(all_fields)]
    return ", ".join([f"{protocol.name} protocol", *fields])
