"""A PDF's text by page, and which pages are scans."""

from functools import partial

import pypdfium2 as pdfium
from pypdfium2 import raw

from roundtable.files.errors import UnreadableError
from roundtable.tools.sources import limits
from roundtable.tools.sources.documents import Extracted
from roundtable.tools.sources.pages import Page, paged
from roundtable.tools.sources.readers.pdf.annotations import field_values, strike_marks
from roundtable.tools.sources.readers.pdf.characters import Characters
from roundtable.tools.sources.readers.pdf.covering import visibility
from roundtable.tools.sources.readers.pdf.drawing import Drawing, address
from roundtable.tools.sources.readers.pdf.glyphs import GlyphNames
from roundtable.tools.sources.readers.pdf.text import PageText

# A scan may carry some real text, such as a stamp: this much, and the more the larger its picture is.
_STAMP_CHARS = 20
_STAMP_CHARS_ON_A_FULL_PAGE = 800
# Text that was turned into outlines is many shapes.
_OUTLINES = 20


def read(content: bytes, charset: str | None) -> Extracted:
    pages = []
    size = 0
    glyphs = GlyphNames(content)
    with opened(content) as document:
        for index in range(len(document)):
            pages.append(_page(document, index, glyphs))
            if (size := size + len(pages[-1].text)) > limits.TEXT_CHARS:
                break  # Enough for the caller to refuse it.
    return paged(pages)


def opened(content: bytes) -> pdfium.PdfDocument:
    try:
        document = pdfium.PdfDocument(content)
    except pdfium.PdfiumError as error:
        if error.err_code == raw.FPDF_ERR_PASSWORD:
            raise UnreadableError("it needs a password") from None
        raise
    if len(document) > limits.PDF_PAGES:
        raise UnreadableError(f"it has more than {limits.PDF_PAGES:,} pages")
    document.init_forms()
    return document


def _page(document: pdfium.PdfDocument, index: int, glyphs: GlyphNames) -> Page:
    try:
        page = document[index]
        characters = page.get_textpage()
    except pdfium.PdfiumError:  # One bad page should not cost the rest.
        return Page(index + 1, "", is_damaged=True)
    drawing = Drawing(page)
    text = PageText(Characters(characters, partial(glyphs.text, index)), drawing.unseen)
    text.drop_outside(page.get_bbox())
    text.drop_struck(drawing.rules, strike_marks(page))
    if doubtful := drawing.maybe_covered():
        text.mark_covered(set(map(address, doubtful)), visibility(page, doubtful))
    text.mark_scripts()
    printed = len(str(text))
    for box, value in field_values(document, page):
        text.insert(box, value)
    page.close()
    if drawing.has_ocr_layer and printed >= _STAMP_CHARS:
        return Page(index + 1, str(text), ocr_from=0)
    stamp = _STAMP_CHARS + _STAMP_CHARS_ON_A_FULL_PAGE * drawing.pictured**2
    is_scan = (drawing.pictured > 0 and printed < stamp) or (not printed and drawing.shapes > _OUTLINES)
    return Page(index + 1, str(text), is_scan=is_scan)
