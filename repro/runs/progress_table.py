"""Reading and writing progress.csv, which a user or a spreadsheet may have edited."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from repro.errors import ReproError
from repro.runs.migrations.directories import migrate_column_name

TENSORBOARD_TAGS = {
    "seconds": "time/total_seconds",
    "frames_per_second": "time/frames_per_second",
    "episodes": "score/episodes_count",
    "score_mean": "score/mean_points",
    "score_best": "score/best_points",
    "score_finished": "score/best_finished_episode_points",
    "rooms": "exploration/rooms_count",
    "episode_steps_mean": "episode/length_mean_steps",
    "episode_rooms_mean": "episode/rooms_mean_count",
    "cells": "exploration/cells_count",
    "levels_finished": "exploration/levels_finished_count",
    "cell_width": "downscaling/width_pixels",
    "cell_height": "downscaling/height_pixels",
    "cell_depth": "downscaling/depth_levels",
}
"""TensorBoard's names for the columns that share theirs with summary.json. Other columns are named by their tag."""
_MISSING_VALUES = ("", "NA", "#N/A")


@dataclass
class ProgressTable:
    """The content of the progress.csv at `path`."""

    path: Path
    header: list[str]
    rows: dict[int, list[str]]
    """The cells of each row, by increasing frames. Cells stay text, so that a user's columns are preserved."""

    @classmethod
    def read(cls, path: Path, saved_frames: int | None = None) -> "ProgressTable":
        """Parse `path`, or raise an error that names the line. The row at `saved_frames` is known to be complete."""
        try:
            text = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
            reader = csv.reader(io.StringIO(text, newline=""), strict=True)
            lines = [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
        except UnicodeDecodeError:
            raise ReproError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from None
        except csv.Error as error:
            raise ReproError(f"{path}, line {reader.line_num}: {error}.") from None
        if not lines:
            return cls(path, ["frames"], {})
        table = cls(path, [migrate_column_name(name) for name in lines[0][1]], {})
        if (frames_index := table.find_column("frames")) is None:
            raise ReproError(
                f"{path}, line {lines[0][0]}: expected a comma-separated header with the column `frames`, "
                f"not {','.join(table.header)[:40]!r}."
            )
        if len(lines) > 1 and not text.endswith(("\n", "\r")):
            # A writer that is still running, or was killed, leaves a short and unterminated last line.
            previous, last = lines[-2][1], lines[-1][1]
            was_saved, is_saved = (row[frames_index:][:1] == [str(saved_frames)] for row in (previous, last))
            if len(last) < len(previous) and (was_saved or not is_saved):
                lines.pop()
        table._require_aligned_header([cells for _, cells in lines[1:]])
        for line_number, cells in lines[1:]:
            table._parse_row(cells, frames_index, f"{path}, line {line_number}")
        table.rows = dict(sorted(table.rows.items()))
        return table

    def find_column(self, name: str) -> int | None:
        """Return the index of the column `name`, ignoring case and spacing, or None if it is absent."""
        indices = [index for index, title in enumerate(self.header) if _normalize(title) == _normalize(name)]
        if len(indices) > 1:
            indices = [index for index in indices if self.header[index] == name]
            if len(indices) != 1:
                raise ReproError(f"{self.path} has several columns named `{name}`. Rename the added ones.")
        return indices[0] if indices else None

    def parse_column(self, name: str) -> list[float]:
        """Return the values of the column `name`, with NaN for empty cells or an absent column."""
        index, values = self.find_column(name), []
        for frames, cells in self.rows.items():
            cell = "" if index is None else cells[index].strip()
            try:
                values.append(math.nan if cell in _MISSING_VALUES else float(cell))
            except ValueError:
                raise ReproError(
                    f"{self.path}: {name}={cell[:40]!r} at frames={frames} is not a plain number such as 1234.5."
                ) from None
        return values

    def add_row(self, frames: int, values: Mapping[str, float | None]) -> None:
        """Add a row, and a column for each name in `values` that has none."""
        cells = [""] * len(self.header)
        for name, value in {"frames": frames, **values}.items():
            if (index := self.find_column(name)) is None:
                index = len(self.header)
                for row in (cells, *self.rows.values()):
                    row.append("")
                self.header.append(name)
            cells[index] = "" if value is None else str(value)
        self.rows[frames] = cells

    def truncate(self, max_frames: int) -> None:
        """Remove the rows after `max_frames`."""
        self.rows = {frames: cells for frames, cells in self.rows.items() if frames <= max_frames}

    def encode(self) -> bytes:
        """Return the header and the rows as CSV."""
        return encode_rows([self.header, *self.rows.values()])

    def _require_aligned_header(self, rows: Sequence[Sequence[str]]) -> None:
        """A title inserted into the header alone shifts the logged columns beyond the end of every row."""
        row_length = max(map(len, rows), default=len(self.header))
        if any(name in TENSORBOARD_TAGS or "/" in name for name in self.header[row_length:]):
            raise ReproError(
                f"{self.path}: the header has {len(self.header)} columns and the rows have {row_length}. "
                "Add a column at the end of the header, or to every row."
            )

    def _parse_row(self, cells: list[str], frames_index: int, location: str) -> None:
        column_count = len(self.header)
        if "".join(cells[column_count:]).strip():
            raise ReproError(f"{location}: {len(cells)} cells, but the header has {column_count} columns.")
        cells = cells[:column_count] + [""] * (column_count - len(cells))
        # 1.024 may be a thousand, and 1.02E+06 has lost digits.
        if not (match := re.fullmatch(r"\s*([0-9]{1,18})(\.00?)?\s*", cells[frames_index])):
            raise ReproError(f"{location}: frames={cells[frames_index][:40]!r} is not a plain integer such as 4096.")
        if self.rows.setdefault(int(match[1]), cells) != cells:
            raise ReproError(f"{location}: frames={match[1]} repeats an earlier row with other values.")


def _normalize(title: str) -> str:
    """Map `Score Mean` and `score_mean` to the same name."""
    return "_".join(title.lower().split())


def encode_rows(rows: Iterable[Sequence[str]]) -> bytes:
    """Return `rows` as CSV in UTF-8."""
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode()
