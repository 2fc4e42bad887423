"""PDF, by page."""

import io

from pypdf import PdfReader

from roundtable.domain.text import clean_text
from roundtable.files.errors import UnreadableError
from roundtable.tools.sources import limits
from roundtable.tools.sources.documents import Extracted, Section

# A scanned page may carry a little real text, such as a stamped number.
_STAMP_CHARS = 20


def read(content: bytes, charset: str | None) -> Extracted:
    texts: list[str] = []
    sections: list[Section] = []
    size = 0
    scanned: list[int] = []
    damaged: list[int] = []
    for number, page in enumerate(_open(content).pages, 1):
        try:
            text = clean_text(page.extract_text()).strip()
            if len(text) < _STAMP_CHARS and len(page.images):
                scanned.append(number)
        except MemoryError:
            raise
        except Exception:  # pypdf raises all kinds, and one bad page should not cost the rest.
            text = ""
            damaged.append(number)
        if text:
            texts.append(text)
            sections.append(Section(size, number))
            size += len(text) + 2
        if size > limits.TEXT_CHARS:
            break  # Enough for the caller to refuse it.
    if scanned and not texts:
        raise UnreadableError("it is scanned and has no text; run OCR on it first")
    if damaged and not texts:
        raise UnreadableError("its pages are damaged or too complex")
    faults = {"seem to be scanned": scanned, "are damaged or too complex": damaged}
    warnings = [f"some pages {fault}, so their text is missing: {_listed(on)}" for fault, on in faults.items() if on]
    return Extracted("\n\n".join(texts), "page", sections, warnings)


def _open(content: bytes) -> PdfReader:
    reader = PdfReader(io.BytesIO(content))
    # Many files are encrypted only to restrict printing, and open with an empty password.
    if reader.is_encrypted and not reader.decrypt(""):
        raise UnreadableError("it needs a password")
    if len(reader.pages) > limits.PDF_PAGES:
        raise UnreadableError(f"it has more than {limits.PDF_PAGES:,} pages")
    return reader


def _listed(pages: list[int]) -> str:
    more = f" and {len(pages) - 10} more" if len(pages) > 10 else ""
    return f"page{'s' if len(pages) > 1 else ''} {', '.join(map(str, pages[:10]))}{more}"
