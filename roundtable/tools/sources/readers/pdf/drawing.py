"""What is drawn on a page besides its text, and which of the text cannot be seen."""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from roundtable.files.colours import WHITE, Colour, are_alike

_RULE_POINTS = 2.0
_FORM_DEPTH = 15
# Of texts and shapes. A page with more is a map or a chart.
_MOST_PAIRS = 300_000


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @property
    def area(self) -> float:
        return max(self.right - self.left, 0) * max(self.top - self.bottom, 0)

    @property
    def is_thick(self) -> bool:
        return min(self.right - self.left, self.top - self.bottom) > _RULE_POINTS

    def shared_with(self, other: "Box") -> "Box":
        left, bottom = max(self.left, other.left), max(self.bottom, other.bottom)
        return Box(left, bottom, min(self.right, other.right), min(self.top, other.top))


class _Patch(NamedTuple):
    """A filled shape or a picture, with how many of the page's text objects were drawn before it."""

    box: Box
    colour: Colour | None
    texts_before: int
    is_picture: bool = False


class Drawing:
    def __init__(self, page: pdfium.PdfPage) -> None:
        # Thin level lines, which may strike words out.
        self.rules: list[Box] = []
        self.shapes = 0
        pictures: list[Box] = []
        grounds: list[Box] = []
        invisible: list[tuple[int, Box]] = []
        white: list[tuple[int, Box]] = []
        self._texts: list[tuple[Any, pdfium.PdfMatrix | None]] = []
        self._patches: list[_Patch] = []
        self._clipped: list[Any] = []
        for thing, kind, matrix in objects(page):
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                mode = raw.FPDFTextObj_GetTextRenderMode(thing)
                if mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE:
                    invisible.append((address(thing), _bounds(thing, matrix)))
                elif mode == raw.FPDF_TEXTRENDERMODE_CLIP or (
                    mode == raw.FPDF_TEXTRENDERMODE_FILL and _is_white(thing)
                ):
                    white.append((address(thing), _bounds(thing, matrix)))
                else:
                    self._texts.append((thing, matrix))
                    if _is_cut_away(thing):
                        self._clipped.append(thing)
                continue
            box = _bounds(thing, matrix)
            self.shapes += 1
            if kind == raw.FPDF_PAGEOBJ_IMAGE:
                pictures.append(box)
                self._patches.append(_Patch(box, None, len(self._texts), is_picture=True))
            elif box.top - box.bottom <= _RULE_POINTS < box.right - box.left:
                self.rules.append(box)
            elif kind != raw.FPDF_PAGEOBJ_PATH or not _is_white(thing):
                grounds.append(box)
            if kind == raw.FPDF_PAGEOBJ_PATH and box.is_thick and _is_filled(thing):
                self._patches.append(_Patch(box, _colour(thing), len(self._texts)))
        whole = Box(*page.get_bbox())
        # The share of the page that pictures cover.
        self.pictured = min(sum(box.shared_with(whole).area for box in pictures) / (whole.area or 1), 1)
        # A scanner's own OCR lays invisible text over the picture. Anywhere else, such text is hidden.
        hidden = {text for text, box in invisible if not _touches(box, pictures)}
        self.has_ocr_layer = len(hidden) < len(invisible)
        grounds += pictures
        self.unseen = hidden | {text for text, box in white if not _touches(box, grounds)}

    def maybe_covered(self) -> list[Any]:
        """The text objects that are clipped, or meet a later shape or picture, or a shape of their own colour."""
        found = self._clipped.copy()
        if not 0 < len(self._texts) * len(self._patches) <= _MOST_PAIRS:
            return found
        under_pictures = []
        width = width_under_pictures = 0.0
        for number, (thing, matrix) in enumerate(self._texts):
            left, bottom, right, top = _bounds(thing, matrix)
            middle = (bottom + top) / 2
            met = [
                it
                for it in self._patches
                if it.box.bottom < middle < it.box.top and left < it.box.right and it.box.left < right
            ]
            width += right - left
            if any(patch.is_picture and patch.texts_before > number for patch in met):
                under_pictures.append(thing)
                width_under_pictures += right - left
            shapes = (patch for patch in met if not patch.is_picture)
            if any(shape.texts_before > number or are_alike(shape.colour, _colour(thing)) for shape in shapes):
                found.append(thing)
        # Some scanners put the text of their OCR under the picture, where it is most of the page's text.
        return found if 2 * width_under_pictures > width else found + under_pictures


def objects(page: pdfium.PdfPage) -> Iterator[tuple[Any, int, pdfium.PdfMatrix | None]]:
    """Each object with its kind, and the matrix of the forms that it is in. pypdfium2's own walk is far slower."""

    def walk(parent: Any, count: int, get: Callable[..., Any], outer: Any, depth: int) -> Iterator[Any]:
        for index in range(count):
            thing = get(parent, index)
            if (kind := raw.FPDFPageObj_GetType(thing)) != raw.FPDF_PAGEOBJ_FORM:
                yield thing, kind, outer
            elif depth < _FORM_DEPTH:
                raw.FPDFPageObj_GetMatrix(thing, own := raw.FS_MATRIX())
                matrix = pdfium.PdfMatrix.from_raw(own).multiply(outer or pdfium.PdfMatrix())
                yield from walk(
                    thing, raw.FPDFFormObj_CountObjects(thing), raw.FPDFFormObj_GetObject, matrix, depth + 1
                )

    return walk(page.raw, raw.FPDFPage_CountObjects(page.raw), raw.FPDFPage_GetObject, None, 0)


def address(thing: Any) -> int:
    return ctypes.addressof(thing.contents) if thing else 0


def _touches(box: Box, others: list[Box]) -> bool:
    return any(box.shared_with(other).area or not box.area for other in others)


def _bounds(thing: Any, matrix: pdfium.PdfMatrix | None) -> Box:
    sides = [ctypes.c_float() for _ in range(4)]
    raw.FPDFPageObj_GetBounds(thing, *sides)
    box = [side.value for side in sides]
    return Box(*(matrix.on_rect(*box) if matrix else box))


def _is_cut_away(thing: Any) -> bool:
    """Whether over a tenth of it lies outside the area that it is clipped to."""
    clip = raw.FPDFPageObj_GetClipPath(thing)
    for path in range(raw.FPDFClipPath_CountPaths(clip)):
        points = []
        for index in range(raw.FPDFClipPath_CountPathSegments(clip, path)):
            segment = raw.FPDFClipPath_GetPathSegment(clip, path, index)
            raw.FPDFPathSegment_GetPoint(segment, x := ctypes.c_float(), y := ctypes.c_float())
            points.append((x.value, y.value))
        if points:
            xs, ys = zip(*points, strict=True)
            box = _bounds(thing, None)
            if 10 * box.shared_with(Box(min(xs), min(ys), max(xs), max(ys))).area < 9 * box.area:
                return True
    return False


def _is_filled(path: Any) -> bool:
    raw.FPDFPath_GetDrawMode(path, fill := ctypes.c_int(), ctypes.c_int())
    return bool(fill.value != raw.FPDF_FILLMODE_NONE)


def _is_white(thing: Any) -> bool:
    return are_alike(_colour(thing), WHITE)


def _colour(thing: Any) -> Colour | None:
    """What it is filled with. Something wholly transparent counts as white."""
    red, green, blue, alpha = ctypes.c_uint(), ctypes.c_uint(), ctypes.c_uint(), ctypes.c_uint()
    if not raw.FPDFPageObj_GetFillColor(thing, red, green, blue, alpha):
        return None
    return (red.value, green.value, blue.value) if alpha.value else WHITE
