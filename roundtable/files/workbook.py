"""Reading the xlsx file of a batch. openpyxl is an extra, so it loads on first use."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

from roundtable.files.archive import checked_parts, zipped
from roundtable.files.cells import Cell, ErrorValue, Formatted, StyledText, Uncalculated
from roundtable.files.errors import UnreadableError
from roundtable.files.grid import Line
from roundtable.files.rich_text import Font, with_plain_texts
from roundtable.files.scripts import Piece, joined

SHEET_CELLS = 10_000_000
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>]")
# One of Unicode's noncharacters, which no text holds.
_THEN_AS_SEEN = "\ufdd0"

# Excel writes _xHHHH_ for what XML forbids. openpyxl has already undone that for an underscore in shared strings.
_ESCAPE = re.compile(r"_x((?i:00[01][0-9A-F]|005F|FFF[EF]))_")
# What openpyxl cannot read, and what it can: the namespaces of Excel's "Strict" format, and some exporters' styles.
_REPAIRS = {
    b'="http://purl.oclc.org/ooxml/spreadsheetml/': b'="http://schemas.openxmlformats.org/spreadsheetml/2006/',
    b'="http://purl.oclc.org/ooxml/officeDocument/': b'="http://schemas.openxmlformats.org/officeDocument/2006/',
    b"<fill/>": b"<fill><patternFill/></fill>",
}


class TooManyCellsError(UnreadableError):
    """A worksheet is too large to read."""


class Workbook:
    """The worksheets of an xlsx file. A damaged one raises whatever the zip or XML parser ran into."""

    def __init__(self, content: bytes, *, mark_uncalculated: bool = False) -> None:
        parts = dict(checked_parts(content))
        has_formulas = any("sheets/" in name and _FORMULA.search(xml) for name, xml in parts.items())
        repaired = {name: with_plain_texts(_repaired(xml), _flattened) for name, xml in parts.items()}
        if b"xl\\workbook" in content or repaired != parts:
            content = zipped(repaired)
        # openpyxl gives either formulas or their results, so telling a missing result takes both.
        self._results = _load(content, results=True)
        self._formulas = _load(content, results=False) if mark_uncalculated and has_formulas else None
        self.titles: list[str] = [sheet.title for sheet in self._results.worksheets]

    def is_visible(self, title: str) -> bool:
        return bool(self._results[title].sheet_state == "visible")

    def lines(self, title: str) -> Iterator[Line]:
        """The rows of one worksheet that have content."""
        formula_rows = _rows(self._formulas[title]) if self._formulas else repeat(())
        size = 0
        for number, (row, formulas) in enumerate(zip(_rows(self._results[title]), formula_rows, strict=False), 1):
            if (size := size + len(row)) > SHEET_CELLS:
                raise TooManyCellsError(f"a sheet spans more than {SHEET_CELLS:,} cells by row {number}")
            cells = list(map(_cell, row, formulas or repeat(None)))
            if cells.count("") < len(cells):
                yield Line(number, cells)


def _repaired(xml: bytes) -> bytes:
    for wrong, right in _REPAIRS.items():
        xml = xml.replace(wrong, right)
    return xml


def _flattened(start: str, runs: list[tuple[Font, str]]) -> str:
    """The text as it is stored, and then as it is seen if that differs. One that is all struck out stays."""
    stored = start + "".join(text for _, text in runs)
    seen = joined([Piece(start), *(font.piece(text) for font, text in runs)])
    return stored + _THEN_AS_SEEN + seen if seen != stored and seen.strip() else stored


def _load(content: bytes, *, results: bool) -> Any:
    from openpyxl import load_workbook

    return load_workbook(io.BytesIO(content), read_only=True, data_only=results, keep_links=False)


def _rows(worksheet: Any) -> Iterable[Sequence[Any]]:
    worksheet.reset_dimensions()  # Some programs state a wrong size, at which openpyxl would stop.
    rows: Iterable[Sequence[Any]] = worksheet.iter_rows()
    return rows


def _cell(cell: Any, formula: Any) -> Cell:
    value = cell.value
    if value is None:
        # A formula whose result is empty text has the type "str".
        if formula is not None and formula.data_type == "f" and cell.data_type != "str":
            return Uncalculated(getattr(formula.value, "text", formula.value))
        return ""
    if isinstance(value, str):
        text = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)
        if _THEN_AS_SEEN in text:
            stored, _, seen = text.partition(_THEN_AS_SEEN)
            return StyledText.of(seen, stored)
        return ErrorValue(text) if cell.data_type == "e" else text
    if isinstance(value, bool) or cell.number_format == "General":
        typed: Cell = value
        return typed
    return Formatted(value, cell.number_format)
