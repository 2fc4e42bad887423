"""Image files, and the text that OCR finds in them and in the pages of a PDF."""

import io
import math
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

from PIL import Image, ImageOps, UnidentifiedImageError

from roundtable.files.errors import UnreadableError
from roundtable.files.symbols import UNKNOWN
from roundtable.tools.sources import limits
from roundtable.tools.sources.documents import Extracted
from roundtable.tools.sources.pages import Page, paged

_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "GIF", "BMP")
# Pixels, which for a sheet of A4 is 170 to the inch. Anthropic takes no more in a request with many pictures.
LONGER_SIDE = 2_000
_PALE = 225  # A shade, of 255.
_LEAST_CONFIDENCE = 0.7
_UPRIGHT_CONFIDENCE = 0.9
_COLUMN_WORDS = 4


class _Words(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float
    text: str
    confidence: float = 1


def read(content: bytes, charset: str | None) -> Extracted:
    """The image's pages, all still to be read."""
    count = page_count(opened_image(content))
    return paged([Page(number, "", is_scan=True) for number in range(1, count + 1)])


def recognise(content: bytes, page: int, with_text: bool) -> Extracted:
    """The text in a page's picture. `with_text` says whether that includes a PDF's own text."""
    is_pdf = b"%PDF-" in content[:1024]
    image = (
        _pdf_page(content, page, with_text) if is_pdf else opaque(ImageOps.exif_transpose(opened_image(content, page)))
    )
    found = _words_in(image)
    if sum((it.bottom - it.top) - (it.right - it.left) for it in found) > 0:  # The lines run up or down.
        image = image.transpose(Image.Transpose.ROTATE_90)
        found = _words_in(image)
    if sum(it.confidence for it in found) < _UPRIGHT_CONFIDENCE * len(found):
        turned = _words_in(image.transpose(Image.Transpose.ROTATE_180))
        found = max(found, turned, key=lambda reading: sum(it.confidence for it in reading))
    text = "\n".join(_lines(found))
    return Extracted(text if any(map(str.isalnum, text)) else "")


def _words_in(image: Image.Image) -> list[_Words]:
    result = _engine()(image)
    if not getattr(result, "txts", None):
        return []
    found = []
    for corners, text, score in zip(result.boxes, result.txts, result.scores, strict=True):
        left, top = corners.min(axis=0)
        right, bottom = corners.max(axis=0)
        # Without a mark for what could not be read, the words on either side of it would meet.
        found.append(_Words(left, top, right, bottom, text if score >= _LEAST_CONFIDENCE else UNKNOWN, score))
    return found


def opened_image(content: bytes, page: int = 1) -> Image.Image:
    """A page of an image file, not yet decoded."""
    Image.MAX_IMAGE_PIXELS = None  # This process only parses, and has its own limit.
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
    except UnidentifiedImageError:
        raise UnreadableError("it is a damaged image") from None
    image.seek(page - 1)
    if image.width * image.height > limits.IMAGE_PIXELS:
        raise UnreadableError(f"it has more than {limits.IMAGE_PIXELS:,} pixels")
    return image


def page_count(image: Image.Image) -> int:
    """Only a TIFF file has several pages. The frames of an animation are none."""
    return getattr(image, "n_frames", 1) if image.format == "TIFF" else 1


def opaque(image: Image.Image, longer_side: int | None = None) -> Image.Image:
    """The image in RGB. What is transparent turns white, or black if nothing would then show."""
    if image.mode.startswith("I;16"):  # Converting would cut it off at 255.
        image = image.convert("I").point(lambda shade: shade / 256).convert("L")
    mode = "RGBA" if image.has_transparency_data else "RGB"
    if image.mode != mode:
        image = image.convert(mode)
    if longer_side:
        image.thumbnail((longer_side, longer_side), Image.Resampling.LANCZOS)
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image if mode == "RGBA" else None)
    has_solid_parts = mode == "RGBA" and any(image.getchannel("A").histogram()[_PALE:])
    if has_solid_parts and not any(flat.convert("L").histogram()[:_PALE]):
        flat = Image.new("RGB", image.size, "black")
        flat.paste(image, mask=image)
    return flat


def rendered(page: Any, *, with_text: bool) -> Image.Image:
    """A page of a PDF as a picture."""
    from pypdfium2 import raw

    from roundtable.tools.sources.readers.pdf.drawing import objects

    for thing, kind, _ in () if with_text else objects(page):
        if kind == raw.FPDF_PAGEOBJ_TEXT:
            raw.FPDFPageObj_SetIsActive(thing, False)
    scale = (LONGER_SIDE - 0.5) / max(page.get_size())  # pdfium rounds the size up.
    image: Image.Image = page.render(scale, draw_annots=with_text, may_draw_forms=with_text).to_pil().convert("RGB")
    return image


def _pdf_page(content: bytes, number: int, with_text: bool) -> Image.Image:
    from roundtable.tools.sources.readers.pdf.document import opened

    with opened(content) as document:
        return rendered(document[number - 1], with_text=with_text)


@cache
def _engine() -> Any:
    from rapidocr import RapidOCR

    settings = {
        "Global.log_level": "critical",
        "Global.text_score": 0,
        "Global.use_cls": False,  # It turns single lines over, some wrongly, and leaves their order upside down.
        "Det.limit_side_len": 64,  # Enlarging a strip of text to the usual 736 pixels is slow.
    }
    return RapidOCR(params=settings)


def _lines(found: list[_Words]) -> Iterator[str]:
    """The lines in reading order: down one column of prose and then the next, but across the rows of a table."""
    rows: list[list[_Words]] = []
    for words in sorted(found, key=lambda words: words.top + words.bottom):
        if rows and (words.top + words.bottom) / 2 < min(other.bottom for other in rows[-1]):
            rows[-1].append(words)
        else:
            rows.append([words])
    while rows:
        count = 1
        while count < len(rows) and _continues_columns(rows[:count], rows[count]):
            count += 1
        block = [words for row in rows[:count] for words in row]
        rows = rows[count:]
        if count == 1:
            yield " | ".join(words.text for words in sorted(block))
        else:
            gutter = _gutter(block)
            yield from _lines([words for words in block if words.left < gutter])
            yield from _lines([words for words in block if words.left >= gutter])


def _continues_columns(above: list[list[_Words]], row: list[_Words]) -> bool:
    """Whether the row is part of the same columns of prose. Short cells after a gap begin a table."""
    is_apart = row[0].top - max(words.bottom for words in above[-1]) > (row[0].bottom - row[0].top) / 2
    if is_apart and not _is_prose(row):
        return False
    return _gutter([words for line in [*above, row] for words in line]) < math.inf


def _gutter(block: list[_Words]) -> float:
    """Where a second column of prose begins, or infinity if there is none."""
    block = sorted(block)
    reached = list(accumulate((words.right - (words.bottom - words.top) / 2 for words in block), max))
    for at in range(1, len(block)):
        if block[at].left > reached[at - 1] and _is_prose(block[:at]) and _is_prose(block[at:]):
            return block[at].left
    return math.inf


def _is_prose(column: list[_Words]) -> bool:
    return sum(len(words.text.split()) for words in column) >= _COLUMN_WORDS * len(column)
