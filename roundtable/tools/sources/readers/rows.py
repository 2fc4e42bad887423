"""Rows of cells as lines of text, in which each value follows its column's heading."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest

from roundtable.domain.text import excerpt
from roundtable.tools.sources import limits
from roundtable.tools.sources.documents import Extracted, Section, UnreadableError

Row = tuple[int, list[str]]

_HEAD_ROWS = 30
_NUMBER = re.compile(r"[-+−(]?[$€£¥]?\d[\d.,' ]*[%)]?")
_YEAR = re.compile(r"(?:19|20)\d\d")


def tabulate(sheets: Iterable[tuple[str, Iterable[Sequence[str]]]]) -> Extracted:
    """Takes each sheet's name with all its rows, from row 1."""
    lines, sections, size = list[str](), list[Section](), 0
    for sheet, rows in sheets:
        following = None
        for number, line in _lines(rows):
            if number != following:
                sections.append(Section(size, number, sheet))
            lines.append(line)
            size, following = size + len(line) + 1, number + 1
            if size > limits.TEXT_CHARS:
                raise UnreadableError(f"it has more than {limits.TEXT_CHARS:,} characters of text")
    return Extracted("\n".join(lines), "row", sections)


def _lines(rows: Iterable[Sequence[str]]) -> Iterator[tuple[int, str]]:
    tidy = ((number, [" ".join(cell.split()) for cell in row]) for number, row in enumerate(rows, 1) if any(row))
    filled = (row for row in tidy if any(row[1]))
    head = list(islice(filled, _HEAD_ROWS))
    header, headings = _header(head), list[str]()
    for number, cells in chain(head, filled):
        pairs = zip_longest(headings[: len(cells)], cells)
        yield number, " | ".join(f"{heading}: {cell}" if heading else cell for heading, cell in pairs if cell)
        if number == header:
            headings = [excerpt(cell, 80) for cell in cells]


def _header(head: Sequence[Row]) -> int | None:
    """The first row that is about as wide as the table, unless it holds figures. Titles may be above it."""
    widths = [sum(map(bool, cells)) for _, cells in head]
    usual = sorted(widths)[(len(widths) - 1) * 3 // 4] if widths else 0
    if usual < 2:  # A single column is as likely to be notes as a table.
        return None
    for (number, cells), width in zip(head, widths, strict=True):
        # The corner above a column of row names is often empty.
        if width > usual * 2 / 3 or (width == usual - 1 and not cells[0]):
            figures = any(_NUMBER.fullmatch(cell) and not _YEAR.fullmatch(cell) for cell in cells)
            return None if figures else number
    return None
