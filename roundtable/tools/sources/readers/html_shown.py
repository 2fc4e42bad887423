"""Rewriting a web page so that its bare text says what a browser shows."""

import re
from collections.abc import Iterator
from typing import Any

from lxml import html

from roundtable.files.scripts import Level, in_prose, shifted
from roundtable.files.symbols import as_drawn, is_symbolic

_HIDES = re.compile(r"(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.IGNORECASE)
_SHOWS = re.compile(r"(?<![\w-])(?:display\s*:\s*+(?!none)|visibility\s*:\s*visible)", re.IGNORECASE)
_NO_SIZE = re.compile(r"font-size\s*:\s*0(?![.\d])", re.IGNORECASE)
_STRIKES = re.compile(r"text-decoration[\w-]*\s*:[^;]*line-through", re.IGNORECASE)
_SHIFTS = re.compile(r"vertical-align\s*:\s*(sup|sub)", re.IGNORECASE)
_FONT = re.compile(r"font-family\s*:[\s\"']*([^,;\"']+)", re.IGNORECASE)
_LEVELS: dict[str, Level] = {"sup": "superscript", "sub": "subscript"}
# Struck words, the readings above Japanese characters, and the source code of a formula.
_LEFT_OUT = {"del", "s", "strike", "rt", "rp", "annotation", "annotation-xml", "mphantom"}
# A browser reads on after the closing tags, and after control characters.
_STOPS_LXML = re.compile(
    r"</(?:body|html)\s*>|[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
    r"|&\#(?:0*(?:[1-8]|1[124-9]|2\d|3[01])|x0*(?:[1-8bcef]|1[\da-f]));",
    re.IGNORECASE,
)
_CSS_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)
_CSS_NAME = re.compile(r"[.#][\w-]+")
_WORDS = ".//text()[not(parent::script or parent::style)]"


def as_shown(markup: str) -> str:
    """The page without hidden and struck text, and with raised text, symbols and formulas written out."""
    parser = html.HTMLParser(encoding="utf-8", huge_tree=True)
    page = html.document_fromstring(f"<html>{_STOPS_LXML.sub(' ', markup)}".encode(), parser)
    if parser.error_log.filter_from_fatals():
        return markup  # Its tags are nested thousands deep, and the rest of it would be lost.
    sheet = _StyleSheet(page)
    hidden = list(_hidden(page, sheet))
    # A page that hides most of itself is waiting for its script to show it.
    if page.find(".//script") is not None and 2 * sum(map(_length, hidden)) > _length(page):
        hidden = []
    for element in hidden:
        element.drop_tree()
    for element in reversed(list(page.iterfind(".//*"))):
        style = sheet.style_of(element)
        if element.tag in _LEFT_OUT or _STRIKES.search(style):
            element.drop_tree()
        elif (text := _written_out(element, style)) is not None:
            element.clear(keep_tail=True)
            element.tag = "span"
            element.text = text
    return str(html.tostring(page, encoding="unicode"))


class _StyleSheet:
    """The page's own rules for a lone class or id. Any other rule may or may not apply, so it can only show text."""

    def __init__(self, page: Any) -> None:
        self._styles: dict[str, str] = {}
        self._may_show: set[str] = set()
        css = _CSS_COMMENT.sub("", "".join(page.xpath("//style[not(contains(@media, 'print'))]/text()")))
        selectors: list[str] = []
        for text, brace in re.findall(r"([^{}]*)([{}]|\Z)", css):
            if brace == "{":
                selectors.append(text.rpartition(";")[2])
            elif selectors:
                self._add(selectors.pop(), text, is_conditional=bool(selectors))

    def _add(self, selector: str, style: str, *, is_conditional: bool) -> None:
        if _SHOWS.search(style):
            self._may_show.update(_CSS_NAME.findall(selector))
        for name in () if is_conditional else map(str.strip, selector.split(",")):
            self._styles[name] = f"{self._styles.get(name, '')};{style}"

    def style_of(self, element: Any) -> str:
        return ";".join([element.get("style", ""), *(self._styles.get(name, "") for name in _names(element))])

    def hides(self, element: Any) -> bool:
        own = element.get("style", "")
        if _HIDES.search(own):
            return True
        if _SHOWS.search(own) or not self._may_show.isdisjoint(_names(element)):
            return False
        style = self.style_of(element)
        is_closed = element.tag == "dialog" and element.get("open") is None
        # Text within may have a size of its own.
        has_no_size = not len(element) and _NO_SIZE.search(style)
        is_marked = element.get("hidden") not in (None, "until-found")
        return bool(is_marked or is_closed or has_no_size or _HIDES.search(style))


def _names(element: Any) -> list[str]:
    return [f".{name}" for name in element.get("class", "").split()] + [f"#{element.get('id', '')}"]


def _hidden(page: Any, sheet: _StyleSheet) -> Iterator[Any]:
    """The outermost elements that are not shown."""
    waiting = page.findall("*")
    while waiting:
        if sheet.hides(element := waiting.pop()):
            yield element
        else:
            waiting += element.findall("*")


def _length(element: Any) -> int:
    return sum(len(text.strip()) for text in element.xpath(_WORDS))


def _written_out(element: Any, style: str) -> str | None:
    """The element's text, if its tag or its style changes what that says. Those within it have been written out."""
    shift = _SHIFTS.search(style)
    if level := _LEVELS.get(shift[1].lower() if shift else element.tag):
        text: str = element.text_content()
        # Brackets already keep a reference such as [2] apart.
        return text if text.startswith("[") else in_prose(text, level, _text_before(element))
    font = found[1] if (found := _FONT.search(style)) else element.get("face", "")
    if font and is_symbolic(font) and not len(element):
        return as_drawn(element.text or "", font)
    return _formula(element) if element.tag == "math" else None


def _text_before(element: Any) -> str:
    """The text that the element follows, also where a link is wrapped around it."""
    while (parent := element.getparent()) is not None:
        previous = element.getprevious()
        if text := parent.text if previous is None else previous.tail or "".join(previous.xpath(_WORDS)):
            return str(text)
        element = parent
    return ""


def _formula(element: Any) -> str:
    """MathML on one line."""
    parts = [_formula(part) for part in element.iterfind("*")]
    match element.tag, parts:
        case "mfrac", [above, below]:
            return f" {_grouped(above)}/{_grouped(below)}"  # The space keeps 1½ from being 11/2.
        case "msup", [base, raised]:
            return base + shifted(raised, "superscript")
        case "msub", [base, lowered]:
            return base + shifted(lowered, "subscript")
        case "msubsup" | "munderover", [base, lowered, raised]:
            return base + shifted(lowered, "subscript") + shifted(raised, "superscript")
        case "mroot", [base, degree]:
            return f"{shifted(degree, 'superscript')}√{_grouped(base)}"
        case "msqrt", _:
            return f"√{_grouped(''.join(parts))}"
        case "math" | "mrow" | "mstyle" | "semantics" | "mpadded", [_, *_]:
            return "".join(parts)
    return " ".join(parts) or re.sub("[\u2061-\u2064]", "", element.text or "").strip()


def _grouped(term: str) -> str:
    return term if term.replace(".", "").isalnum() else f"({term})"
