"""Which heading stands above each value of a sheet, which may hold titles, notes and several tables.

A value under the wrong heading would be a false quote that verifies. So where there is doubt, it gets none.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise, zip_longest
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
    texts = defaultdict[int, list[str]](list)
    for columns in (bands := _side_by_side(rows)):
        for number, text in _lines(rows if len(bands) == 1 else list(_within(rows, columns))):
            texts[number].append(text)
    return ((row.number, " | ".join(texts[row.number])) for row in rows)


def _side_by_side(rows: Sequence[Row]) -> list[range]:
    """The columns of each table, where an empty column parts tables that each have their own row labels."""
    width = max((len(row.cells) for row in rows), default=0)
    empty = set(range(width))
    for row in rows:
        empty = {at for at in empty if at >= len(row.cells) or not row.cells[at] or at in row.spanned}
        if not empty:
            break
    starts = [0]
    for gap in sorted(empty):
        is_between = gap - starts[-1] > 1 and gap + 2 < width and not empty & {gap + 1, gap + 2}
        if is_between and _has_row_labels(rows, gap + 1):
            starts.append(gap + 1)
    return [range(start, stop) for start, stop in pairwise([*starts, width])]


def _has_row_labels(rows: Sequence[Row], column: int) -> bool:
    cells = list(islice(filter(None, (row.filled.get(column) for row in rows)), _ROWS_AHEAD))
    return len(cells) > 1 and all(map(_is_word, cells))


def _within(rows: Sequence[Row], columns: range) -> Iterator[Row]:
    """The rows as they would be if the sheet had only these columns."""
    blank = 0
    for row in rows:
        blank += row.blank_rows_above
        spanned = frozenset(at - columns.start for at in row.spanned if at in columns)
        part = Row(row.number, row.cells[columns.start : columns.stop], blank, row.is_bold, spanned)
        blank = 0 if part.filled else blank + 1
        if part.filled:
            yield part


def _lines(rows: Sequence[Row]) -> Iterator[tuple[int, str]]:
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
            at = lines.index(found)
            return None if _is_form(candidates[at : at + 2]) else candidates[at]
    return None


def _is_form(rows: Sequence[Row]) -> bool:
    """Whether the rows have labels beside their values, as in "Name:" and "Ada", and so no header."""
    pairs = ([cell.endswith((":", "：")) for cell in row.filled.values()][:2] for row in rows)
    return all(pair == [True, False] for pair in pairs)


def _is_table(pair: Sequence[Row]) -> bool:
    return not pair[1].blank_rows_above and all(len(row.filled) > 1 for row in pair)


def _ends(table: _Table, rows: Sequence[Row], at: int) -> bool:
    """Whether this row, and those after it, may not belong under the table's headings."""
    row = rows[at]
    above = rows[at - 1]
    follows_a_break = bool(row.blank_rows_above) or (above is not table.header and not _is_last(above, table))
    if table.rows and not (follows_a_break or row.is_bold) and not _changes_kind(above, row):
        return False  # Nearly every row, so it is settled first.
    known = table.rows[-_ROWS_COMPARED:]
    below = rows[at + 1 : at + 1 + _ROWS_COMPARED]
    if len(filled := row.filled) < 2:
        # A name above the figures, beside an empty corner.
        is_over_figures = filled.keys() <= _figure_columns(known) - {0} and _has_labels(row) and not row.spanned
        return follows_a_break and is_over_figures and all(map(_is_word, filled.values())) and _tops_figures(row, below)
    if _is_header(row, table, rows, at):
        return True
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
    known = table.rows[-_ROWS_COMPARED:]
    below = rows[at + 1 : at + 1 + _ROWS_COMPARED]
    is_apart = bool(row.blank_rows_above) or not _is_last(rows[at - 1], table)
    if not (below and _has_names(row)):
        return bool(below and known) and is_apart and _figures_are_names(row, known, below)
    stands_out = row.is_bold and not below[0].is_bold
    if not known:  # What passed for the header may be a title, or the upper of two header rows.
        as_wide = len(row.filled) >= len(table.header.filled)
        if table.header.is_bold and not row.is_bold and not table.header.spanned:
            return as_wide and bool(row.blank_rows_above) and _tops_figures(row, below)
        return stands_out or (as_wide and _tops_figures(row, below))
    names = row.filled
    if any(table.header.filled.get(column) == name for column, name in names.items()) and is_apart:
        return True
    figures = _figure_columns(known) - {column for column in names if _is_year(known[-1].filled.get(column, ""))}
    # Years head columns too, but without a sign of a header they are more likely values.
    renamed = [column for column in figures & names.keys() if is_apart or stands_out or _is_word(names[column])]
    if stands_out:
        return is_apart or bool(renamed) or _tops_figures(row, below)
    if is_apart:
        return _tops_figures(row, below) or (any(_is_word(names[column]) for column in renamed) and _has_labels(row))
    # A single word among figures is more often a remark, such as "on request".
    is_plain = len(figures) > 1 or any(_changes_subject(column, known, below) for column in figures)
    return len(renamed) == len(figures) and is_plain and _has_labels(row) and _tops_figures(row, below)


def _changes_subject(column: int, known: Sequence[Row], below: Sequence[Row]) -> bool:
    """Whether the rows below begin the row labels again, or have figures of quite another size in this column."""
    if known[0].cells[0] and known[0].cells[0] == below[0].cells[0] != known[-1].cells[0]:
        return True
    before, after = ([_digits(row.filled.get(column, "")) for row in rows] for rows in (known, below))
    return len(before) > 1 < len(after) and max(min(after) - max(before), min(before) - max(after)) > 1


def _figures_are_names(row: Row, known: Sequence[Row], below: Sequence[Row]) -> bool:
    """Whether the row's figures head columns: dates or doses above plain numbers, or a series such as weeks."""
    figures = {column: cell for column, cell in row.filled.items() if _is_numeric(cell)}
    if len(figures) < 2 or len(set(figures.values())) < len(figures) or below[0].blank_rows_above:
        return False
    others = [known[-1], below[0]]
    if all(_unit(other.filled.get(at, cell)) != _unit(cell) != "" for at, cell in figures.items() for other in others):
        return True
    numbers = [int(cell) for cell in figures.values() if cell.isdecimal() and len(cell) < 10]
    steps = {second - first for first, second in pairwise(numbers)}
    least = 2 if row.is_bold and not below[0].is_bold else 4
    return len(numbers) == len(figures) >= least and steps == {1}


def _digits(figure: str) -> int:
    """How many digits it has before any decimal point."""
    return sum(map(str.isdigit, figure.partition(".")[0]))


def _unit(figure: str) -> str:
    """What a figure has besides its number, such as "mg", or a date's dashes. A currency often marks only one row."""
    return re.sub(r"^\W+|[\d.,\s)%$€£¥*]", "", figure)


def _has_names(row: Row) -> bool:
    """Whether the row could be a header: it has several cells, and none is a figure or stands for a missing one."""
    names = row.filled.values()
    return len(names) > 1 and all(_is_word(name) or _is_year(name) or name in "#%" for name in names)


def _has_labels(row: Row) -> bool:
    names = list(row.filled.values())
    return len(set(names)) == len(names) and all(map(is_label, names))


def _tops_figures(row: Row, below: Sequence[Row]) -> bool:
    """Whether some name in the row has only figures below it."""
    if not below:
        return False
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
