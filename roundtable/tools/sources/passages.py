"""Cutting a document into passages that are worth reading alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from roundtable.tools.sources.documents import Document

_LONGEST = 1_200
_SHORTEST = 200
# Up to here each row is a passage, so that a hit names its row. Longer tables are cut like prose.
_SINGLE_ROWS = 100_000

_PARAGRAPH_END = re.compile(r"\n[ \t]*\n")
_BREAKS = [re.compile(f"(?s:.*)(?:{end})") for end in (r"[.!?。！？]\n", r"[.!?]\s|[。！？]", r"\n", r"[\s，；]")]
_LINE_BREAKS_FIRST = [_BREAKS[2], *_BREAKS]


@dataclass(frozen=True, slots=True)
class Passage:
    """`locator` and `start`, an offset in the source's text, say where it begins."""

    source: str
    locator: str
    text: str
    start: int = 0
    is_whole: bool = False


def spans(document: Document) -> Iterator[tuple[int, int]]:
    """Where each passage starts and ends. None crosses from one page or sheet to the next."""
    text = document.text
    rows = document.unit == "row"
    single_rows = rows and text.count("\n") < _SINGLE_ROWS
    for start, stop in pairwise([*document.section_starts, len(text)]):
        while start < stop:
            limit = min(start + _LONGEST, stop)
            if single_rows and (line_end := text.find("\n", start, limit)) >= 0:
                end = line_end + 1
            elif paragraph := _PARAGRAPH_END.search(text, start + _SHORTEST, limit):
                end = paragraph.end()
            else:
                end = stop if limit == stop else last_break(text, start + _LONGEST // 3, limit, by_line=rows)
            piece = text[start:end]
            if not piece.isspace():
                yield end - len(piece.lstrip()), start + len(piece.rstrip())
            start = end


def last_break(text: str, earliest: int, latest: int, *, by_line: bool) -> int:
    """The best place to stop between two offsets: after a sentence or a line, or at least after a word."""
    found = (pattern.match(text, earliest, latest) for pattern in (_LINE_BREAKS_FIRST if by_line else _BREAKS))
    return next((match.end() for match in found if match), latest)
