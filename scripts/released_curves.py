"""Export the curves in checkpoints/ as TensorBoard events under runs/released."""

import csv
import sys
import tempfile
from pathlib import Path

from repro import paths
from repro.errors import ReproError
from repro.runs.outputs import OutputDirectory

EVENT_FILE_GLOB = "events.out.tfevents.*"


def write_events(progress_path: Path, output_directory: Path) -> None:
    """Replace the events in `output_directory` with the rows of `progress_path`, and copy that file there."""
    # Imported lazily, because they import torch, which is slow and not needed if every export is up to date.
    from repro.runs.directory import RunDirectory
    from repro.runs.logger import MetricLogger
    from repro.runs.progress_table import migrate_column_name

    if RunDirectory(output_directory).config.exists():
        raise ReproError(f"{output_directory} holds a run.")
    outputs = OutputDirectory(output_directory, "tensorboard")
    old_names = [file.name for file in output_directory.glob(EVENT_FILE_GLOB)]
    outputs.require_writable(progress_path.name, *old_names)
    with tempfile.TemporaryDirectory() as directory:
        logger = MetricLogger(OutputDirectory(Path(directory), "tensorboard"), frames=0)
        for row in csv.DictReader(progress_path.read_text("utf-8").splitlines()):
            frames = int(row.pop("frames"))
            values = {migrate_column_name(name): float(value) if value else None for name, value in row.items()}
            logger.add_row(frames, values)
        logger.close()
        for name in old_names:
            outputs.remove(name)
        for file in (*Path(directory).glob(EVENT_FILE_GLOB), progress_path):
            outputs.write(file.name, file.read_bytes())


def main() -> None:
    """Export each release whose progress.csv differs from its exported copy."""
    for name in paths.list_released_names("progress.csv"):
        progress_path = paths.RELEASED / name / "progress.csv"
        copy_path = paths.RUNS / "released" / name / "progress.csv"
        if not copy_path.exists() or copy_path.read_bytes() != progress_path.read_bytes():
            try:
                write_events(progress_path, copy_path.parent)
            except ReproError as error:
                print(f"The released curves of {name} are not shown: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
