"""From the rows of a CSV file or a worksheet to a sheet with named columns."""

from collections.abc import Iterable, Sequence
from itertools import count

from roundtable.batch.sheets.headers import Line, head_of, list_header, table_header
from roundtable.batch.sheets.sheet import Cell, Row, Sheet, StandIn, is_blank, text_of
from roundtable.domain.errors import InvalidInputError


def sheet_from(lines: Sequence[Line], hints: Sequence[str], origin: str) -> Sheet:
    """Drops titles, empty rows, and columns that have neither a header nor a value."""
    header = header_in(lines, hints, origin)
    body = [line for line in lines if (header is None or line.number > header.number) and line.texts]
    places = _filled_places([header, *body] if header else body)
    columns = _keys([text_of(_cell(header, place)) for place in places]) if header else ["task"]
    by_column = list(zip(columns, places, strict=True))
    rows = [Row(line.number, {column: _cell(line, place) for column, place in by_column}) for line in body]
    return Sheet(columns, rows, origin=origin)


def header_in(lines: Sequence[Line], hints: Sequence[str], origin: str) -> Line | None:
    """None for a single column that begins with a task."""
    if not (head := head_of(lines)):
        raise InvalidInputError(f"{origin} is empty. Put a header and one task a row in it.")
    if len(_filled_places(lines)) == 1:
        return list_header(head, hints, origin)
    if header := table_header(head, hints):
        return header
    raise InvalidInputError(
        f"{origin}, row {head[0].number}: there are several columns, but no header was found. "
        "Put a row of column names above the tasks, and call one of them 'task'."
    )


def _filled_places(lines: Iterable[Line]) -> list[int]:
    return sorted({place for line in lines for place, cell in enumerate(line.cells) if not is_blank(cell)})


def _cell(line: Line, place: int) -> Cell:
    return line.cells[place] if place < len(line.cells) else ""


def _keys(headers: Sequence[str]) -> list[str]:
    keys, taken = list[str](), set(headers)
    for header in headers:
        if header.strip() and header not in keys:
            keys.append(header)
            continue
        stem, first = (header.strip(), 2) if header.strip() else ("unnamed", 1)
        key = StandIn(next(name for number in count(first) if (name := f"{stem} ({number})") not in taken))
        key.header = header
        keys.append(key)
        taken.add(key)
    return keys
