"""A workbook as Excel shows it. Calamine reads the values, quickly, and the XML says how they look."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from roundtable.files import numbers
from roundtable.files.archive import checked_parts, zipped
from roundtable.files.cells import text_of
from roundtable.files.colours import WHITE, Colour, are_alike
from roundtable.files.errors import UnreadableError
from roundtable.files.markup import parse, related
from roundtable.files.rich_text import Font, colour_of, with_plain_texts
from roundtable.files.scripts import Piece, joined
from roundtable.files.workbook import SHEET_CELLS
from roundtable.tools.sources.documents import Extracted
from roundtable.tools.sources.readers.headings import Row
from roundtable.tools.sources.readers.rows import tabulate

_BUILT_IN_FORMATS = {"1": "0", "2": "0.00", "3": "#,##0", "4": "#,##0.00", "9": "0%", "10": "0.00%"}
_BUILT_IN_FORMATS |= dict.fromkeys(("37", "38"), "#,##0;(#,##0)") | dict.fromkeys(("39", "40"), "#,##0.00;(#,##0.00)")

# Parsing a sheet's XML in Python would take five times as long as reading its values, so patterns pick these out.
_PLACE = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,3})(\d{1,9})["'][^<>/]*>(?!</)""")
_STYLED = rb"""<(?:\w+:)?c(?=[^<>]*?\ss=["'](%b)["'])[^<>]*?\sr=["']([A-Z]{1,3})(\d+)["']"""
_HIDDEN = re.compile(rb"""<(?:\w+:)?(row|col)(\s[^<>]*?\bhidden=["'](?:1|true)["'][^<>]*)>""")
_ATTRIBUTE = re.compile(rb"""(\w+)=["']([^"']*)""")
# Begins a text whose runs have fonts of their own, so that the cell's font is not applied as well.
_OWN_FONTS = "\ue000"
# Parts the first run, if that has the cell's font, from the rest.
_FIRST_RUN_END = "\ue001"
# Around a run in white, which is seen only if its cell has a colour.
_WHITE_RUN = re.compile("\ue002([^\ue003]*)\ue003")
# What may put a colour behind a cell, or change its font's, without its style saying so.
_OTHER_COLOURS = re.compile(rb"<(?:\w+:)?(?:conditionalFormatting|tablePart|picture)\b")


class _Style(NamedTuple):
    font: Font = Font()
    number_format: str = ""
    ground: Colour | None = WHITE


_PLAIN = _Style()


def read(content: bytes, charset: str | None) -> Extracted:
    parts = {name: with_plain_texts(xml, _flattened) for name, xml in checked_parts(content)}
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
        load = partial(book.get_sheet_by_name, load_merged_cells=True)
        extracted = tabulate((name, _rows(load(name), sheets[name], styles)) for name in shown)
    if hiding := [about.name for about in worksheets if about.name not in shown or any(_hidden(sheets[about.name]))]:
        extracted.warnings.append(f"hidden sheets, rows or columns were not read: {', '.join(hiding[:10])}")
    return extracted


def _flattened(start: str, runs: list[tuple[Font, str]]) -> str:
    """What is seen of a text of several fonts, with marks for what depends on its cell."""
    pieces = [Piece(start)]
    for font, text in runs:
        piece = font.piece(text)
        pieces.append(Piece(f"\ue002{piece.text}\ue003") if are_alike(font.colour, WHITE) else piece)
    return _OWN_FONTS + start + _FIRST_RUN_END + joined(pieces).removeprefix(start)


def _ground(fill: Element) -> Colour | None:
    if fill.find("gradientFill") is not None:
        return None
    kind = next((pattern.get("patternType", "none") for pattern in fill.findall("patternFill")), "none")
    return {"none": WHITE, "solid": colour_of(fill.find("patternFill/fgColor"))}.get(kind)


def _styles(root: Element) -> dict[bytes, _Style]:
    """The styles that change what is read, by the number that cells give."""
    fonts = {str(number): Font.of(font) for number, font in enumerate(root.findall("fonts/font"))}
    formats = {one.get("numFmtId"): one.get("formatCode", "") for one in root.findall("numFmts/numFmt")}
    grounds = {str(number): _ground(fill) for number, fill in enumerate(root.findall("fills/fill"))}
    styles = {}
    for number, style in enumerate(root.findall("cellXfs/xf")):
        chosen = style.get("numFmtId", "0")
        code = formats.get(chosen, _BUILT_IN_FORMATS.get(chosen, ""))
        font = fonts.get(style.get("fontId", "0"), Font())
        ground = grounds.get(style.get("fillId", "0"), WHITE)
        if not are_alike(font.colour, ground):
            font = font._replace(colour=None)  # So that most styles are plain, and need not be looked for.
        styles[b"%d" % number] = _Style(font, "" if code == "General" else code, ground)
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
    knows_colours = not _OTHER_COLOURS.search(xml, xml.rfind(b"sheetData>"))
    merges: list[tuple[int, range, str]] = []  # The last row, the columns and the text of those under way.
    skipped = 0
    for number, values in enumerate(sheet.to_python(skip_empty_area=False), 1):
        own = styled.get(number, {})
        cells = [
            "" if cell == "" else _shown(cell, own.get(at, _PLAIN), knows_colours) for at, cell in enumerate(values)
        ]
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


def _shown(cell: Any, style: _Style, knows_colours: bool) -> str:
    """The cell's text on one line."""
    rest = ""
    if style.number_format and _is_formatted_away(cell, style.number_format):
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
    if knows_colours and font.colour and "[" not in style.number_format:  # A format may name another colour.
        text = ""
    if rest:
        rest = _WHITE_RUN.sub("" if knows_colours and are_alike(style.ground, WHITE) else r"\1", rest)
    return " ".join((text + rest).split())


def _is_formatted_away(cell: Any, number_format: str) -> bool:
    """Whether the format's section for this kind of value is empty, as all are in ";;;"."""
    if ";" not in number_format or re.search(r"\[[<>=]", number_format):
        return False
    sections = number_format.split(";")
    place = 3 if isinstance(cell, str) else 0 if type(cell) not in (int, float) or cell > 0 else 1 if cell < 0 else 2
    return sections[place : place + 1] == [""]
