"""Which heading stands above each value of a sheet, which may hold titles, notes and several tables.

A value under the wrong heading would be a false quote that verifies. So where there is doubt, it gets none.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

from roundtable.domain.text import excerpt
from roundtable.files.grid import YEAR, Line, find_header, is_label

_ROWS_AHEAD = 30
_ROWS_COMPARED = 5
_NO_VALUE = re.compile(r"n/?\.?a\.?|none|null|nil|tb[acd]|unknown|missing|pending|[\W_]+", re.IGNORECASE)
_NUMERIC = re.compile(r"\W{0,3}\d[\d\W]*(?:e[-+]\d+|[^\W\d]{1,3})?")


class Row(NamedTuple):
    """A row with content. Each place in a merged cell has its text, and `spanned` has all its columns but the first."""

    number: int
    cells: Sequence[str]
    blank_rows_above: int = 0
    is_bold: bool = False
    spanned: frozenset[int] = frozenset()

    @property
    def filled(self) -> dict[int, str]:
        return {at: cell for at, cell in enumerate(self.cells) if cell and at not in self.spanned}


@dataclass(slots=True)
class _Table:
    header: Row
    headings: Sequence[str]
    rows: list[Row] = field(default_factory=list)


def with_headings(given: Iterable[Row]) -> Iterator[tuple[int, str]]:
    """Each row's number and its text, as in "name: Ada | city: London"."""
    rows = list(given)
    table: _Table | None = None
    header = _next_header(rows, 0)
    for at, row in enumerate(rows):
        if table and _ends(table, rows, at):
            header = row if _is_header(row, table, rows, at) else None
            table = None
        elif not table and row.blank_rows_above and (header is None or header.number < row.number):
            header = _next_header(rows, at, after_a_table=True)
        if row is header:
            table = _Table(row, _headings(row, rows[at - 1] if at else None))
        elif table and not _is_caption(rows, at):
            table.rows.append(row)
            pairs = zip_longest(table.headings, row.cells)
            yield row.number, " | ".join([f"{name}: {cell}" if name else cell for name, cell in pairs if cell])
            continue
        yield row.number, " | ".join(row.filled.values())


def _next_header(rows: Sequence[Row], start: int, *, after_a_table: bool = False) -> Row | None:
    ahead = rows[start : start + _ROWS_AHEAD]
    if after_a_table:
        row = ahead[0]
        return row if _has_names(row) and (row.is_bold or _tops_figures(row, ahead[1 : _ROWS_COMPARED + 1])) else None
    # Only as far as the end of the first table, since a later one may be wider.
    ends = (at for at in range(2, len(ahead)) if ahead[at].blank_rows_above and _is_table(ahead[at - 2 : at]))
    first = ahead[: next(ends, None)]
    for candidates in (first, ahead):
        lines = [Line(row.number, [row.filled.get(at, "") for at in range(len(row.cells))]) for row in candidates]
        if found := find_header(lines):
            return candidates[lines.index(found)]
    return None


def _is_table(pair: Sequence[Row]) -> bool:
    return not pair[1].blank_rows_above and all(len(row.filled) > 1 for row in pair)


def _ends(table: _Table, rows: Sequence[Row], at: int) -> bool:
    """Whether this row, and those after it, may not belong under the table's headings."""
    row = rows[at]
    above = rows[at - 1]
    follows_a_break = bool(row.blank_rows_above) or (above is not table.header and not _is_last(above, table))
    if table.rows and not (follows_a_break or row.is_bold) and not _changes_kind(above, row):
        return False  # Nearly every row, so it is settled first.
    if len(filled := row.filled) < 2:
        return False
    if _is_header(row, table, rows, at):
        return True
    known = table.rows[-_ROWS_COMPARED:]
    below = rows[at + 1 : at + 1 + _ROWS_COMPARED]
    if not follows_a_break:
        return bool(below) and row.is_bold and not above.is_bold and _could_be_a_header(row, [*known, *below])
    if not any(column < len(table.headings) and table.headings[column] for column in filled):
        return True
    if figures := _figure_columns(known):
        return any(_is_word(filled[column]) for column in figures & filled.keys())
    return bool(below) and not table.header.is_bold and _could_be_a_header(row, [*known, *below])


def _could_be_a_header(row: Row, others: Sequence[Row]) -> bool:
    """In a table of words, a row of labels may be a header or data. A value that its column repeats is data."""
    repeats = any(other.filled.get(column) == cell for other in others for column, cell in row.filled.items())
    return _has_names(row) and _has_labels(row) and not repeats


def _changes_kind(above: Row, row: Row) -> bool:
    """Whether this row has a word below the last figure of the row above."""
    for was, now in zip(reversed(above.cells), reversed(row.cells), strict=False):
        if _NUMERIC.fullmatch(was):
            return _is_word(now)
    return False


def _is_last(row: Row, table: _Table) -> bool:
    return bool(table.rows) and table.rows[-1] is row


def _is_header(row: Row, table: _Table, rows: Sequence[Row], at: int) -> bool:
    """Whether this row, which is below the table's header, begins another table."""
    if not _has_names(row) or at + 1 == len(rows):
        return False
    known = table.rows[-_ROWS_COMPARED:]
    below = rows[at + 1 : at + 1 + _ROWS_COMPARED]
    stands_out = row.is_bold and not below[0].is_bold
    if not known:  # What passed for the header may be a title, or the upper of two header rows.
        as_wide = len(row.filled) >= len(table.header.filled)
        if table.header.is_bold and not row.is_bold and not table.header.spanned:
            return as_wide and bool(row.blank_rows_above) and _tops_figures(row, below)
        return stands_out or (as_wide and _tops_figures(row, below))
    names = row.filled
    is_apart = bool(row.blank_rows_above) or not _is_last(rows[at - 1], table)
    if any(table.header.filled.get(column) == name for column, name in names.items()) and is_apart:
        return True
    figures = _figure_columns(known) - {column for column in names if _is_year(known[-1].filled.get(column, ""))}
    # Years head columns too, but without a sign of a header they are more likely values.
    renamed = [column for column in figures & names.keys() if is_apart or stands_out or _is_word(names[column])]
    if stands_out:
        return is_apart or bool(renamed) or _tops_figures(row, below)
    if is_apart:
        return _tops_figures(row, below) or (any(_is_word(names[column]) for column in renamed) and _has_labels(row))
    return len(renamed) == len(figures) > 1 and _has_labels(row) and _tops_figures(row, below)


def _has_names(row: Row) -> bool:
    """Whether the row could be a header: it has several cells, and none is a figure or stands for a missing one."""
    names = row.filled.values()
    return len(names) > 1 and all(_is_word(name) or _is_year(name) or name in "#%" for name in names)


def _has_labels(row: Row) -> bool:
    names = list(row.filled.values())
    return len(set(names)) == len(names) and all(map(is_label, names))


def _tops_figures(row: Row, below: Sequence[Row]) -> bool:
    """Whether some name in the row has only figures below it."""
    block = below[: next((at for at, other in enumerate(below) if at and other.blank_rows_above), None)]
    names = row.filled
    return any(
        _is_word(names[column]) or not _is_year(block[0].filled.get(column, ""))
        for column in _figure_columns(block) & names.keys()
    )


def _figure_columns(rows: Sequence[Row]) -> set[int]:
    cells = [pair for row in rows if len(row.filled) > 1 for pair in row.filled.items()]
    return {at for at, cell in cells if _is_numeric(cell)} - {at for at, cell in cells if _is_word(cell)}


def _is_caption(rows: Sequence[Row], at: int) -> bool:
    """Whether this is a title or a note: one cell, which is merged, bold or set apart."""
    row = rows[at]
    return bool(row.spanned or row.is_bold or row.blank_rows_above) and len(row.filled) == 1


def _headings(header: Row, above: Row | None) -> list[str]:
    """The names of the columns. Under a cell that spans several, such as a year above quarters, they begin with it."""
    names = list(header.cells)
    if above and above.spanned and not header.blank_rows_above and _is_grouping(above, header):
        pairs = zip_longest(above.cells, names, fillvalue="")
        names = [name if group == name else f"{group} {name}".strip() for group, name in pairs]
    return [excerpt(name, 80) for name in names]


def _is_grouping(above: Row, header: Row) -> bool:
    return len(above.filled) > 1 or min(above.filled) > min(header.filled)


def _is_numeric(cell: str) -> bool:
    return bool(_NUMERIC.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return not _is_numeric(cell) and not _NO_VALUE.fullmatch(cell)


def _is_year(cell: str) -> bool:
    return bool(YEAR.fullmatch(cell))
