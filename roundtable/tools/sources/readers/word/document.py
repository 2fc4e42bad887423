"""A Word document as it is shown with its tracked changes accepted, and without struck or hidden text."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element

from roundtable.files.archive import checked_parts
from roundtable.files.colours import BLACK, WHITE, Colour, are_alike, from_hex
from roundtable.files.errors import UnreadableError
from roundtable.files.markup import is_on, number, parse, related, value
from roundtable.files.scripts import Level, Piece, joined
from roundtable.files.symbols import UNKNOWN, as_drawn
from roundtable.tools.sources.documents import Extracted
from roundtable.tools.sources.readers.word.equations import Equation
from roundtable.tools.sources.readers.word.numbering import Numbering
from roundtable.tools.sources.readers.word.styles import Properties, Styles

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "softHyphen": "\u00ad"}
# An embedded object, such as an old equation, cannot be read. The words on either side of it must not meet.
_CHARACTERS["object"] = UNKNOWN
_RUN_CONTENT = (
    *_CHARACTERS,
    *("t", "sym", "fldChar", "instrText", "txbxContent", "rubyBase", "footnoteReference", "endnoteReference"),
)
# Tracked deletions, the reading aids above Japanese words, and settings.
_UNSEEN = {"del", "moveFrom", "rt", "pPr", "rPr", "sdtPr"}
# Marks the ends of an equation, so that "3" before "1/2" does not become 31/2. XML cannot hold it.
_EDGE = "\0"
_HIDING = ("vanish", "strike", "dstrike", "del", "moveFrom")
_USUAL_SIZE = 20  # In half points.
_HIGHLIGHTS = {"black": BLACK, "white": WHITE}
_SYMBOL_FIELD = re.compile(r'\s*SYMBOL\s+(\d{1,3})\b.*?\\f\s*"([^"]*)"', re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class _Place:
    """What some text takes from its surroundings."""

    paragraph_style: str = ""
    table_style: str = ""
    # The colour behind it, if that is known.
    ground: Colour | None = WHITE


def read(content: bytes, charset: str | None) -> Extracted:
    parts = dict(checked_parts(content))
    main = min((name for name in parts if name.startswith("word/document")), key=len, default=None)
    if main is None:
        raise UnreadableError("it is damaged, or not really a docx file")
    document = parse(parts[main])
    styles = Styles(parse(parts.get("word/styles.xml")))
    reader = _Reader(styles, Numbering(parse(parts.get("word/numbering.xml")), styles))
    place = _Place(ground=WHITE if document.find("background") is None else None)
    texts = [reader.blocks(document, place)]
    for kind in ("footnote", "endnote"):
        notes = parse(parts.get(f"word/{kind}s.xml"))
        texts += [reader.blocks(note, place) for note in notes if (kind, note.get("id")) in reader.notes]
    margins = (reader.blocks(parse(parts.get(name)), place) for name in _headers_and_footers(document, parts, main))
    texts += dict.fromkeys(margins)
    return Extracted("\n".join(line for text in texts for line in text.split("\n") if line.strip()))


def _headers_and_footers(document: Element, parts: dict[str, bytes], main: str) -> Iterator[str]:
    """The names of those that are shown. Word keeps those for first and even pages when they are turned off."""
    names = related(parts, main)
    has_even = is_on(parse(parts.get("word/settings.xml")).find("evenAndOddHeaders"))
    for section in document.iter("sectPr"):
        shown = {"default": True, "even": has_even, "first": is_on(section.find("titlePg"))}
        for reference in section:
            if reference.tag.endswith("Reference") and shown.get(reference.get("type", "default")):
                yield names.get(reference.get("id", ""), "")


class _Reader:
    def __init__(self, styles: Styles, numbering: Numbering) -> None:
        self._styles = styles
        self._numbering = numbering
        # The notes whose marks can be seen, by kind and id.
        self.notes: set[tuple[str, str | None]] = set()
        # For each open field, its code so far, or None once its result has begun. Text within a code is not shown.
        self._fields: list[str | None] = []

    def blocks(self, parent: Element, place: _Place) -> str:
        """The paragraphs and tables in an element, each on its own lines."""
        texts = []
        carried = ""  # The text of paragraphs that run on into the next.
        for block in _nearest(parent, "p", "tbl"):
            text = self._paragraph(block, place, carried) if block.tag == "p" else carried + self._table(block, place)
            carried = "" if text.endswith("\n") else text
            texts.append("" if carried else text)
        return "".join(texts) + carried

    def _paragraph(self, paragraph: Element, around: _Place, carried: str) -> str:
        style = self._styles.of_paragraph(paragraph)
        shades = (holder.find("pPr/shd") for holder in [paragraph, *self._styles.lineage(style)])
        place = replace(around, paragraph_style=style, ground=_ground(shades, around.ground))
        mark = self._styles.of_run(paragraph.findall("pPr/rPr"), style, place.table_style)
        boxes: list[Element] = []
        text = carried + joined(self._pieces(paragraph, place, boxes))
        text = re.sub(rf"(?<=\d){_EDGE}+(?=\d)", " ", text).replace(_EDGE, "")
        # Without its mark, a paragraph runs on into the next, and has no number of its own.
        if any(is_on(mark.get(tag)) for tag in ("vanish", "del", "moveFrom")) and not (boxes or "specVanish" in mark):
            return text.rstrip("\n")
        label = self._numbering.label(paragraph)
        if label and (text.strip() or not _is_hidden(mark)):
            text = f"{label}\t{text}" if text[:1].isdigit() else f"{label} {text}"
        # A text box comes after the paragraph that it is anchored in, so that it parts no sentence.
        boxed = "".join(self.blocks(box, _Place(ground=None)) for box in boxes)
        return f"{text}\n{boxed}"

    def _table(self, table: Element, around: _Place) -> str:
        """A line for each row. A cell that spans columns is followed by a bar for each, so the rest stay in place."""
        style = value(table, "tblPr/tblStyle")
        # Which cells a style or a row's exception shades is not worked out.
        holders = [*self._styles.lineage(style), *table.findall("tr/tblPrEx")]
        ground = None if any(holder.find(".//shd") is not None for holder in holders) else around.ground
        place = replace(around, table_style=style, ground=_ground([table.find("tblPr/shd")], ground))
        lines = []
        above: dict[int, str] = {}
        for row in _nearest(table, "tr"):
            if row.find("trPr/del") is not None or is_on(row.find("trPr/hidden")):
                continue
            column = _columns(row, "trPr/gridBefore", 0)
            line = " | " * column
            bars = ""
            for cell in _nearest(row, "tc"):
                if cell.find("tcPr/cellDel") is not None:
                    continue
                span = _columns(cell, "tcPr/gridSpan", 1)
                if _continues(cell, "hMerge"):
                    bars += "|" * span
                else:
                    if not _continues(cell, "vMerge"):
                        above[column] = self._cell(cell, place)
                    line += (f" {bars} " if bars else "") + above.get(column, "")
                    bars = "|" * span
                column += span
            lines.append(line if line.strip(" |") else "")
        return "\n" + "\n".join(lines) + "\n"

    def _cell(self, cell: Element, place: _Place) -> str:
        text = self.blocks(cell, replace(place, ground=_ground([cell.find("tcPr/shd")], place.ground))).strip()
        if next(_nearest(cell, "tbl"), None) is not None:
            # In brackets, the cells of an inner table do not pass for those of the outer.
            text = "[" + "; ".join(filter(str.strip, text.split("\n"))) + "]"
        # A tab between two lines keeps "12" and "500" from reading as one number.
        return " ".join(re.sub(r"(?<=\d)\s*\n\s*(?=\d)", "\0", text).split()).replace("\0", "\t")

    def _pieces(self, parent: Element, place: _Place, boxes: list[Element]) -> Iterator[Piece]:
        for element in _nearest(parent, "r", "oMath"):
            if element.tag == "r":
                yield from self._run(element, place, boxes)
            elif text := Equation(lambda run: joined(self._run(run, place, boxes))).text(element):
                yield from (Piece(_EDGE), Piece(text), Piece(_EDGE))

    def _run(self, run: Element, place: _Place, boxes: list[Element]) -> Iterator[Piece]:
        properties = self._styles.of_run(run.findall("rPr"), place.paragraph_style, place.table_style)
        ground = _ground_of_run(properties, place)
        blends_in = are_alike(_ink(properties), ground)
        is_seen = not _is_hidden(properties) and not blends_in
        if blends_in and not are_alike(ground, WHITE) and run.findtext("t", "").strip():
            yield Piece(UNKNOWN)  # It is blacked out, and the words on either side must not meet.
        usual = self._styles.of_run([], place.paragraph_style, place.table_style) if "position" in properties else {}
        for child in _nearest(run, *_RUN_CONTENT):
            text = self._field(child) if child.tag in ("fldChar", "instrText") else _characters(child, properties)
            if not is_seen or any(self._fields):
                continue
            if child.tag == "txbxContent":
                boxes.append(child)
            elif child.tag == "rubyBase":
                yield from self._pieces(child, place, boxes)
            elif child.tag.endswith("noteReference"):
                self.notes.add((child.tag.removesuffix("Reference"), child.get("id")))
            yield Piece(text, _level(properties, usual, text))

    def _field(self, element: Element) -> str:
        """Follow a field's code, which is not shown. Returns what a field without a stored result shows."""
        kind = element.get("fldCharType")
        if kind == "begin":
            self._fields.append("")
            return _form_value(element)
        if not self._fields:
            return ""
        code = self._fields[-1]
        if kind == "end":
            self._fields.pop()
            if symbol := _SYMBOL_FIELD.match(code or ""):
                return as_drawn(chr(int(symbol[1])), symbol[2])
            return UNKNOWN if (code or "").split()[:1] in (["EQ"], ["eq"]) else ""
        self._fields[-1] = None if kind == "separate" or code is None else code + (element.text or "")
        return ""


def _nearest(parent: Element, *tags: str) -> Iterator[Element]:
    """The shown descendants with these tags, through wrappers such as links, insertions and content controls."""
    for child in parent:
        if child.tag in tags:
            yield child
        elif child.tag == "AlternateContent":  # The same thing twice, for newer and older programs.
            yield from next(filter(None, (list(_nearest(choice, *tags)) for choice in child)), ())
        elif child.tag not in _UNSEEN and not _is_hidden_shape(child):
            yield from _nearest(child, *tags)


def _is_hidden_shape(element: Element) -> bool:
    if element.tag in ("anchor", "inline"):
        return any(about.get("hidden") in ("1", "true") for about in element.findall("docPr"))
    return "visibility:hidden" in element.get("style", "")


def _characters(element: Element, properties: Properties) -> str:
    if element.tag == "sym":
        sign = as_drawn(chr(int(element.get("char", "FFFD")[-4:], 16)), element.get("font", ""))
        return UNKNOWN if "\ue000" <= sign <= "\uf8ff" else sign
    if element.tag != "t":
        return _CHARACTERS.get(element.tag, "")
    fonts = properties.get("rFonts")
    font = "" if fonts is None or "asciiTheme" in fonts.attrib else fonts.get("ascii") or fonts.get("hAnsi", "")
    return as_drawn(element.text or "", font) if font else element.text or ""


def _form_value(field: Element) -> str:
    """What the tick box or the list of an old form shows."""
    if (box := field.find("ffData/checkBox")) is not None:
        return "☒" if is_on(box.find("default" if box.find("checked") is None else "checked")) else "☐"
    entries = [entry.get("val", "") for entry in field.findall("ffData/ddList/listEntry")]
    chosen = number(field, "ffData/ddList/result", number(field, "ffData/ddList/default"))
    return "".join(entries[chosen : chosen + 1])


def _level(properties: Properties, usual: Properties, text: str) -> Level:
    """Whether the text is raised or lowered. `usual` has the properties of the paragraph's plain text."""
    alignment = properties["vertAlign"].get("val") if "vertAlign" in properties else None
    # Some raise an exponent by hand. Longer text is moved only to line it up with something.
    shift = properties["position"].get("val", "") if "position" in properties and len(text.strip()) <= 4 else ""
    half_points = int(shift) if shift.removeprefix("-").isdecimal() else 0
    is_smaller = number(properties.get("sz"), ".", _USUAL_SIZE) < number(usual.get("sz"), ".", _USUAL_SIZE)
    least = 2 if is_smaller else 4
    if alignment == "superscript" or half_points >= least:
        return "superscript"
    return "subscript" if alignment == "subscript" or half_points <= -least else "baseline"


def _is_hidden(properties: Properties) -> bool:
    return any(is_on(properties.get(tag)) for tag in _HIDING)


def _ink(properties: Properties) -> Colour | None:
    """The text's colour. Without one of its own, Word turns it white on dark shading, but not under a highlighter."""
    own = from_hex(value(properties.get("color"), "."))
    return own or (BLACK if value(properties.get("highlight"), ".") == "black" else None)


def _ground_of_run(properties: Properties, place: _Place) -> Colour | None:
    if (highlight := value(properties.get("highlight"), ".", "none")) != "none":
        return _HIGHLIGHTS.get(highlight)
    return _ground([properties.get("shd")], place.ground)


def _ground(shades: Iterable[Element | None], behind: Colour | None) -> Colour | None:
    """The colour of the first shading that has any, or else what is behind. That of a pattern is unknown."""
    for shade in shades:
        if value(shade, ".", "clear") not in ("clear", "nil"):
            return None
        if shade is not None and (fill := from_hex(shade.get("fill", ""))):
            return fill
    return behind


def _continues(cell: Element, merge: str) -> bool:
    found = cell.find(f"tcPr/{merge}")
    return found is not None and found.get("val") != "restart"


def _columns(element: Element, path: str, least: int) -> int:
    return min(max(number(element, path), least), 63)  # Word allows no more.
