"""The rows that close a sheet by summing it up. They are no tasks."""

import math
import re
from dataclasses import replace

from roundtable.batch.sheets.sheet import Row, Sheet
from roundtable.domain.text import excerpt
from roundtable.files.cells import Cell, Uncalculated, is_blank, text_of

_WORDS = (
    "(?:grand |sub-? ?)?totals?|sum|average|overall|total g[ée]n[ée]ral|totale|totaal|gesamt(?:summe|ergebnis)?"
    "|summe|summa|somme|suma|soma|razem|toplam|итого|всего|合计|总计|合計|總計|総計|합계"
)
_LABEL = re.compile(rf"\W*(?:{_WORDS})(?:\s*\([^()]{{1,20}}\))?[\s*:：=]*(?:[$€£¥]?\d[\d.,]*)?", re.IGNORECASE)
# "Total hours" could also begin a task, so it counts only beside a true sum.
_LONGER_LABEL = re.compile(rf"(?:{_WORDS})(?: \S+){{1,3}}|(?:\S+ ){{1,2}}totals?:?", re.IGNORECASE)
_FIGURE = re.compile(r"[^\w]*\d[\d\W]*[^\W\d]{0,3}|[-–—]|=.*")


def without_totals(sheet: Sheet) -> tuple[Sheet, list[str]]:
    """The sheet without such rows, and a warning for each."""
    rows = list(sheet.rows)
    warnings: list[str] = []
    while len(rows) > 1 and (label := _total_label(rows[-1], rows[:-1])):
        warnings.insert(
            0,
            f"Row {rows.pop().number}, '{excerpt(label, 60)}', sums up the sheet, so it is left out. "
            "If it is a task, move it above another.",
        )
    return replace(sheet, rows=rows), warnings


def _total_label(row: Row, above: list[Row]) -> str | None:
    """The row's first text, if that names a total and only figures, or a true sum, follow it."""
    filled = [(column, cell) for column, cell in row.cells.items() if not is_blank(cell)]
    if not filled:
        return None
    has_only_figures = all(_is_figure(cell) for _, cell in filled[1:])
    label = text_of(filled[0][1]).strip()
    if has_only_figures and _LABEL.fullmatch(label) and (len(filled) > 1 or "total" in label.lower()):
        return label
    if (_LONGER_LABEL if has_only_figures else _LABEL).fullmatch(label) and len(above) > 1:
        sums = ((_amount(cell), sum(_amount(it.cells.get(column)) for it in above)) for column, cell in filled[1:])
        return label if any(stated and math.isclose(stated, real) for stated, real in sums) else None
    return None


def _is_figure(cell: Cell) -> bool:
    return isinstance(cell, Uncalculated) or bool(_FIGURE.fullmatch(text_of(cell).strip()))


def _amount(cell: Cell) -> float:
    found = re.fullmatch(r"[^\w-]*(-?\d+(?:\.\d+)?)\D*", text_of(cell).replace(",", ""))
    return float(found[1]) if found else 0
