"""Reading a workbook. This takes openpyxl, since calamine does not give number formats."""

import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import repeat
from typing import Any

from openpyxl import load_workbook

from roundtable.batch.sheets.grid import sheet_from
from roundtable.batch.sheets.headers import Line, head_of, table_header
from roundtable.batch.sheets.sheet import (
    TASK_COLUMNS,
    Cell,
    Formatted,
    Sheet,
    Uncalculated,
    folded,
    listed,
    suggestion,
)
from roundtable.batch.sheets.xlsx.additions import FORMULA
from roundtable.batch.sheets.xlsx.escapes import unescape
from roundtable.domain.errors import InvalidInputError, TooLargeError
from roundtable.tools.sources import limits
from roundtable.tools.sources.documents import UnreadableError
from roundtable.tools.sources.readers.archive import checked_parts


def read(content: bytes, name: str | None, hints: Sequence[str], origin: str) -> Sheet:
    try:
        with warnings.catch_warnings():
            # It warns of features that it would drop on saving, and we never save this workbook.
            warnings.filterwarnings("ignore", module="openpyxl")
            lines = _chosen_lines(content, name, hints, origin)
    except (InvalidInputError, UnreadableError):
        raise
    except Exception as error:  # A damaged file raises whatever the zip or XML parser ran into.
        raise UnreadableError("it is damaged, has a password, or is not an xlsx file") from error
    return sheet_from(lines, hints, origin)


def _chosen_lines(content: bytes, name: str | None, hints: Sequence[str], origin: str) -> list[Line]:
    with_formulas = [part for part, xml in checked_parts(content) if "sheets/" in part and FORMULA.search(xml)]
    with ExitStack() as stack:

        def opened(*, results: bool) -> Any:
            book = load_workbook(io.BytesIO(content), read_only=True, data_only=results, keep_links=False)
            return stack.enter_context(closing(book))

        # openpyxl gives either formulas or their results, so telling a missing result takes both.
        book = opened(results=True)
        formulas = opened(results=False) if with_formulas else None

        def lines(title: str) -> Iterator[Line]:
            return _lines(book[title], formulas[title] if formulas else None, origin)

        if name is not None:
            return list(lines(_named(name, [sheet.title for sheet in book.worksheets], origin)))
        visible = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
        heads = {title: head for title in visible if (head := head_of(lines(title)))}
        return list(lines(_fitting(heads, hints, origin))) if heads else []


def _named(name: str, titles: list[str], origin: str) -> str:
    if name in titles:
        return name
    if alike := [title for title in titles if folded(title) == folded(name)]:
        return alike[0]
    raise InvalidInputError(f"{origin} has no sheet '{name}'. {suggestion(name, titles)}")


def _fitting(heads: dict[str, list[Line]], hints: Sequence[str], origin: str) -> str:
    def fit(head: list[Line]) -> tuple[int, bool]:
        header = table_header(head, hints) or head[0]
        return header.count_of(hints), not header.count_of(hints) and header.count_of(TASK_COLUMNS) > 0

    best = max(map(fit, heads.values()))
    titles = [title for title, head in heads.items() if fit(head) == best]
    if len(titles) > 1:
        raise InvalidInputError(
            f"{origin} has several sheets that could hold the tasks: {listed(titles)}. Name the sheet to read."
        )
    return titles[0]


def _lines(results: Any, formulas: Any, origin: str) -> Iterator[Line]:
    sources = _rows(formulas) if formulas else repeat(())
    size = 0
    for number, (row, source) in enumerate(zip(_rows(results), sources, strict=False), 1):
        if (size := size + len(row)) > limits.SHEET_CELLS:
            raise TooLargeError(
                f"{origin}, row {number}: the sheet spans more than {limits.SHEET_CELLS:,} cells. "
                "Copy the table to a new workbook, or split it."
            )
        cells = [_cell(cell, formula) for cell, formula in zip(row, source or repeat(None), strict=False)]
        if any(cell != "" for cell in cells):
            yield Line(number, cells)


def _rows(worksheet: Any) -> Iterable[Sequence[Any]]:
    worksheet.reset_dimensions()  # Some programs state a wrong size, at which openpyxl would stop.
    rows: Iterable[Sequence[Any]] = worksheet.iter_rows()
    return rows


def _cell(cell: Any, source: Any) -> Cell:
    value = cell.value
    if value is None:
        # A formula whose result is empty text has the type "str".
        if source is not None and source.data_type == "f" and cell.data_type != "str":
            return Uncalculated(getattr(source.value, "text", source.value))
        return ""
    if isinstance(value, str):
        return unescape(value)
    if isinstance(value, bool) or cell.number_format == "General":
        typed: Cell = value
        return typed
    return Formatted(value, cell.number_format)
