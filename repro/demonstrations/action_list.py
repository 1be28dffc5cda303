"""Parsing of a user's list of action indices. An ambiguous file is rejected."""

import csv
import io
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from tokenize import TokenError

import numpy as np

from repro.demonstrations.demonstration import MAX_FRAMES
from repro.documents import read_limited_bytes
from repro.errors import SettingError

MAX_FILE_BYTES, MAX_LINES = 32 * MAX_FRAMES, 3 * MAX_FRAMES
_HEADER_NAMES = ("action", "actions")
_MAX_HEADER_LINE, _MAX_HEADER_LENGTH = 1000, 100_000
_DELIMITERS = ",;\t"
_COMMENT = re.compile(r"#(?:[^\S\n].*)?$", re.MULTILINE)
"""A spreadsheet's errors, such as #N/A, do not match."""
_COMMENT_LINE = re.compile(r"\n[^\S\n]*+#(?:[^\S\n][^\n]*+)?(?=\n|\Z)")
_PUNCTUATION_TO_SPACE = str.maketrans(",;[]", "    ")
_FORMAT_CHECK_COUNT = 1000
"""Actions that are parsed before the length is checked, so that an invalid format is reported first."""
_AFTER_LAST_QUOTE = re.compile(r'" +(?:#\s[^"\n]*)?$')
_TOKEN = re.compile(r"([\s,;]*+)([^\s,;]*+)")
"""A gap and the field after it. The field is empty only at the end of the text."""
_FORMATS = "An action list is a .npy array, or UTF-8 text: a flat list of indices, or CSV with an `action` column."

Fields = Iterator[tuple[int, str]]
"""The line number and text of each action."""


def read_actions(path: Path, skip: int) -> list[int]:
    """Return the action indices in `path`. Raise if they exceed `MAX_FRAMES` at `skip` frames per action."""
    max_count = MAX_FRAMES // skip
    read_file = _read_array if path.suffix.lower() == ".npy" else _read_text
    actions = read_file(path, max_count)
    if actions is None:
        raise SettingError(f"{path} exceeds the limit of {MAX_FRAMES:,} frames: {max_count:,} actions at skip={skip}.")
    return actions


def _read_array(path: Path, max_count: int) -> list[int] | None:
    """Return None if there are more than `max_count` actions."""
    try:
        array = np.lib.format.open_memmap(path, "r")  # never unpickles, and allocates nothing for the declared shape
    except (ValueError, OverflowError, SyntaxError, TokenError) as error:
        raise SettingError(f"{path} is not a numeric .npy array: {error}") from None
    if array.dtype.kind not in "iuf" or array.shape[1:] not in ((), (1,)) or array.ndim == 0:
        raise SettingError(f"{path} holds {array.dtype} of shape {array.shape}. Expected one action index per row.")
    values = array[:max_count].ravel()
    if not (valid_mask := np.isfinite(values) & (values >= 0) & (values == np.floor(values))).all():
        index = valid_mask.argmin()
        raise SettingError(f"{path}, element {index}: {values[index]} is not an action index.")
    return list(map(int, values.tolist())) if len(array) <= max_count else None


def _read_text(path: Path, max_count: int) -> list[int] | None:
    """Return None if there are more than `max_count` actions."""
    # An undecodable byte is harmless in a note or a comment, and is reported in an action.
    content = io.BytesIO(read_limited_bytes(path, MAX_FILE_BYTES))
    text = io.TextIOWrapper(content, "utf-8-sig", errors="replace").read()
    if text.count("\n") > MAX_LINES:
        raise SettingError(f"{path} exceeds the limit of {MAX_LINES:,} lines.")
    header = _find_header(text)
    fields = _parse_table(text, path, *header) if header else _parse_flat_list(text, path)
    actions = []
    for line_number, field in islice(fields, max_count + 1):
        if (action := _parse_action(field)) is None:
            raise _build_field_error(path, line_number, field)
        actions.append(action)
        if len(actions) == _FORMAT_CHECK_COUNT and _exceeds_count(text, header, max_count):
            return None
    return actions if len(actions) <= max_count else None


def _exceeds_count(text: str, header: tuple[int, str, list[str]] | None, max_count: int) -> bool:
    """Return whether `text` has more than `max_count` actions, by a count that is much faster than parsing them."""
    if not header:
        return len(_COMMENT.sub("", text).translate(_PUNCTUATION_TO_SPACE).split(maxsplit=max_count)) > max_count
    if text.count("\n") <= max_count:
        return False
    header_line, delimiter, _ = header
    lines = islice(io.StringIO(_COMMENT_LINE.sub("\n", text)), header_line, None)
    records = filter(str.strip, map("".join, csv.reader(lines, delimiter=delimiter, skipinitialspace=True)))
    try:
        return next(islice(records, max_count, None), None) is not None
    except csv.Error:
        return False  # the parser reports it with its line


def _find_header(text: str) -> tuple[int, str, list[str]] | None:
    """Return the line number, delimiter and column names of the header. Only titles and comments may precede it."""
    for line_number, line in enumerate(text[:_MAX_HEADER_LENGTH].split("\n")[:_MAX_HEADER_LINE], 1):
        if _COMMENT.match(line.lstrip()) and not line.startswith("#\t"):  # "#" may be the name of an index column
            continue
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = [_COMMENT.sub("", cell).strip().lower() for cell in cells]
            if any(name in _HEADER_NAMES for name in names):
                return line_number, delimiter, names
        if (tokens := re.findall(r"[^\s,;]+", _COMMENT.sub("", line))) and None not in map(_parse_action, tokens):
            break
    return None


def _parse_table(text: str, path: Path, header_line: int, delimiter: str, names: list[str]) -> Fields:
    """Parse the `action` column of the CSV records after `header_line`."""
    column, *duplicates = (index for index, name in enumerate(names) if name in _HEADER_NAMES)
    if duplicates:
        raise SettingError(f"{path}, line {header_line}: several columns are named `action`. Keep one.")
    lines = islice(enumerate(io.StringIO(text), 1), header_line, None)
    row_like_comment, has_leading_text = None, False
    for line_number, line in lines:
        if "#" in line and _COMMENT.match(line.lstrip()):
            if column and _parse_action("".join(line.split(delimiter)[column : column + 1])) is not None:
                row_like_comment = line_number
            continue
        try:
            cells = _split_record(line, lines, delimiter)
        except csv.Error as error:
            raise SettingError(f"{path}, line {line_number}: invalid CSV ({error}). Check its quotes.") from None
        if not "".join(cells).strip():
            continue
        # An unquoted delimiter shifts the later columns, which is harmless only in a note after the action.
        if len(cells) > len(names) and (column or len(names) == 1):
            uncommented = _COMMENT.sub("", "\0".join(cells[column:])).split("\0")
            if "".join(uncommented[len(names) - column :]).strip():
                raise SettingError(f"{path}, line {line_number}: {len(cells)} fields under {len(names)} columns.")
        has_leading_text = has_leading_text or _parse_action(cells[0]) is None
        yield line_number, cells[column] if column < len(cells) else ""
    if row_like_comment and has_leading_text:
        raise SettingError(f"{path}, line {row_like_comment} may be a comment or a row. Quote its note, or delete it.")


def _split_record(line: str, later_lines: Iterator[tuple[int, str]], delimiter: str) -> list[str]:
    """Return the cells of the CSV record that starts on `line`. A quoted line break consumes `later_lines`."""
    if '"' not in line:
        return line.split(delimiter)
    parts = chain([line], map(itemgetter(1), later_lines))
    source = (_AFTER_LAST_QUOTE.sub('"', part) if '" ' in part else part for part in parts)
    return next(csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True))


def _parse_flat_list(text: str, path: Path) -> Fields:
    """Parse one action per line, all actions on one line, or one pair of brackets around any number of lines."""
    text = _COMMENT.sub("", text).rstrip().rstrip(",; \t\n")
    if is_bracketed := text.lstrip().startswith("[") and text.endswith("]"):
        text = text.replace("[", " ", 1)[:-1].rstrip().rstrip(",; \t\n")
        if "[" in text:
            raise SettingError(f"{path} has nested or several lists, such as [step, action] pairs. {_FORMATS}")
    line_number, first_separator, is_multiline = 1, None, False
    for index, match in enumerate(_TOKEN.finditer(text)):
        gap, field = match.groups()
        if not field:
            return
        line_number += gap.count("\n")
        if _parse_action(field) is None:
            raise _build_field_error(path, line_number, field)
        if index and "\n" in gap and not is_bracketed:
            is_multiline = True
        elif index:
            separator = "".join(gap.split()) or "\t" * (gap.count("\t") if not is_bracketed else 0)
            first_separator = separator if first_separator is None else first_separator
            if separator != first_separator or len(separator) > 1:
                raise SettingError(f"{path}, line {line_number}: mixed separators or an empty field before '{field}'.")
        if is_multiline and first_separator is not None:
            raise SettingError(f"{path} has several columns. Name the one with the actions `action`, or keep only it.")
        yield line_number, field


@lru_cache(1024)
def _parse_action(field: str) -> int | None:
    """Return the non-negative integer that `field` represents, such as 3, "3" or 3.0e+00, or None."""
    number = _COMMENT.sub("", field).strip().strip("\"'")
    try:
        value = float(number)
    except ValueError:
        return None
    return int(value) if value >= 0 and value.is_integer() and "_" not in number else None


def _build_field_error(path: Path, line_number: int, field: str) -> SettingError:
    return SettingError(f"{path}, line {line_number}: {field.strip()[:40]!r} is not an action index. {_FORMATS}")
