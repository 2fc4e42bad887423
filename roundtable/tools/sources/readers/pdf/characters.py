"""What PDFium knows of a page's characters. A question about each would take longer than parsing the page did."""

import ctypes
import math
import re
import string
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache

import pypdfium2 as pdfium
from pypdfium2 import raw

from roundtable.files.symbols import UNKNOWN, as_drawn
from roundtable.tools.sources.readers.pdf.drawing import Box, address

# A carriage return alone is a glyph with that code, such as TeX's "fl".
_LINE = re.compile(r"(?:[^\r\n]+|\r(?!\n))+")
# A symbol font has none of these, so a file that names one gives its code: "m" for μ, and "³" for ≥.
_SYMBOL_CODES = frozenset(string.ascii_letters + "£³¹´¸")
# The fonts with which LibreOffice and Ghostscript draw Symbol.
_SYMBOL_STAND_IN = re.compile("OpenSymbol|StandardSymbolsPS|StandardSymL")


class Characters:
    """`glyph` gives the text of a font's code that PDFium cannot name."""

    def __init__(self, page: pdfium.PdfTextPage, glyph: Callable[[str, int], str]) -> None:
        self._page = page.raw
        self._glyph = glyph
        self._x, self._y, self._box = ctypes.c_double(), ctypes.c_double(), raw.FS_RECTF()
        self._meanings: dict[int, dict[str, str]] = {}
        self.origin = cache(self._origin)
        self.size = cache(self._size)
        count = page.count_chars()
        self.stored = list(page.get_text_range(errors="replace"))
        if len(self.stored) != count:  # It has left out control codes, or joined surrogates.
            self.stored = [chr(min(raw.FPDFText_GetUnicode(self._page, at), 0x10FFFF)) for at in range(count)]

    def strings(self) -> Iterator[tuple[int, list[int]]]:
        """The address of each text object, with the indexes of its characters other than spaces and line ends."""
        for line in _LINE.finditer("".join(self.stored)):
            indexes = [at for at, character in enumerate(line[0], line.start()) if character != " "]
            last_owner = self._owner(indexes[-1]) if indexes else 0
            while indexes:
                owner = self._owner(indexes[0])
                count = len(indexes) if owner == last_owner else self._count_owned(indexes, owner)
                yield owner, indexes[:count]
                indexes = indexes[count:]

    def texts(self, indexes: list[int]) -> list[str]:
        """What the characters of one text object stand for."""
        font = raw.FPDFTextObj_GetFont(raw.FPDFText_GetTextObject(self._page, indexes[0]))
        meanings = self._meanings.setdefault(address(font), {})
        return [meanings.get(self.stored[at]) or self._meaning(at, meanings) for at in indexes]

    def direction(self, index: int) -> tuple[float, float]:
        """A unit vector along the character's baseline."""
        matrix = self._matrix(index)
        length = math.hypot(matrix.a, matrix.b)
        return (matrix.a / length, matrix.b / length) if length else (1, 0)

    def box(self, index: int) -> Box:
        raw.FPDFText_GetLooseCharBox(self._page, index, box := self._box)
        return Box(box.left, box.bottom, box.right, box.top)

    def gap(self, first: int, second: int) -> float:
        """The room between two characters of a level line, in points."""
        raw.FPDFText_GetLooseCharBox(self._page, first, self._box)
        raw.FPDFText_GetCharOrigin(self._page, second, self._x, self._y)
        return float(self._x.value - self._box.right)

    def _count_owned(self, indexes: list[int], owner: int) -> int:
        """How many of the first characters belong to this object. Most objects are short, so the search starts near."""
        bound = 2
        while bound < len(indexes) and self._owner(indexes[bound]) == owner:
            bound *= 2
        return bisect_left(indexes, True, bound // 2, min(bound, len(indexes)), key=lambda at: self._owner(at) != owner)

    def _meaning(self, index: int, known: dict[str, str]) -> str:
        stored = self.stored[index]
        code = raw.FPDFText_GetUnicode(self._page, index)
        if stored in "\x02\ufffe" and raw.FPDFText_IsHyphen(self._page, index) == 1:
            return "-\n"  # PDFium has dropped the line break after it.
        if raw.FPDFText_HasUnicodeMapError(self._page, index) == 1:
            text = self._glyph(self._font(index), code)
        elif 0xF000 <= code <= 0xF0FF or stored in _SYMBOL_CODES:
            text = as_drawn(stored, _SYMBOL_STAND_IN.sub("Symbol", self._font(index)))
        elif code < 32 or 0xE000 <= code <= 0xF8FF or code in (0xFFFE, 0xFFFF):
            text = " " if stored in "\t\r" else UNKNOWN
        else:
            text = stored
        if stored not in "\x02\ufffe":
            known[stored] = text
        return text

    def _owner(self, index: int) -> int:
        return address(raw.FPDFText_GetTextObject(self._page, index))

    def _origin(self, index: int) -> tuple[float, float]:
        raw.FPDFText_GetCharOrigin(self._page, index, self._x, self._y)
        return self._x.value, self._y.value

    def _size(self, index: int) -> float:
        matrix = self._matrix(index)
        size = abs(float(raw.FPDFText_GetFontSize(self._page, index))) * math.hypot(matrix.c, matrix.d)
        if size < 2:  # A bitmap font states no real size.
            box = self.box(index)
            return max(box.top - box.bottom, 1)
        return size

    def _matrix(self, index: int) -> raw.FS_MATRIX:
        raw.FPDFText_GetMatrix(self._page, index, matrix := raw.FS_MATRIX())
        return matrix

    def _font(self, index: int) -> str:
        name = ctypes.create_string_buffer(256)
        raw.FPDFText_GetFontInfo(self._page, index, name, len(name), None)
        return name.value.decode(errors="replace")
