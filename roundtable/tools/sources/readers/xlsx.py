"""A workbook as Excel shows it. Calamine reads the values, quickly, and the XML says how they look."""

import html
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from roundtable.files import numbers
from roundtable.files.archive import checked_parts, zipped
from roundtable.files.cells import text_of
from roundtable.files.errors import UnreadableError
from roundtable.files.workbook import SHEET_CELLS
from roundtable.tools.sources.documents import Extracted
from roundtable.tools.sources.readers.headings import Row
from roundtable.tools.sources.readers.markup import is_on, parse, related, value
from roundtable.tools.sources.readers.rows import tabulate
from roundtable.tools.sources.readers.scripts import Level, Piece, joined
from roundtable.tools.sources.readers.symbols import as_drawn, is_symbolic

_BUILT_IN_FORMATS = {"1": "0", "2": "0.00", "3": "#,##0", "4": "#,##0.00", "9": "0%", "10": "0.00%"}
_BUILT_IN_FORMATS |= dict.fromkeys(("37", "38"), "#,##0;(#,##0)") | dict.fromkeys(("39", "40"), "#,##0.00;(#,##0.00)")

# Parsing a sheet's XML in Python would take five times as long as reading its values, so patterns pick these out.
_PLACE = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,3})(\d{1,9})["'][^<>/]*>(?!</)""")
_STYLED = rb"""<(?:\w+:)?c(?=[^<>]*?\ss=["'](%b)["'])[^<>]*?\sr=["']([A-Z]{1,3})(\d+)["']"""
_HIDDEN = re.compile(rb"""<(?:\w+:)?(row|col)(\s[^<>]*?\bhidden=["'](?:1|true)["'][^<>]*)>""")
_ATTRIBUTE = re.compile(rb"""(\w+)=["']([^"']*)""")
_RICH_TEXT = re.compile(rb"<(\w+:|)(si|is)>\s*(?=<\1[rt][ >]).*?</\1\2>", re.DOTALL)
_HAS_RUNS = re.compile(rb"<(?:\w+:)?r>")
# Begins a text whose runs have fonts of their own, so that the cell's font is not applied as well.
_OWN_FONTS = "\ue000"
# Parts the first run, if that has the cell's font, from the rest.
_FIRST_RUN_END = "\ue001"


class _Font(NamedTuple):
    name: str = ""  # Only that of a symbol font.
    level: Level = "baseline"
    is_struck: bool = False
    is_bold: bool = False

    @classmethod
    def of(cls, font: Element) -> "_Font":
        name = value(font, "name") or value(font, "rFont")
        levels: dict[str, Level] = {"superscript": "superscript", "subscript": "subscript"}
        level = levels.get(value(font, "vertAlign"), "baseline")
        return cls(name if is_symbolic(name) else "", level, is_on(font.find("strike")), is_on(font.find("b")))

    def piece(self, text: str) -> Piece:
        return Piece("" if self.is_struck else as_drawn(text, self.name) if self.name else text, self.level)


class _Style(NamedTuple):
    font: _Font = _Font()
    number_format: str = ""


_PLAIN = _Style()


def read(content: bytes, charset: str | None) -> Extracted:
    parts = {name: _with_plain_texts(xml) for name, xml in checked_parts(content)}
    styles = _styles(parse(parts.get("xl/styles.xml")))
    names = related(parts, "xl/workbook.xml")
    sheets = {
        sheet.get("name", ""): parts.get(names.get(sheet.get("id", ""), ""), b"")
        for sheet in parse(parts.get("xl/workbook.xml")).iter("sheet")
    }
    if any(_area(xml) > SHEET_CELLS for xml in sheets.values()):
        raise UnreadableError(f"a sheet spans more than {SHEET_CELLS:,} cells")
    with CalamineWorkbook.from_filelike(io.BytesIO(zipped(parts))) as book:
        worksheets = [about for about in book.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
        shown = [about.name for about in worksheets if about.visible == SheetVisibleEnum.Visible]
        extracted = tabulate((name, _rows(book.get_sheet_by_name(name), sheets[name], styles)) for name in shown)
    if hiding := [about.name for about in worksheets if about.name not in shown or any(_hidden(sheets[about.name]))]:
        extracted.warnings.append(f"hidden sheets, rows or columns were not read: {', '.join(hiding[:10])}")
    return extracted


def _with_plain_texts(xml: bytes) -> bytes:
    """The part with each text of several fonts replaced by what is seen of it. Calamine would just join the runs."""

    def plain(found: re.Match[bytes]) -> bytes:
        if not _HAS_RUNS.search(found[0]):
            return found[0]
        prefix, tag = found[1], found[2]
        text = parse(re.sub(rb"(</?)\w+:", rb"\1", found[0]))
        runs = [(run.find("rPr"), run.findtext("t", "")) for run in text.findall("r")]
        first = text.findtext("t", "") + (runs.pop(0)[1] if runs and runs[0][0] is None else "")
        rest = joined([Piece(first), *((_Font() if font is None else _Font.of(font)).piece(it) for font, it in runs)])
        marked = html.escape(_OWN_FONTS + first + _FIRST_RUN_END + rest.removeprefix(first)).encode()
        return b'<%b%b><%bt xml:space="preserve">%b</%bt></%b%b>' % (prefix, tag, prefix, marked, prefix, prefix, tag)

    return _RICH_TEXT.sub(plain, xml) if b"rPr" in xml else xml


def _styles(root: Element) -> dict[bytes, _Style]:
    """The styles that change what is read, by the number that cells give."""
    fonts = {str(number): _Font.of(font) for number, font in enumerate(root.findall("fonts/font"))}
    formats = {one.get("numFmtId"): one.get("formatCode", "") for one in root.findall("numFmts/numFmt")}
    styles = {}
    for number, style in enumerate(root.findall("cellXfs/xf")):
        chosen = style.get("numFmtId", "0")
        code = formats.get(chosen, _BUILT_IN_FORMATS.get(chosen, ""))
        styles[b"%d" % number] = _Style(fonts.get(style.get("fontId", "0"), _Font()), "" if code == "General" else code)
    return {number: style for number, style in styles.items() if style != _PLAIN}


def _area(xml: bytes) -> int:
    """Calamine sets memory aside for every cell up to the last, however few are filled."""
    places = _PLACE.findall(xml)
    width = max(map(_column, {letters for letters, _ in places}), default=0) + 1
    return width * max(map(int, {row for _, row in places}), default=0)


@cache
def _column(letters: bytes) -> int:
    """The column's index, from 0."""
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1])) - 1


def _hidden(xml: bytes) -> tuple[set[int], set[int]]:
    """The numbers of the hidden rows, and the indexes of the hidden columns."""
    rows = set[int]()
    columns = set[int]()
    for tag, attributes in _HIDDEN.findall(xml) if b"hidden=" in xml else ():
        given = dict(_ATTRIBUTE.findall(attributes))
        if tag == b"col":
            columns.update(range(int(given[b"min"]) - 1, min(int(given[b"max"]), 16_384)))
        elif b"r" in given:
            rows.add(int(given[b"r"]))
    return rows, columns


def _rows(sheet: CalamineSheet, xml: bytes, styles: dict[bytes, _Style]) -> Iterator[Row]:
    styled = defaultdict[int, dict[int, _Style]](dict)
    for style, letters, row in re.findall(_STYLED % b"|".join(styles), xml) if styles else ():
        styled[int(row)][_column(letters)] = styles[style]
    hidden_rows, hidden_columns = _hidden(xml)
    starting = defaultdict[int, list[tuple[int, int, int]]](list)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        starting[top + 1].append((bottom + 1, left, right))
    merges: list[tuple[int, range, str]] = []  # The last row, the columns and the text of those under way.
    skipped = 0
    for number, values in enumerate(sheet.to_python(skip_empty_area=False), 1):
        own = styled.get(number, {})
        cells = ["" if cell == "" else _shown(cell, own.get(at, _PLAIN)) for at, cell in enumerate(values)]
        is_stored = values.count("") < len(values)
        merges = [merge for merge in merges if merge[0] >= number]
        merges += [
            (bottom, range(left, min(right + 1, len(cells))), cells[left])
            for bottom, left, right in starting.get(number, ())
            if left < len(cells)
        ]
        for _, columns, text in merges:
            cells[columns.start : columns.stop] = [text] * len(columns)
        for column in hidden_columns.intersection(range(len(cells))) if hidden_columns else ():
            cells[column] = ""
        if number in hidden_rows or not any(cells) or not is_stored:
            skipped += not is_stored and not any(cells) and number not in hidden_rows
            continue
        is_bold = bool(own) and all(own.get(at, _PLAIN).font.is_bold for at, cell in enumerate(values) if cell != "")
        spanned = frozenset(column for _, columns, _ in merges for column in columns[1:] if cells[column - 1])
        yield Row(number, cells, skipped, is_bold, spanned)
        skipped = 0


def _shown(cell: Any, style: _Style) -> str:
    """The cell's text on one line."""
    rest = ""
    if style.number_format == ";;;":  # The usual way to hide a value.
        return ""
    if isinstance(cell, str):
        text, _, rest = cell[1:].partition(_FIRST_RUN_END) if cell[0] == _OWN_FONTS else (cell, "", "")
    elif type(cell) in (int, float):
        text = numbers.formatted(cell, style.number_format) if style.number_format else f"{cell:.15g}"
    else:
        text = text_of(cell)
    font = style.font
    if font.is_struck or font.name or font.level != "baseline":
        text = joined([font.piece(text)])
    return " ".join((text + rest).split())
