"""What people add to a workbook besides the values of its table."""

import html
import re
import zipfile
import zlib
from pathlib import Path

from roundtable.batch.sheets.sheet import listed
from roundtable.tools.sources.documents import UnreadableError
from roundtable.tools.sources.readers.archive import checked_parts

TITLE = "Results"
FORMULA = re.compile(rb"<(?:\w+:)?f[\s>]")

_WORKSHEET = re.compile(r'<(?:\w+:)?sheet\s[^>]*?\bname="([^"]*)"')
# What it is called, how the name of its part begins, and what gives it away there.
_SIGNS = [
    ("formulas", "xl/worksheets/", FORMULA),
    ("links", "xl/worksheets/", re.compile(rb"<hyperlink\s")),
    ("conditional formats", "xl/worksheets/", re.compile(rb"<conditionalFormatting\s")),
    ("validation rules", "xl/worksheets/", re.compile(rb"<dataValidation\s")),
    ("comments", "xl/comments", re.compile(rb"<comment\s")),
    ("charts or pictures", "xl/drawings/", re.compile(rb"Anchor[\s>]")),
    ("cell colours", "xl/styles", re.compile(rb'patternType="solid"')),
]


def additions(path: Path) -> list[str]:
    worksheets, found = list[str](), set[str]()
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
