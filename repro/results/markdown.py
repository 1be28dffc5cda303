"""Markdown tables and escaping."""

import re
from collections.abc import Mapping, Sequence


class Code(str):
    """A trusted string, such as a release name or a command, that is rendered as inline code."""


class Link(str):
    """A trusted Markdown link, which is not escaped."""


def format_table(rows: Sequence[Mapping[str, str]], padded: bool = False) -> str:
    """Format `rows`, with the first row's keys as the header. `padded` aligns the columns for a terminal."""
    lines = [list(rows[0]), *([escape_text(cell) for cell in row.values()] for row in rows)]
    widths = [max(map(len, column)) if padded else 0 for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * (width or 3) for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def escape_text(text: str) -> str:
    """Escape Markdown syntax in `text`, and collapse whitespace. An underscore inside a word needs no escape."""
    if isinstance(text, Link):
        return text
    if isinstance(text, Code):
        return f"`{text}`"
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
