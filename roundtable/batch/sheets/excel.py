"""What a spreadsheet program makes of our text, and what people add to a workbook in it."""

import html
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from roundtable.batch.sheets.sheet import Row, Sheet, Tint, listed
from roundtable.domain.errors import missing_extra
from roundtable.files.archive import checked_parts
from roundtable.files.cells import text_of
from roundtable.files.errors import UnreadableError

CELL_CHARS = 32_767
TITLE = "Results"
# No spreadsheet program's palette has these, so any other colour in the output is the user's.
COLOURS: dict[Tint, str] = {"disputed": "FFFFF0B8", "unsupported": "FFFBCFCA"}

# Text that already looks guarded is guarded again, so that `unguard` is exact.
_LIKE_A_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[-=+@－＝＋＠])")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_WORKSHEET = re.compile(r'<(?:\w+:)?sheet\s[^>]*?\bname="([^"]*)"')
_OURS = "|".join(COLOURS.values())
# What it is called, how the name of its part begins, and what gives it away there.
_SIGNS = [
    # LibreOffice saves each boolean as a formula.
    ("formulas", "xl/worksheets/", re.compile(rb"<(?:\w+:)?f(?:\s[^>]*)?>(?!(?:TRUE|FALSE)\(\)<)")),
    ("links", "xl/worksheets/", re.compile(rb"<hyperlink\s")),
    ("conditional formats", "xl/worksheets/", re.compile(rb"<conditionalFormatting\s")),
    ("validation rules", "xl/worksheets/", re.compile(rb"<dataValidation\s")),
    ("comments", "xl/comments", re.compile(rb"<comment\s")),
    ("charts or pictures", "xl/drawings/", re.compile(rb"Anchor[\s>]")),
    ("cell colours", "xl/styles", re.compile(rf'patternType="solid"(?!>\s*<fgColor rgb="(?:{_OURS})")'.encode())),
]


def require_extra(needed_for: str) -> None:
    if find_spec("openpyxl") is None:
        raise missing_extra("documents", needed_for)


def text_in(sheet: Sheet, name: str) -> Callable[[Row], str]:
    """A function that gives a row's text in that column of an output, as it was before it was guarded."""
    column = sheet.column(name) or ""
    return lambda row: unguard(text_of(row.cells.get(column))).strip()


def guard(text: str) -> str:
    """Puts an apostrophe before text that would be taken for a formula in a CSV file."""
    return f"'{text}" if _LIKE_A_FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and guard(text[1:]) == text else text


def as_it_was_sent(sheet: Sheet) -> Sheet:
    """The sheet without the guards that a server put on it, if it is a download of results."""
    if not sheet.column("rt_run_id") or sheet.typed is not None:
        return sheet
    rows = [
        Row(row.number, {name: unguard(cell) if isinstance(cell, str) else cell for name, cell in row.cells.items()})
        for row in sheet.rows
    ]
    return replace(sheet, rows=rows)


def cut(text: str) -> str:
    """At most what a cell holds, and visibly so. Excel counts in UTF-16, where an emoji is two characters."""
    if len(text) * 2 <= CELL_CHARS or len(units := text.encode("utf-16-le")) <= CELL_CHARS * 2:
        return text
    note = f"… [cut: {len(text):,} characters in all]"
    return units[: (CELL_CHARS - len(note)) * 2].decode("utf-16-le", "ignore") + note


def additions(path: Path) -> list[str]:
    """What the workbook holds besides the values of its table."""
    worksheets: list[str] = []
    found: set[str] = set()
    try:
        for part, xml in checked_parts(path.read_bytes()):
            if part == "xl/workbook.xml":
                worksheets = [html.unescape(name) for name in _WORKSHEET.findall(xml.decode(errors="replace"))]
            found |= {what for what, start, sign in _SIGNS if part.startswith(start) and sign.search(xml)}
    except (OSError, UnreadableError, zipfile.BadZipFile, zlib.error):
        return ["content that cannot be read"]
    others = [name for name in worksheets if name != TITLE] if len(worksheets) > 1 else []
    named = [f"the worksheet{'s' * (len(others) > 1)} {listed(others)}"] if others else []
    return named + [what for what, _, _ in _SIGNS if what in found]
