"""The pictures that a model is shown for an image file or a PDF: upright, opaque, and small enough to send."""

import base64
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

from PIL import Image, ImageOps

from roundtable.domain.limits import ATTACHED_PICTURES
from roundtable.files.errors import UnreadableError
from roundtable.tools.sources import limits
from roundtable.tools.sources.documents import Extracted
from roundtable.tools.sources.pages import pages_of
from roundtable.tools.sources.readers.pictures import LONGER_SIDE, opaque, opened_image, page_count, rendered

_SENT_FORMATS = ("PNG", "JPEG", "WEBP")
_PHOTO_FORMATS = ("JPEG", "MPO", "WEBP")
# A long strip that ends up narrower than this has lost its text.
_LEGIBLE_SIDE = 400


class _Form(NamedTuple):
    kind: str
    settings: dict[str, int]
    colours: int | None = None


_FOR_PHOTOS = (_Form("JPEG", {"quality": 88}), _Form("JPEG", {"quality": 70}))
_FOR_DRAWINGS = (_Form("PNG", {"compress_level": 3}), *_FOR_PHOTOS)
# With few colours, print stays sharp in a third of the bytes.
_FOR_PAGES = (_FOR_PHOTOS[0], _Form("PNG", {}, colours=16))


def read(content: bytes, is_pdf: bool) -> Extracted:
    """No text, but a layout with `pictures`."""
    return _of_pdf(content) if is_pdf else _of_image(content)


def shrink(content: bytes, most_bytes: int) -> Extracted:
    """A picture that `read` has made, in fewer bytes."""
    return Extracted("", details=_encoded(opened_image(content).convert("RGB"), most_bytes, _FOR_PHOTOS))


def _of_pdf(content: bytes) -> Extracted:
    from roundtable.tools.sources.readers.pdf import document as pdf

    with pdf.opened(content) as document:
        share = _share_of_bytes(len(document))
        pictures = [_encoded(rendered(page, with_text=True), share, _FOR_PAGES) for page in document]
    extracted = pdf.read(content, None)
    for page in pages_of(extracted.text, extracted.layout):
        if page.text and not page.is_scan:
            pictures[page.number - 1]["text"] = page.text
    return Extracted("", details={"pictures": pictures})


def _of_image(content: bytes) -> Extracted:
    image = opened_image(content)
    count = page_count(image)
    share = _share_of_bytes(count)
    if len(content) <= share and _can_go_unchanged(image):
        return Extracted("", details={"pictures": [_picture(content, str(image.format), image)]})
    warnings = []
    if image.format != "MPO" and count < getattr(image, "n_frames", 1):  # Phones add a preview to their photos.
        warnings.append("only the first frame of its animation is shown")
    if min(image.size) * LONGER_SIDE / max(image.size) < min(_LEGIBLE_SIDE, min(image.size) / 2):
        warnings.append("small print may be lost, as it is very long and had to be scaled down; cut it into parts")
    pictures = []
    for number in range(count):
        image = opened_image(content, page=number + 1)
        image.draft(None, (LONGER_SIDE, LONGER_SIDE))  # A large JPEG is then decoded at a fraction of its size.
        page = opaque(ImageOps.exif_transpose(image), longer_side=LONGER_SIDE)
        pictures.append(_encoded(page, share, _FOR_PHOTOS if image.format in _PHOTO_FORMATS else _FOR_DRAWINGS))
    return Extracted("", warnings=warnings, details={"pictures": pictures})


def _share_of_bytes(pages: int) -> int:
    if not 0 < pages <= ATTACHED_PICTURES:
        raise UnreadableError(
            f"it has {pages:,} pages, and a model can be shown 1 to {ATTACHED_PICTURES}; give it as a source instead"
        )
    return min(limits.PICTURE_BYTES, limits.ALL_PICTURES_BYTES // pages)


def _can_go_unchanged(image: Image.Image) -> bool:
    """Whether every provider shows the file as it is. Exif data may turn it, or tell where it was taken."""
    if image.format not in _SENT_FORMATS or max(image.size) > LONGER_SIDE or getattr(image, "is_animated", False):
        return False
    image.load()  # It raises if the file is damaged.
    if image.mode == "RGBA":
        return image.getchannel("A").getextrema()[0] == 255 and not image.getexif()
    return image.mode in ("1", "L", "P", "RGB") and not image.has_transparency_data and not image.getexif()


def _encoded(image: Image.Image, most_bytes: int, forms: Sequence[_Form]) -> dict[str, Any]:
    """The picture in the first of these forms that fits, or else in the last and smaller."""
    while True:
        for kind, settings, colours in forms:
            file = io.BytesIO()
            (image.quantize(colours, Image.Quantize.FASTOCTREE) if colours else image).save(file, kind, **settings)
            if file.tell() <= most_bytes:
                return _picture(file.getvalue(), kind, image)
        scale = 0.95 * (most_bytes / file.tell()) ** 0.5
        image = image.resize((max(1, int(image.width * scale)), max(1, int(image.height * scale))))
        forms = forms[-1:]


def _picture(content: bytes, kind: str, image: Image.Image) -> dict[str, Any]:
    data = base64.b64encode(content).decode()
    return {"media_type": f"image/{kind.lower()}", "width": image.width, "height": image.height, "data": data}
