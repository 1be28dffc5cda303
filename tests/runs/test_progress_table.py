"""progress.csv as editors and spreadsheets save it."""

import csv
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_runs import TRAIN_RND
from support import read_progress

from repro.errors import ReproError
from repro.results.records import load_record
from repro.runs.logger import MetricLogger
from repro.runs.outputs import OutputDirectory
from repro.runs.progress_table import ProgressTable

TEXT = "frames,seconds,score_mean\r\n96,1.5,\r\n192,2.5,10\r\n"


def parse_table(text, saved_frames=None):
    Path("progress.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return ProgressTable.read(Path("progress.csv"), saved_frames)


@given(
    notes=st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=3, max_size=3),
    column_order=st.permutations(range(3)),
    row_order=st.permutations(range(3)),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    ending=st.sampled_from(["", "\r\n", "\r\n,,\r\n\r\n"]),
)
def test_resaved_table_preserves_every_cell(notes, column_order, row_order, quoting, encoding, ending):
    rows = [["frames", "seconds", "notes"], *([96 * (index + 1), index, notes[index]] for index in row_order)]
    csv.writer(text := io.StringIO(), quoting=quoting).writerows([row[index] for index in column_order] for row in rows)
    table = parse_table(parse_table((text.getvalue().removesuffix("\r\n") + ending).encode(encoding)).encode())
    assert (list(table.rows), table.parse_column("seconds")) == ([96, 192, 288], [0, 1, 2])
    assert [cells[table.find_column("notes")] for cells in table.rows.values()] == notes


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TEXT.replace(",", ";"), "line 1: expected a comma-separated header"),
        (TEXT.encode("utf-16"), "not UTF-8"),
        (TEXT.replace("frames,", "frames,notes,"), "the header has 4 columns and the rows have 3"),
        (TEXT.replace("2.5", "2,5"), "line 3: 4 cells"),
        (TEXT.replace("192", "1.92E+02"), r"line 3: frames='1\.92E\+02'"),
        (TEXT.replace("192", "96"), "line 3: frames=96 repeats"),
        (TEXT.replace("1.5", '"1.5'), "unexpected end of data"),
        (TEXT + "mean,2,10\r\n", "line 4: frames='mean'"),
    ],
)
def test_ambiguous_table_is_rejected_by_cause(text, cause):
    with pytest.raises(ReproError, match=cause):
        parse_table(text)


def test_column_title_may_be_written_as_words():
    assert parse_table(TEXT.replace("score_mean", " Score Mean")).parse_column("score_mean")[-1] == 10


@pytest.mark.parametrize("length", range(1, len("1920,3.5,")))
def test_truncated_last_line_is_ignored(length):
    assert list(parse_table(TEXT + "1920,3.5,"[:length], saved_frames=192).rows) == [96, 192]


def test_column_added_to_the_header_keeps_every_row(trained_run, run_cli):
    file = Path("run/progress.csv")
    file.write_bytes(file.read_bytes().replace(b"\r\n", b",notes\r\n", 1).rstrip())
    assert load_record(Path("run")).frames == 192
    run_cli(TRAIN_RND, "frames=288 out=run")
    assert [(row["frames"], row["notes"]) for row in read_progress("run")] == [("96", ""), ("192", ""), ("288", "")]


def test_table_saved_during_a_run_keeps_its_column_order():
    logger = MetricLogger(OutputDirectory(Path(), "train"), frames=0)
    logger.add_row(96, {"seconds": 1})
    parse_table("notes,seconds,frames\nfirst,1,96")
    logger.add_row(192, {"seconds": 2})
    logger.close()
    assert Path("progress.csv").read_text() == "notes,seconds,frames\nfirst,1,96\n,2,192\n"
