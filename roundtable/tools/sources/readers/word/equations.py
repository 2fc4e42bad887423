"""Word's equations on one line, as a person would type them."""

import re
from collections.abc import Callable
from xml.etree.ElementTree import Element

from roundtable.files.markup import is_on, value
from roundtable.files.scripts import shifted

_ROOTS = {"": "√", "2": "√", "3": "∛", "4": "∜"}
_ONE_TERM = re.compile(r"(?:[\d.]+|[^\W\d])[⁰¹²³⁴-₉]*|\([^()]*\)")
_STRUCTURES = {"f", "rad", "sSup", "sSub", "sSubSup", "sPre", "nary", "func", "limLow", "limUpp", "acc", "bar"}
_UNSEEN = {"del", "moveFrom"}


class Equation:
    """`text_of_run` gives what can be seen of a run."""

    def __init__(self, text_of_run: Callable[[Element], str]) -> None:
        self._text_of_run = text_of_run

    def text(self, element: Element | None) -> str:
        """The text of the element's children."""
        shown = [] if element is None else [(child.tag, text) for child in element if (text := self._part(child))]
        line = ""
        for at, (tag, text) in enumerate(shown):
            following = shown[at + 1][1] if at + 1 < len(shown) else ""
            if tag in ("f", "rad") and following[:1].isalnum():
                text = f"({text})"  # Half of x is not 1/2x.
            if line[-1:].isalnum() and (tag in ("f", "func") or (tag != "r" and text[0].isdigit())):
                line += " "  # Three and a half is not 31/2.
            line += text
        return line

    def _part(self, element: Element) -> str:
        tag = element.tag
        if tag in _UNSEEN or tag.endswith("Pr"):
            return ""
        if tag == "r":
            return self._text_of_run(element)
        if tag in ("d", "m", "mr", "eqArr"):
            return self._series(element)
        if tag not in _STRUCTURES:
            return "" if _is_blanked(element) else self.text(element)
        parts = {child.tag: self.text(child) for child in element if not child.tag.endswith("Pr")}
        return _structure(element, parts) if any(parts.values()) else ""

    def _series(self, element: Element) -> str:
        items = [self.text(item) for item in element.findall("e")]
        match element.tag:
            case "d":
                inside = value(element, "dPr/sepChr", "|").join(items)
                return inside and value(element, "dPr/begChr", "(") + inside + value(element, "dPr/endChr", ")")
            case "m":
                return "; ".join(map(self._series, element.findall("mr")))
            case "mr":
                return ", ".join(items)
        return "; ".join(items).replace("&", "")  # It marks where the lines align.


def _is_blanked(box: Element) -> bool:
    """Whether this only keeps a space, or is crossed out."""
    show = box.find("phantPr/show")
    crossed = any(line.tag.startswith("strike") and is_on(line) for line in box.findall("borderBoxPr/*"))
    return crossed or (show is not None and not is_on(show))


def _structure(element: Element, parts: dict[str, str]) -> str:
    """The text of a fraction, a root, a sum and the like."""
    tag = element.tag
    settings = element.find(f"{tag}Pr")
    base = parts.get("e", "")
    scripts = shifted(parts.get("sub", ""), "subscript") + shifted(parts.get("sup", ""), "superscript")
    match tag:
        case "f":
            bar = "¦" if value(settings, "type") == "noBar" else "/"
            return _term(parts.get("num", "")) + bar + _term(parts.get("den", ""))
        case "rad":
            degree = "" if is_on(element.find("radPr/degHide")) else parts.get("deg", "")
            return (_ROOTS.get(degree) or shifted(degree, "superscript") + "√") + _term(base)
        case "sSup" | "sSub" | "sSubSup":
            return (f"({base})" if "/" in base and base[-1] not in ")]" else base) + scripts
        case "sPre":
            return scripts + base
        case "nary":
            return f"{value(settings, 'chr', '∫')}{scripts} {base}"
        case "func":
            return parts.get("fName", "") + ("" if base.startswith("(") else " ") + base
        case "limLow" | "limUpp":
            return base + shifted(parts.get("lim", ""), "subscript" if tag == "limLow" else "superscript")
        case "acc":
            return _term(base) + value(settings, "chr", "\u0302")
    return _term(base) + ("\u0305" if value(settings, "pos") == "top" else "\u0332")  # A bar above or below.


def _term(text: str) -> str:
    return text if _ONE_TERM.fullmatch(text) else f"({text})"
