"""Logs a run's metrics to progress.csv and TensorBoard, its images to files and TensorBoard, and its settings."""

import io
import json
from collections.abc import Mapping
from typing import Any

from PIL import Image
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from torch.utils.tensorboard import SummaryWriter

from repro.errors import SettingError
from repro.files import write_atomically
from repro.runs.directory import IMAGE_FILES, RunDirectory
from repro.runs.display import log_info
from repro.runs.outputs import OutputDirectory
from repro.runs.progress_table import TENSORBOARD_TAGS, ProgressTable, encode_rows


class MetricLogger:
    """Writes to the directory of `outputs`. The step of every entry is the run's frame count."""

    def __init__(self, outputs: OutputDirectory, frames: int) -> None:
        """Discard the entries after the checkpoint at `frames`, because the resumed run logs them again."""
        self._outputs, self._path, self._last_frames = outputs, RunDirectory(outputs.path).progress, frames
        table = ProgressTable.read(self._path, frames)
        table.truncate(frames)
        self._file_version: tuple[int, ...] | None = None
        self._rewrite(table)
        self._writer = SummaryWriter(str(outputs.path), purge_step=frames + 1, flush_secs=10)

    def add_row(self, frames: int, values: Mapping[str, float | None]) -> None:
        """Log `values`, by column name, at `frames`. None leaves a cell empty."""
        appended = ProgressTable(self._path, list(self._header), {})
        appended.add_row(frames, values)
        if appended.header == self._header and self._get_file_version() == self._file_version:
            with self._path.open("ab") as file:
                file.write(encode_rows(appended.rows.values()))
            self._file_version = self._get_file_version()
        else:  # a column is new, or another program has saved the file
            table = ProgressTable.read(self._path, self._last_frames)
            table.add_row(frames, values)
            self._rewrite(table)
        self._last_frames = frames
        for name, value in values.items():
            if value is not None:
                self._writer.add_scalar(TENSORBOARD_TAGS.get(name, name), value, frames)

    def add_image(self, frames: int, name: str, tag: str, encoded: bytes) -> None:
        """Log the PNG or GIF `encoded` to TensorBoard under `tag`, and write it to the file `IMAGE_FILES[name]`."""
        width, height = Image.open(io.BytesIO(encoded)).size
        image = Summary.Image(height=height, width=width, colorspace=3, encoded_image_string=encoded)
        self._add_summary(Summary(value=[Summary.Value(tag=tag, image=image)]), frames)
        try:
            self._outputs.write(IMAGE_FILES[name], encoded)
        except SettingError as error:  # a user's file of that name is no reason to stop training
            log_info(f"An image was logged only to TensorBoard. {error}")

    def add_hyperparameters(self, values: Mapping[str, Any]) -> None:
        """Log `values`, by dotted name, to TensorBoard's HParams. Lists and None are logged as JSON.

        `SummaryWriter.add_hparams` would create a second run, and limit the table to the columns of one run.
        """

        def encode_value(value: Any) -> bool | float | str:
            if isinstance(value, str):
                return value.encode("utf-8", "replace").decode()  # a path need not be valid UTF-8
            return value if isinstance(value, int | float) else json.dumps(value)

        encoded = {name: encode_value(value) for name, value in values.items()}
        self._add_summary(hparams_pb(encoded, trial_id=encode_value(str(self._outputs.path))), self._last_frames)

    def flush(self) -> None:
        """Write the pending TensorBoard events to disk."""
        self._writer.flush()

    def close(self) -> None:
        """Flush and close the TensorBoard writer."""
        self._writer.close()

    def _add_summary(self, summary: Summary, frames: int) -> None:
        assert self._writer.file_writer is not None
        self._writer.file_writer.add_summary(summary, frames)

    def _rewrite(self, table: ProgressTable) -> None:
        write_atomically(self._path, table.encode())
        self._header, self._file_version = table.header, self._get_file_version()

    def _get_file_version(self) -> tuple[int, ...] | None:
        file_stat = self._path.stat() if self._path.exists() else None
        return file_stat and (file_stat.st_ino, file_stat.st_size, file_stat.st_mtime_ns)
