"""CSV, TSV and xlsx files as lines of text, in which each value follows its column's heading."""

from collections.abc import Iterable, Iterator

from roundtable.files import delimited
from roundtable.files.errors import UnreadableError
from roundtable.files.grid import Line
from roundtable.tools.sources import limits
from roundtable.tools.sources.documents import Extracted, Section
from roundtable.tools.sources.readers.headings import Row, with_headings

_SAMPLE_CHARS = 65_536


def read_delimited(text: str) -> Extracted:
    if declared := delimited.DECLARED_SEPARATOR.match(text):
        text = text[declared.end() :]
    sample = text[:_SAMPLE_CHARS]
    separator = declared[1] if declared else max(delimited.SEPARATORS, key=lambda it: delimited.fit(sample, it))
    lines = delimited.split(text, separator, skip_spaces=True, strict=True)
    try:
        return tabulate([("", _rows(lines))])
    except delimited.QuotingError:
        # With broken quoting, values could land under the wrong headings. Plain lines lose nothing.
        return Extracted(text)


def _rows(lines: Iterable[Line]) -> Iterator[Row]:
    last = 0
    # A row has the number that a spreadsheet shows, even below a cell of several lines.
    for number, line in enumerate(lines, 1):
        if any(cells := [" ".join(str(cell).split()) for cell in line.cells]):
            yield Row(number, cells, blank_rows_above=number - last - 1)
            last = number


def tabulate(sheets: Iterable[tuple[str, Iterable[Row]]]) -> Extracted:
    texts: list[str] = []
    sections: list[Section] = []
    size = 0
    for title, rows in sheets:
        following = None
        for number, text in with_headings(rows):
            if number != following:
                sections.append(Section(size, number, title))
            texts.append(text)
            size += len(text) + 1
            following = number + 1
            if size > limits.TEXT_CHARS:
                raise UnreadableError(f"it has more than {limits.TEXT_CHARS:,} characters of text")
    return Extracted("\n".join(texts), "row", sections)
