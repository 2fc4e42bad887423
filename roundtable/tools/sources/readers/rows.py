"""CSV, TSV and xlsx files as lines of text, in which each value follows its column's heading."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import chain, zip_longest

from roundtable.domain.text import excerpt
from roundtable.files import delimited
from roundtable.files.cells import Cell, ErrorValue, Formatted, text_of
from roundtable.files.errors import UnreadableError
from roundtable.files.grid import Line, find_header, head_of
from roundtable.files.workbook import SHEET_CELLS, Workbook
from roundtable.tools.sources import limits
from roundtable.tools.sources.documents import Extracted, Section

_SAMPLE_CHARS = 65_536


def read_delimited(text: str) -> Extracted:
    if declared := delimited.DECLARED_SEPARATOR.match(text):
        text = text[declared.end() :]
    sample = text[:_SAMPLE_CHARS]
    separator = declared[1] if declared else max(delimited.SEPARATORS, key=lambda it: delimited.fit(sample, it))
    lines = delimited.split(text, separator, skip_spaces=True, strict=True)
    try:
        # A row has the number that a spreadsheet shows, even below a cell of several lines.
        return _tabulate([("", (Line(number, line.cells) for number, line in enumerate(lines, 1)))])
    except delimited.QuotingError:
        # With broken quoting, values could land under the wrong headings. Plain lines lose nothing.
        return Extracted(text)


def read_workbook(content: bytes, charset: str | None) -> Extracted:
    book = Workbook(content)
    return _tabulate((title, _within_bounds(book.lines(title))) for title in book.titles)


def _within_bounds(lines: Iterable[Line]) -> Iterator[Line]:
    width = 0
    for line in lines:
        # Cells that carry only a style may reach far beyond the table.
        width = max(width, *(place for place, cell in enumerate(line.cells, 1) if cell != ""))
        if line.number * width > SHEET_CELLS:
            raise UnreadableError(f"a sheet spans more than {SHEET_CELLS:,} cells")
        yield line


def _tabulate(sheets: Iterable[tuple[str, Iterable[Line]]]) -> Extracted:
    texts: list[str] = []
    sections: list[Section] = []
    size = 0
    for title, lines in sheets:
        following = None
        for number, text in _with_headings(lines):
            if number != following:
                sections.append(Section(size, number, title))
            texts.append(text)
            size += len(text) + 1
            following = number + 1
            if size > limits.TEXT_CHARS:
                raise UnreadableError(f"it has more than {limits.TEXT_CHARS:,} characters of text")
    return Extracted("\n".join(texts), "row", sections)


def _with_headings(lines: Iterable[Line]) -> Iterator[tuple[int, str]]:
    stored = (Line(number, [_stored(cell) for cell in cells]) for number, cells in lines if cells)
    head = head_of(stored)
    header = find_header(head)
    headings: Sequence[str] = []
    for line in chain(head, stored):
        pairs = zip_longest(headings, line.cells)
        if text := " | ".join(f"{heading}: {cell}" if heading else str(cell) for heading, cell in pairs if cell):
            yield line.number, text
        if line is header:
            headings = [excerpt(str(cell), 80) for cell in line.cells]


def _stored(cell: Cell) -> str:
    """The cell's value on one line, without its number format."""
    match cell:
        case ErrorValue():
            return ""
        case str():
            return " ".join(cell.split())
        case Formatted(value):
            return _stored(value)
        case int() | float() if not isinstance(cell, bool):
            return f"{cell:.15g}"  # Excel's own precision, which hides binary rounding.
        case timedelta():
            return str(cell)
    return text_of(cell)
