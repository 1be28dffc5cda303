"""Labels that distinguish experiments, and the user's replacements for them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from repro.errors import SettingError
from repro.results.report import names
from repro.results.report.experiments import Experiment

RELEASED_SUFFIX = " (released)"
_MAIN_FIELDS = ("cells", "learner", "budget")
"""The name fields that a label shows whenever the experiments differ in them."""


def build_labels(experiments: Sequence[Experiment]) -> list[str]:
    """Return a label for each of `experiments`: its method, and the fewest settings that distinguish it."""
    all_fields = [experiment.name_fields for experiment in experiments]
    varying = [name for name in _MAIN_FIELDS if len({fields.get(name) for fields in all_fields}) > 1]
    named_fields = ["recipe", *varying]  # our recipe must never be taken for the paper's method
    phrases = [
        [
            names.get_method_name(fields),
            *(names.describe_setting(name, fields[name]) for name in named_fields if name in fields),
        ]
        for fields in all_fields
    ]
    indices_by_label: dict[tuple[bool | str, ...], list[int]] = defaultdict(list)
    for index, experiment in enumerate(experiments):
        indices_by_label[experiment.is_released, *phrases[index]].append(index)
    for indices in indices_by_label.values():
        all_values = [
            experiments[index].group_values | all_fields[index] | experiments[index].identity for index in indices
        ]
        for name in select_distinguishing_names(all_values):
            for index, values in zip(indices, all_values, strict=True):
                phrases[index] += [names.describe_setting(name, values[name])] if name in values else []
    return [
        names.make_printable(", ".join(filter(None, parts)) or "All runs") + RELEASED_SUFFIX * experiment.is_released
        for experiment, parts in zip(experiments, phrases, strict=True)
    ]


def describe_shared_fields(experiments: Sequence[Experiment]) -> list[str]:
    """Return a phrase for each name field that all `experiments` share, apart from the method."""
    return [
        names.describe_setting(name, value)
        for name, value in experiments[0].name_fields.items()
        if name not in ("bonus", "recipe") and all(other.name_fields.get(name) == value for other in experiments)
    ]


def apply_custom_labels(experiments: Sequence[Experiment], labels: Mapping[str, str]) -> None:
    """Give each of `experiments` the first of `labels`, by pattern, that matches it. Raise if one has no effect."""
    for rank, (pattern, label) in enumerate(labels.items()):
        matches = [each for each in experiments if each.custom_rank is None and _matches_pattern(each, pattern)]
        if not matches:
            known = ", ".join(dict.fromkeys(f"'{experiment.label}'" for experiment in experiments))
            raise SettingError(
                f"label.{pattern} matches no directory, game, metric or remaining label. Labels: {known}."
            )
        for experiment in matches:
            experiment.label, experiment.custom_rank = names.make_printable(label), rank


def _matches_pattern(experiment: Experiment, pattern: str) -> bool:
    """Return whether `pattern` is the label, or a glob for a run's name, its directory or an ancestor of that."""
    glob = str(Path(pattern).expanduser())
    candidates = [
        text for run in experiment.runs for text in (run.path.name, run.name, *map(str, Path(run.name).parents))
    ]
    return pattern == experiment.label or any(text == glob or fnmatchcase(text, glob) for text in candidates)


def select_distinguishing_names(all_values: Sequence[Mapping[str, object]]) -> list[str]:
    """Return each setting that distinguishes two of `all_values` which the settings before it do not."""
    selected: list[str] = []
    distinct_count = 1
    for name in dict.fromkeys(name for values in all_values for name in values):
        count = len({repr([values.get(key) for key in (*selected, name)]) for values in all_values})
        if count > distinct_count:
            selected, distinct_count = [*selected, name], count
    return selected
