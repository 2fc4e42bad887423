"""Reading scans and pictures, which needs the `ocr` extra."""

import math
import time
from collections.abc import Iterable
from importlib.util import find_spec

from roundtable.domain.errors import missing_extra
from roundtable.domain.text import excerpt
from roundtable.files.errors import UnreadableError
from roundtable.telemetry.logs import logger
from roundtable.tools.sources.isolation import OCR, parse
from roundtable.tools.sources.pages import Page

_PROGRESS_SECONDS = 10


def is_installed() -> bool:
    return all(find_spec(library) for library in ("rapidocr", "onnxruntime"))


async def ocr_text(content: bytes) -> str:
    """The text that OCR finds in an image file, which may be none. It takes seconds.

    Raises `UnreadableError`, or `SetupError` without the `ocr` extra.
    """
    if not is_installed():
        raise missing_extra("ocr", "Reading the text in a picture")
    text, _ = await parse(content, OCR, 1, True)
    return text


def announce(name: str, page: int, pages: int) -> None:
    """Log the progress, as a warning, so that whoever waits sees it without setting up a log."""
    logger.warning("Reading %s by OCR: page %d of %d.", excerpt(name, 200), page, pages)


async def with_scans_read(content: bytes, name: str, given: Iterable[Page]) -> list[Page]:
    """The pages, with the text of each scan after any that it had, such as a stamp."""
    pages = list(given)
    scans = [at for at, page in enumerate(pages) if page.is_scan]
    told = -math.inf
    for count, at in enumerate(scans, 1):
        if time.monotonic() - told >= _PROGRESS_SECONDS:
            told = time.monotonic()
            announce(name, count, len(scans))
        page = pages[at]
        try:
            text, _ = await parse(content, OCR, page.number, False)
        except UnreadableError:
            if len(pages) == 1 and not page.text:
                raise
            pages[at] = Page(page.number, page.text, is_damaged=True)
            continue
        own = f"{page.text}\n" if page.text and text else page.text
        pages[at] = Page(page.number, own + text, ocr_from=len(own) if text else None)
    return pages
