"""Image files and PDFs to attach, and what a model was shown of them."""

import io

from fpdf import FPDF
from PIL import Image

RED, BLUE = (255, 0, 0), (0, 0, 255)


def saved(image, kind="PNG", **settings):
    file = io.BytesIO()
    image.save(file, kind, **settings)
    return file.getvalue()


def plain(colour=RED, size=(60, 40), kind="PNG", **settings):
    return saved(Image.new("RGB", size, colour), kind, **settings)


def pdf(*pages):
    document = FPDF()
    document.set_font("helvetica", size=14)
    for text in pages:
        document.add_page()
        document.cell(text=text)
    return bytes(document.output())


def shown(request):
    return [picture for message in request.messages for picture in message.attachments]


def opened(picture):
    image = Image.open(io.BytesIO(picture.data))
    assert (Image.MIME[image.format], image.size) == (picture.media_type, (picture.width, picture.height))
    return image


def colours(request):
    """The colour of each picture's first pixel."""
    return [opened(picture).convert("RGB").getpixel((0, 0)) for picture in shown(request)]
