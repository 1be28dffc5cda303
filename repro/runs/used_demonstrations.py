"""A run's copies of its demonstrations. The originals can change, because a resumed exploration replaces them."""

import shlex
from pathlib import Path

from repro.demonstrations import demonstration
from repro.demonstrations.demonstration import Demonstration
from repro.errors import ReproError, SettingError
from repro.runs.directory import USED_DEMONSTRATION, RunDirectory
from repro.runs.display import log_info
from repro.runs.outputs import OutputDirectory
from repro.runs.settings import TrainSettings


def store_demonstrations(outputs: OutputDirectory, settings: TrainSettings) -> list[Demonstration]:
    """Copy the demonstrations of a new run into its directory, replacing those of a start that failed."""
    demos = demonstration.find_demonstrations(settings.demos, settings.env)
    contents = {f"{USED_DEMONSTRATION}{index:03d}.json": demo.to_json().encode() for index, demo in enumerate(demos)}
    stale_names = [
        file.name for file in RunDirectory(outputs.path).list_used_demonstrations() if file.name not in contents
    ]
    outputs.require_writable(*stale_names)
    for name in stale_names:
        outputs.remove(name)
    for name, content in contents.items():
        outputs.write(name, content)
    return demos


def load_demonstrations(
    directory: RunDirectory, settings: TrainSettings, stored_demos: str | None
) -> list[Demonstration]:
    """Return the copies of a run that began with `demos=stored_demos`. Raise if `settings.demos` holds other ones.

    A run on the default demonstration keeps its copy when a release replaces that default.
    """
    if not (files := directory.list_used_demonstrations()):
        raise ReproError(f"{directory.path} has lost its {USED_DEMONSTRATION}*.json files, so it cannot resume.")
    copies = [demonstration.load_demonstration(file) for file in files]
    if Path(settings.demos).resolve() == directory.path.resolve() if settings.demos else not stored_demos:
        return copies
    try:
        requested = demonstration.find_demonstrations(settings.demos, settings.env)
    except SettingError as error:
        log_info(f"{error} The run resumes with its own copies.")
        return copies
    if sorted(demo.to_json() for demo in requested) != sorted(demo.to_json() for demo in copies):
        old_scores, new_scores = (", ".join(str(demo.score) for demo in demos) for demos in (copies, requested))
        overrides = shlex.join([f"out={directory.path}", f"demos={directory.path}"])
        raise SettingError(
            f"demos={settings.demos} holds other demonstrations (scores: {new_scores}) than {directory.path} began "
            f"with (scores: {old_scores}). To resume with the run's own copies, add {overrides}. "
            "To train on the new ones, choose another out=."
        )
    return copies
