"""A web page's main text."""

import re
from html.parser import HTMLParser

import trafilatura

from roundtable.files.decoding import decode
from roundtable.tools.sources.documents import Extracted
from roundtable.tools.sources.readers.html_shown import as_shown

_DECLARED = re.compile(rb"""<(?:meta[^<>]*charset|\?xml[^<>]*encoding)\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)
# With less than this, trafilatura has too little to tell an article from its surroundings.
_ARTICLE_CHARS = 300

_UNSEEN = {"script", "style", "template", "svg", "select"}
_SURROUNDINGS = {"nav", "aside", "footer", "noscript"}
_INLINE = {
    *("a", "abbr", "b", "bdi", "bdo", "cite", "code", "data", "dfn", "em", "font", "i", "ins", "kbd"),
    *("mark", "q", "ruby", "samp", "small", "span", "strong", "time", "tt", "u", "var", "wbr"),
}


def read(content: bytes, charset: str | None) -> Extracted:
    declared = _DECLARED.search(content[:4096])
    markup = as_shown(decode(content, charset or (declared[1].decode() if declared else None)))
    page = _Page(markup, skipped=_UNSEEN | _SURROUNDINGS)
    text = trafilatura.extract(markup, favor_recall=True) or ""
    if len(text) < max(_ARTICLE_CHARS, page.prose_chars // 2):
        text = page.text or _Page(markup, skipped=_UNSEEN).text
    return Extracted(text if page.title in text else f"{page.title}\n{text}")


class _Page(HTMLParser):
    """All that a reader would see, with a line for each block."""

    def __init__(self, markup: str, skipped: set[str]) -> None:
        super().__init__()
        self.title = ""
        self.prose_chars = 0  # Not counting links, of which menus are made.
        self._skipped = skipped
        self._depths = dict.fromkeys((*skipped, "a", "pre", "title"), 0)
        self._pieces: list[str] = []
        self.feed(markup)
        self.close()
        lines = (" ".join(line.split()).removeprefix("| ") for line in "".join(self._pieces).split("\n"))
        self.text = "\n".join(filter(None, lines))

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in self._depths:
            self._depths[tag] += 1
        if tag not in _INLINE:
            self._pieces.append(" | " if tag in ("td", "th") else "\n")

    def handle_endtag(self, tag: str) -> None:
        if self._depths.get(tag):
            self._depths[tag] -= 1
        if tag not in _INLINE and tag not in ("td", "th"):
            self._pieces.append("\n")

    def handle_data(self, data: str) -> None:
        if any(self._depths[tag] for tag in self._skipped):
            return
        if self._depths["title"] and not self.title:
            self.title = " ".join(data.split())
            return
        self._pieces.append(data if self._depths["pre"] else data.replace("\n", " "))
        if not self._depths["a"]:
            self.prose_chars += len(" ".join(data.split()))
