"""LaTeX as MathML, which browsers draw with no script."""

import html
import re
from functools import lru_cache
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element
from markupsafe import Markup

_ELEMENTS = {
    *("math", "mrow", "mi", "mn", "mo", "mtext", "mspace", "mstyle", "mfrac", "msqrt", "mroot", "menclose"),
    *("msub", "msup", "msubsup", "munder", "mover", "munderover", "mtable", "mtr", "mtd"),
}
_ATTRIBUTES = {
    *("accent", "columnalign", "display", "displaystyle", "fence", "form", "linethickness", "mathvariant"),
    *("movablelimits", "stretchy"),
}
_SIZES = {"width", "minsize", "maxsize"}
_SMALL = re.compile(r"[0-3](?:\.\d+)?em")
# As in \\[2pt], which the converter takes for text.
_ROW_GAP = re.compile(r"(?<=\\\\)\[-?[\d.]+[a-z]{2}\]")
# A macro can expand without end, and the bracket stands for a citation.
_REFUSED = re.compile(r"\\(?:(?:re)?new|provide|def|let|Declare)|\u2045")


@lru_cache(1024)  # A text is drawn again each time that it has grown.
def as_mathml(tex: str, *, displayed: bool) -> Markup | None:
    """None for a formula that would not be drawn as it was meant. Its source is then the better thing to show."""
    if _REFUSED.search(tex):
        return None
    # To a model, "%" is per cent, and begins no comment.
    usual = re.sub(r"(?<!\\)%", r"\\%", re.sub(r"\{align(?:ed)?\}", "{align*}", tex))
    usual = _ROW_GAP.sub("", usual)
    try:
        math = Markup(_written(convert_to_element(usual, display="block" if displayed else "inline")))
    except Exception:  # The converter's errors have no common class.
        return None
    return Markup('<span class="formula{}" title="{}">{}</span>').format(" block" * displayed, tex.strip(), math)


def _written(element: Element) -> str:
    """The element as markup. The converter passes on links and styles, and escapes no text, so only this writes it."""
    text = html.unescape(element.text or "")
    is_unknown_command = element.tag == "mi" and len(text) > 1 and text.startswith("\\")
    is_not_drawn = element.get("notation", "box") != "box" or element.get("linebreak")
    if element.tag not in _ELEMENTS or is_unknown_command or is_not_drawn:
        raise ValueError(element.tag)
    attributes = "".join(
        f' {name}="{html.escape(value)}"'
        for name, value in element.items()
        if name in _ATTRIBUTES or (name in _SIZES and _SMALL.fullmatch(value))
    )
    children = "".join(map(_written, element))
    return f"<{element.tag}{attributes}>{html.escape(text)}{children}</{element.tag}>"
