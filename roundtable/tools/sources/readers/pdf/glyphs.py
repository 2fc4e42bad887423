"""The letters behind glyphs that PDFium cannot name, which are mostly ligatures such as "f_f_i"."""

import io
from contextlib import suppress
from functools import cached_property
from typing import Any

from roundtable.files.symbols import UNKNOWN

# TeX's bitmap fonts name no glyph, but keep their ligatures and punctuation at fixed codes.
_TEX = dict(enumerate(("ff", "fi", "fl", "ffi", "ffl"), 11)) | dict(enumerate(("ff", "fi", "fl", "ffi", "ffl"), 27))
_TEX |= {16: "“", 17: "”", 21: "–", 22: "—"}


class GlyphNames:
    """Looks glyphs up in their fonts' encodings. PDFium does not show those, so pypdf opens the file if need be."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._names: dict[tuple[int, str], dict[int, str]] = {}

    def text(self, page: int, font: str, code: int) -> str:
        from fontTools.agl import toUnicode

        if (page, font) not in self._names:
            self._names[page, font] = {}
            with suppress(Exception):  # pypdf raises all kinds, and the glyph is then only unknown.
                self._collect(self._reader.pages[page], font, self._names[page, font], depth=0)
        name = self._names[page, font].get(code, "")
        if not font:
            return toUnicode(name) or _TEX.get(code) or (chr(code) if 32 <= code < 127 else UNKNOWN)
        return str(toUnicode(name)) or UNKNOWN

    @cached_property
    def _reader(self) -> Any:
        from pypdf import PdfReader

        return PdfReader(io.BytesIO(self._content))

    def _collect(self, holder: Any, wanted: str, names: dict[int, str], depth: int) -> None:
        resources = _entry(holder, "/Resources")
        for font in _entry(resources, "/Font").values():
            if _plain(str(_entry(font, "/BaseFont") or "")) == _plain(wanted):
                code = 0
                for item in _entry(_entry(font, "/Encoding"), "/Differences"):
                    if isinstance(item, int):
                        code = item
                        continue
                    # Two fonts may share a name. If they disagree on a code, there is no telling which is meant.
                    names[code] = item[1:] if names.get(code, item[1:]) == item[1:] else ""
                    code += 1
        for form in _entry(resources, "/XObject").values() if depth < 2 else ():
            self._collect(form, wanted, names, depth + 1)


def _entry(holder: Any, key: str) -> Any:
    holder = holder.get_object() if hasattr(holder, "get_object") else holder
    return holder[key] if isinstance(holder, dict) and key in holder else {}


def _plain(font: str) -> str:
    return font.removeprefix("/").rpartition("+")[2]
