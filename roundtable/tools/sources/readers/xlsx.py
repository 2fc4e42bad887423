"""Excel workbooks."""

import io
import re
from collections.abc import Iterator
from datetime import datetime, time

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum

from roundtable.tools.sources import limits
from roundtable.tools.sources.documents import Extracted, UnreadableError
from roundtable.tools.sources.readers.archive import checked_parts
from roundtable.tools.sources.readers.rows import tabulate

# A cell with content. Those that only carry a style are closed at once, and cost nothing.
_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,3})(\d{1,9})["'][^<>/]*>(?!</)""")


def read(content: bytes, charset: str | None) -> Extracted:
    for name, xml in checked_parts(content):
        if "worksheets/" in name and _area(xml) > limits.SHEET_CELLS:
            raise UnreadableError(f"a sheet spans more than {limits.SHEET_CELLS:,} cells")
    with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
        names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        return tabulate((name, _rows(book.get_sheet_by_name(name))) for name in names)


def _area(xml: bytes) -> int:
    """Calamine sets memory aside for every cell up to the last, however few are filled."""
    columns, height = set[bytes](), 0
    for cell in _CELL.finditer(xml):
        columns.add(cell[1])
        height = max(height, int(cell[2]))
    numbers = (sum((letter - 64) * 26**place for place, letter in enumerate(name[::-1])) for name in columns)
    return height * max(numbers, default=0)


def _rows(sheet: CalamineSheet) -> Iterator[list[str]]:
    for row in sheet.to_python(skip_empty_area=False):
        yield [_shown(value) for value in row]


def _shown(value: object) -> str:
    match value:
        case bool():
            return str(value).upper()
        case float():
            return f"{value:.15g}"  # Excel's own precision, which hides binary rounding.
        case datetime() if value.time() == time():
            return str(value.date())
    return str(value)
