"""Characters under a later shape, or on one of their own colour, as where words were blacked out."""

from collections.abc import Callable, Sequence
from typing import Any

import pypdfium2 as pdfium
from PIL import ImageChops
from pypdfium2 import raw

from roundtable.tools.sources.readers.pdf.drawing import Box

_LONGER_SIDE = 1_200
_UNNOTICED_SHADES = 8


def visibility(page: pdfium.PdfPage, texts: Sequence[Any]) -> Callable[[Box], bool]:
    """Gives a function that tells whether these text objects leave any trace in a character's box.

    The page is drawn with and without them, which settles what transparency, clipping and patterns do.
    """
    scale = _LONGER_SIDE / max(page.get_size())
    bitmaps = []
    for is_drawn in (False, True):
        for text in texts:
            raw.FPDFPageObj_SetIsActive(text, is_drawn)
        bitmaps.append(page.render(scale, grayscale=True, draw_annots=False, may_draw_forms=False))
    traces = ImageChops.difference(*(bitmap.to_pil() for bitmap in bitmaps))
    to_pixels = bitmaps[0].get_posconv(page).to_bitmap

    def is_seen(box: Box) -> bool:
        # Only the middle, since its neighbours may reach into the box.
        margin = (box.right - box.left) / 4
        corners = to_pixels(box.left + margin, box.bottom), to_pixels(box.right - margin, box.top)
        (left, right), (top, bottom) = map(sorted, zip(*corners, strict=True))
        return any(traces.crop((left, top, right + 1, bottom + 1)).histogram()[_UNNOTICED_SHADES:])

    return is_seen
