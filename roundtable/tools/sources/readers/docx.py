"""Word documents, read from their XML: python-docx's own text leaves out insertions, fields and notes."""

from collections.abc import Iterator
from typing import Any

from docx.oxml.parser import parse_xml

from roundtable.files.archive import checked_parts
from roundtable.tools.sources.documents import Extracted
from roundtable.tools.sources.readers.superscripts import raised

_PARTS = ("word/document", "word/footnotes", "word/endnotes")
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Tracked deletions, the second copy of a text box, and formatting, where "tab" means a tab stop.
_UNSEEN = {"del", "moveFrom", "Fallback", "pPr", "rPr"}


def read(content: bytes, charset: str | None) -> Extracted:
    parts = {name: xml for name, xml in checked_parts(content) if name.startswith(_PARTS)}
    texts = (_text(parse_xml(parts[name])) for part in _PARTS for name in parts if name.startswith(part))
    lines = (line for text in texts for line in text.split("\n") if line.strip())
    return Extracted("\n".join(lines))


def _text(element: Any) -> str:
    match name := str(element.tag).rpartition("}")[2]:
        case "t":
            return str(element.text or "")
        case "p":
            return "".join(_children(element)) + "\n"
        case "txbxContent":
            return "\n" + "".join(_children(element))
        case "tr":
            return " | ".join(" ".join(cell.split()) for cell in _children(element) if cell) + "\n"
        case "r" if _is_superscript(element):
            return raised("".join(_children(element)))
    return "" if name in _UNSEEN else _CHARACTERS.get(name) or "".join(_children(element))


def _children(element: Any) -> Iterator[str]:
    return map(_text, element)


def _is_superscript(run: Any) -> bool:
    alignment = run.find("{*}rPr/{*}vertAlign")
    return alignment is not None and "superscript" in alignment.attrib.values()
