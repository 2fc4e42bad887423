"""The texts of a workbook that have several fonts. Libraries just join their runs, which turns 10³ into 103."""

import html
import re
from collections.abc import Callable
from typing import NamedTuple
from xml.etree.ElementTree import Element

from roundtable.files.colours import BLACK, WHITE, Colour, from_hex
from roundtable.files.markup import is_on, parse, value
from roundtable.files.scripts import Level, Piece
from roundtable.files.symbols import as_drawn, is_symbolic

_RICH_TEXT = re.compile(rb"<(\w+:|)(si|is)>\s*(?=<\1[rt][ >]).*?</\1\2>", re.DOTALL)
_HAS_RUNS = re.compile(rb"<(?:\w+:)?r>")
_NAMED_COLOURS = {("theme", "0"): WHITE, ("theme", "1"): BLACK, ("indexed", "9"): WHITE, ("indexed", "8"): BLACK}


class Font(NamedTuple):
    name: str = ""  # Only that of a symbol font.
    level: Level = "baseline"
    is_struck: bool = False
    is_bold: bool = False
    colour: Colour | None = None

    @classmethod
    def of(cls, font: Element) -> "Font":
        name = value(font, "name") or value(font, "rFont")
        levels: dict[str, Level] = {"superscript": "superscript", "subscript": "subscript"}
        return cls(
            name if is_symbolic(name) else "",
            levels.get(value(font, "vertAlign"), "baseline"),
            is_on(font.find("strike")),
            is_on(font.find("b")),
            colour_of(font.find("color")),
        )

    def piece(self, text: str) -> Piece:
        return Piece("" if self.is_struck else as_drawn(text, self.name) if self.name else text, self.level)


# Turns a text's start, which has its cell's font, and its other runs into one text.
Flatten = Callable[[str, list[tuple[Font, str]]], str]


def with_plain_texts(xml: bytes, flatten: Flatten) -> bytes:
    """The part with each text of several fonts replaced by a plain one."""

    def plain(found: re.Match[bytes]) -> bytes:
        if not _HAS_RUNS.search(found[0]):
            return found[0]
        prefix, tag = found[1], found[2]
        text = parse(re.sub(rb"(</?)\w+:", rb"\1", found[0]))
        runs = [(run.find("rPr"), run.findtext("t", "")) for run in text.findall("r")]
        start = text.findtext("t", "") + (runs.pop(0)[1] if runs and runs[0][0] is None else "")
        flat = flatten(start, [(Font() if font is None else Font.of(font), words) for font, words in runs])
        escaped = html.escape(flat).replace("\r", "&#13;").encode()
        return b'<%b%b><%bt xml:space="preserve">%b</%bt></%b%b>' % (prefix, tag, prefix, escaped, prefix, prefix, tag)

    return _RICH_TEXT.sub(plain, xml) if b"rPr" in xml else xml


def colour_of(element: Element | None) -> Colour | None:
    """None unless it is given as a code, or is a theme's or the palette's plain white or black."""
    if element is None or float(element.get("tint", 0)):
        return None
    named = (_NAMED_COLOURS.get(setting) for setting in element.attrib.items())
    return from_hex(element.get("rgb", "")) or next(filter(None, named), None)
