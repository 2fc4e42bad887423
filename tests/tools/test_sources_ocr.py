"""Scans and pictures. OCR is slow, so few are really read."""

import io

import pytest
from fpdf import FPDF
from PIL import Image, ImageDraw, ImageFont

from roundtable.files.errors import UnreadableError
from roundtable.report.wording import quote_source
from roundtable.tools.sources import limits
from roundtable.tools.sources.gather import store_source
from roundtable.tools.sources.ocr import ocr_text
from roundtable.tools.sources.readers import pictures
from roundtable.tools.sources.run_sources import RunSources, SourceCache
from tests.tools.test_sources_samples import MemorySourceStore


def picture(text):
    """Black on a transparent ground."""
    image = Image.new("RGBA", (400, 50))
    ImageDraw.Draw(image).text((10, 10), text, fill="black", font=ImageFont.load_default(26))
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.mark.usefixtures("with_ocr")
async def test_a_picture_is_read():
    assert await ocr_text(picture("The pool closes at 19:30")) == "The pool closes at 19:30"


@pytest.mark.usefixtures("with_ocr")
async def test_a_stamped_scan_is_read_once_the_extra_is_there_and_its_quotes_are_marked(monkeypatch, caplog):
    file = FPDF(unit="pt", format=(1200, 110))
    file.set_auto_page_break(False)
    file.add_page()
    file.image(io.BytesIO(picture("The rate is 36 euros")), 0, 0, 880, 110)
    file.set_font("helvetica", size=30)
    file.text(900, 60, "Received in March")
    content = bytes(file.output())
    store = MemorySourceStore()
    with monkeypatch.context() as patch:
        patch.setattr("roundtable.tools.sources.ocr.is_installed", lambda: False)
        _, (warning,) = await store_source(store, content, "a.pdf", None)
    assert "'ocr' extra" in warning

    digest, warnings = await store_source(store, content, "a.pdf", None)
    assert await store_source(store, content, "b.pdf", None) == (digest, [])
    assert (warnings, caplog.messages) == ([], ["Reading a.pdf by OCR: page 1 of 1."])
    assert store.documents[digest].text == "Received in March\nThe rate is 36 euros"
    sources = RunSources(store, SourceCache(), {"a.pdf": digest})
    cited = await sources.citations('[a.pdf: "is 36 euros"] [a.pdf: "in March"] [a.pdf: "is 86 euros"]')
    assert [(it.verified, it.ocr) for it in cited] == [(True, True), (True, False), (False, False)]
    assert quote_source(cited[0]).text == "a.pdf, page 1, by OCR"


def test_an_image_with_too_many_pixels_is_refused_before_it_is_decoded(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)
    monkeypatch.setattr(limits, "IMAGE_PIXELS", 1000)
    with pytest.raises(UnreadableError, match="more than 1,000 pixels"):
        pictures.read(picture("Large"), None)


def test_columns_of_prose_are_read_downwards_and_a_table_across():
    def words(column, row, text, width=90):
        return pictures._Words(100 * column, 12 * row, 100 * column + width, 12 * row + 10, text)

    found = [words(0, 0, "A title across the page", width=190)]
    found += [words(column, row, f"line {row} of column {column}") for row in (1, 2) for column in (0, 1)]
    assert [line[5::12] for line in pictures._lines(found)][1:] == ["10", "20", "11", "21"]
    cells = [words(0, 0, "Tea"), words(1, 0, "12"), words(0, 1, "Rice"), words(1, 1, "500")]
    assert list(pictures._lines(cells)) == ["Tea | 12", "Rice | 500"]
