"""Files that have pages, some of which may be scans."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from roundtable.tools.sources.documents import Extracted, Section

_BETWEEN_PAGES = "\n\n"
_PAGES_NAMED = 10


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
    return Extracted(text, "page", sections, warnings, {"ocr": ocr, "scans": scans, "damaged": damaged})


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


def _listed(pages: list[int]) -> str:
    more = f" and {len(pages) - _PAGES_NAMED} more" if len(pages) > _PAGES_NAMED else ""
    return f"page{'s' if len(pages) > 1 else ''} {', '.join(map(str, pages[:_PAGES_NAMED]))}{more}"
