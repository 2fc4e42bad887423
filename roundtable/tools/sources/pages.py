"""Files that have pages, some of which may be scans."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from roundtable.tools.sources.documents import Extracted, Section

_BETWEEN_PAGES = "\n\n"
_PAGES_NAMED = 10
_LINE = re.compile(".+")
_PAGE_NUMBER = re.compile(r"^\d{1,5}(?!\S)|(?<!\S)\d{1,5}(?=(?: of \d+| ?/ ?\d+| [-–])?$)")


class Page(NamedTuple):
    number: int
    text: str
    # Whether it has a picture of text, which has not been read.
    is_scan: bool = False
    is_damaged: bool = False
    # Where the text that came from OCR begins.
    ocr_from: int | None = None


def paged(pages: Sequence[Page]) -> Extracted:
    sections = []
    ocr = []
    size = 0
    for page in pages:
        if page.text:
            sections.append(Section(size, page.number))
            if page.ocr_from is not None:
                ocr.append([size + page.ocr_from, size + len(page.text)])
            size += len(page.text) + len(_BETWEEN_PAGES)
    scans = [page.number for page in pages if page.is_scan]
    damaged = [page.number for page in pages if page.is_damaged]
    warnings = []
    if scans:
        warnings.append(
            f"some pages seem to be scanned, and without the 'ocr' extra their text is missing: {_listed(scans)}"
        )
    if damaged:
        warnings.append(f"some pages are damaged or too complex, so their text is missing: {_listed(damaged)}")
    text = _BETWEEN_PAGES.join(page.text for page in pages if page.text)
    return Extracted(
        text,
        "page",
        sections,
        warnings,
        {"ocr": ocr, "scans": scans, "damaged": damaged, "margins": _margins(text, sections)},
    )


def pages_of(text: str, layout: dict[str, Any]) -> Iterator[Page]:
    """The pages that `paged` made this text and layout of."""
    sections = [Section(*section) for section in layout["sections"]]
    stops = [*(section.start for section in sections), len(text) + len(_BETWEEN_PAGES)]
    spans = {section.number: span for section, span in zip(sections, pairwise(stops), strict=True)}
    ocr_starts = {start for start, _ in layout["ocr"]}
    for number in sorted({*spans, *layout["scans"], *layout["damaged"]}):
        start, stop = spans.get(number, (-1, 1))
        own = text[start : stop - len(_BETWEEN_PAGES)]
        yield Page(
            number, own, number in layout["scans"], number in layout["damaged"], 0 if start in ocr_starts else None
        )


def _margins(text: str, sections: Sequence[Section]) -> list[list[int]]:
    """Where the running headers and footers are: outer lines that other pages have too, or that count the pages."""
    found: list[tuple[Hashable, int, re.Match[str]]] = []
    for section, stop in zip(sections, [*(section.start for section in sections[1:]), len(text)], strict=False):
        lines = list(_LINE.finditer(text, section.start, stop))
        for at in (0, 1, -2, -1) if len(lines) > 4 else ():
            line = lines[at]
            if any(map(str.isalpha, line[0])):
                found.append(((at, line[0]), at, line))
            found += [((at, int(it[0]) - section.number), at, line) for it in _PAGE_NUMBER.finditer(line[0])]
    counts = Counter(mark for mark, _, _ in found)
    least = max(len(sections) // 4, 2)
    spans = {line.span() for mark, at, line in found if counts[mark] >= least and at in (0, -1)}
    # The second line from the edge counts only together with the outermost.
    edges = {edge for start, end in spans for edge in (start - 1, end + 1)}
    spans |= {line.span() for mark, _, line in found if counts[mark] >= least and edges & {*line.span()}}
    return sorted(map(list, spans))


def _listed(pages: list[int]) -> str:
    more = f" and {len(pages) - _PAGES_NAMED} more" if len(pages) > _PAGES_NAMED else ""
    return f"page{'s' if len(pages) > 1 else ''} {', '.join(map(str, pages[:_PAGES_NAMED]))}{more}"
