"""Writing a workbook, row by row."""

import math
import re
from collections.abc import Collection
from datetime import date, time, timedelta
from typing import Any, BinaryIO

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter

from roundtable.batch.sheets.excel import COLOURS, TITLE, cut
from roundtable.batch.sheets.sheet import Sheet, Tint, header_of
from roundtable.files.cells import Cell, Formatted, text_of
from roundtable.files.numbers import DIGITS

_NARROWEST = 10
_WIDEST = 60
_MEASURED_ROWS = 200
# What XML forbids is written as _xHHHH_, and so is an underscore that would begin such an escape.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write(stream: BinaryIO, sheet: Sheet, ours: Collection[str]) -> None:
    book = Workbook(write_only=True)
    page = book.create_sheet(TITLE)
    page.freeze_panes = "A2"
    for place, column in enumerate(sheet.columns, 1):
        page.column_dimensions[get_column_letter(place)].width = _width(sheet, column)
    cells = _Cells(page)
    page.append([cells.header(header_of(column)) for column in sheet.columns])
    for row in sheet.rows:
        page.append([cells.of(row.cells.get(c), row.tints.get(c), ours=c in ours) for c in sheet.columns])
    book.save(stream)


def _width(sheet: Sheet, column: str) -> int:
    texts = [column, *(text_of(row.cells.get(column)) for row in sheet.rows[:_MEASURED_ROWS])]
    return min(max(max(map(len, texts)) + 2, _NARROWEST), _WIDEST)


class _Cells:
    def __init__(self, page: Any) -> None:
        self._page = page
        self._styles = dict[tuple[bool, str | None, Tint | None], Any]()

    def header(self, text: str) -> Any:
        cell = self._text(text)
        cell.font = Font(name="Calibri", size=11, bold=True)
        return cell

    def of(self, content: Cell, tint: Tint | None, *, ours: bool) -> Any:
        if content is None or content == "":
            return tint and self._styled(WriteOnlyCell(self._page), tint)
        value = content.value if isinstance(content, Formatted) else content
        if not _is_native(value):
            cell = self._text(text_of(content))
            return self._styled(cell, tint, guarded=ours and cell.value.startswith(("=", "+", "-", "@")))
        cell = WriteOnlyCell(self._page, value)  # type: ignore[arg-type]
        shown_as = content.number_format if isinstance(content, Formatted) else cell.number_format
        return self._styled(cell, tint, number_format=shown_as)

    def _text(self, text: str) -> Any:
        escaped = _UNWRITABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
        cell = WriteOnlyCell(self._page, cut(escaped))
        cell.data_type = "s"  # Or openpyxl makes a formula of "=1+1", and an error of "#N/A".
        return cell

    def _styled(self, cell: Any, tint: Tint | None, *, guarded: bool = False, number_format: str | None = None) -> Any:
        # openpyxl hashes a style each time that it is set, which would take most of the time.
        if (style := self._styles.get((guarded, number_format, tint))) is None:
            cell.alignment = Alignment(vertical="top", wrap_text=True)
            cell.quotePrefix = guarded  # It stays text even when a person edits it.
            cell.number_format = number_format or "General"
            if tint:
                cell.fill = PatternFill("solid", fgColor=COLOURS[tint])
            style = self._styles[guarded, number_format, tint] = cell._style
        cell._style = style
        return cell


def _is_native(value: Cell) -> bool:
    """Whether Excel holds the value without changing it."""
    if isinstance(value, int):
        return len(str(abs(value))) <= DIGITS
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, date | time | timedelta) and getattr(value, "tzinfo", None) is None
