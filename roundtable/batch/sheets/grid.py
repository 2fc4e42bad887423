"""From the rows of a CSV file or a worksheet to a sheet with named columns."""

import re
from collections.abc import Iterable, Sequence
from itertools import count, pairwise, takewhile

from roundtable.batch.sheets.sheet import TASK_COLUMNS, RenamedColumn, Row, Sheet
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.text import excerpt
from roundtable.files.cells import Cell, as_stored, is_blank, text_of
from roundtable.files.grid import Line, find_header, head_of, heads_a_table, is_label, named_row, word_count

_TITLE_ROWS = 5
_USUAL_HEADER = re.compile(
    r"(?:\w+ )?(?:(?:task|question|prompt)s?|query|queries)|(?:text|input|item|topic|claim|problem|name)s?"
)


def sheet_from(lines: Sequence[Line], hints: Sequence[str], origin: str) -> Sheet:
    """Make a sheet of the rows, without titles, empty rows, and columns that have neither a header nor a value."""
    header = header_in(lines, hints, origin)
    body = [line for line in lines if (header is None or line.number > header.number) and line.texts]
    places = _filled_places([header, *body] if header else body)
    columns = _keys([text_of(as_stored(_cell(header, place))) for place in places]) if header else ["task"]
    by_column = list(zip(columns, places, strict=True))
    rows = [Row(line.number, {column: _cell(line, place) for column, place in by_column}) for line in body]
    return Sheet(columns, rows, origin=origin)


def header_in(lines: Sequence[Line], hints: Sequence[str], origin: str) -> Line | None:
    """The header row, or None for a single column that begins with a task."""
    if not (head := head_of(lines)):
        raise InvalidInputError(f"{origin} is empty. Put a header and one task a row in it.")
    if len(_filled_places(lines)) == 1:
        return _single_column_header(head, hints, origin)
    if header := table_header(head, hints):
        return header
    raise InvalidInputError(
        f"{origin}, row {head[0].number}: there are several columns, but no header was found. "
        "Put a row of column names above the tasks, and call one of them 'task'."
    )


def table_header(head: Sequence[Line], hints: Sequence[str]) -> Line | None:
    """The header, if it is sure to be one. Taking a task for the header would lose it."""
    header = find_header(head, hints, TASK_COLUMNS)
    return header if header and (header.count_of([*hints, *TASK_COLUMNS]) or heads_a_table(header, head)) else None


def _single_column_header(head: Sequence[Line], hints: Sequence[str], origin: str) -> Line | None:
    """The header of a single column, or None if its first row is a task."""
    # What follows a question is no header under a title.
    top = list(takewhile(lambda line: not line.texts[0].endswith(("?", "？")), head[: _TITLE_ROWS + 1]))
    if named := named_row([*top, head[0]], [*hints, *TASK_COLUMNS]):
        return named
    set_apart = [line for above, line in pairwise(top) if line.number > above.number + 1]
    if usual := next((line for line in [head[0], *set_apart] if _is_usual(line.texts[0])), None):
        return usual
    first, *rest = (line.texts[0] for line in head)
    if not is_label(first):
        return None
    all_names = bool(rest) and all(text.isalpha() and text.istitle() for text in [first, *rest])
    if word_count(first) == 1 and not all_names:
        return head[0]
    raise InvalidInputError(
        f"{origin}, row {head[0].number}: '{excerpt(first, 60)}' could be the header or the first task. "
        "If it is a task, put a row that says 'task' above it. If it is the header, name it as the task column."
    )


def _is_usual(text: str) -> bool:
    return bool(_USUAL_HEADER.fullmatch(text.lower().removesuffix(":")))


def _filled_places(lines: Iterable[Line]) -> list[int]:
    return sorted({place for line in lines for place, cell in enumerate(line.cells) if not is_blank(cell)})


def _cell(line: Line, place: int) -> Cell:
    return line.cells[place] if place < len(line.cells) else ""


def _keys(headers: Sequence[str]) -> list[str]:
    keys: list[str] = []
    taken = set(headers)
    for header in headers:
        if header.strip() and header not in keys:
            keys.append(header)
            continue
        stem, first = (header.strip(), 2) if header.strip() else ("unnamed", 1)
        key = RenamedColumn(next(name for number in count(first) if (name := f"{stem} ({number})") not in taken))
        key.header = header
        keys.append(key)
        taken.add(key)
    return keys
