"""Which format a file is in, and the document that it gives."""

import hashlib
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import PurePosixPath
from typing import Any, Literal
from urllib.parse import urlsplit

from roundtable.domain.errors import missing_extra
from roundtable.domain.source_files import is_url
from roundtable.domain.text import clean_json, clean_text
from roundtable.files.decoding import decode
from roundtable.files.errors import UnreadableError
from roundtable.tools.sources import digests, limits, ocr
from roundtable.tools.sources.documents import Document, Extracted
from roundtable.tools.sources.isolation import parse
from roundtable.tools.sources.pages import paged, pages_of
from roundtable.tools.sources.readers.rows import read_delimited
from roundtable.tools.threads import in_thread

Kind = Literal["text", "csv", "html", "pdf", "docx", "xlsx", "image"]

_SUFFIXES: dict[str, Kind] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".htm": "html",
    ".html": "html",
    ".xhtml": "html",
    ".pdf": "pdf",
    ".docx": "docx",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
}
_MEDIA_TYPES: dict[str, Kind] = {
    "text/csv": "csv",
    "text/tab-separated-values": "csv",
    "text/html": "html",
    "application/xhtml+xml": "html",
    "application/pdf": "pdf",
}
_HTML_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html)\b", re.IGNORECASE)
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]{1,40})""", re.ASCII)

_IMAGE_START = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|II\*\0|MM\0\*|GIF8[79]a|RIFF.{4}WEBP|BM.{4}\0{4}", re.DOTALL)

# The libraries of the `documents` extra that each format needs.
_LIBRARIES = {"html": "trafilatura", "pdf": "pypdfium2", "xlsx": "python_calamine"}


@dataclass(frozen=True, slots=True)
class Format:
    kind: Kind
    # What a server declared, if that is not UTF-8. It decides the text, so it is part of the digest.
    charset: str | None = None

    def digest(self, content: bytes) -> str:
        """The key of the file's text, if it is read without OCR."""
        digest = hashlib.sha256(f"{self.kind};{self.charset or ''};".encode())
        digest.update(content)
        return digest.hexdigest() + ("" if self.kind == "text" else digests.READ)


def check_size(size: int) -> None:
    if size > limits.FILE_BYTES:
        raise UnreadableError(f"it is larger than {limits.FILE_BYTES // limits.MB} MB")
    if size == 0:
        raise UnreadableError("it is empty")


def identify(content: bytes, name: str, media_type: str | None = None) -> Format:
    """The file's format. It trusts the content first, then the media type, then the name."""
    check_size(len(content))
    if kind := _by_signature(content):
        return Format(kind)
    media, _, parameters = (media_type or "").lower().partition(";")
    suffix = _suffix(name)
    kind = _MEDIA_TYPES.get(media.strip()) or _SUFFIXES.get(suffix, "text")
    if kind == "pdf" and b"%PDF-" in content[:1024]:
        return Format(kind)
    if kind in ("pdf", "docx", "xlsx"):
        raise UnreadableError(f"it is damaged, or not really a {kind} file")
    if not suffix and media.strip() != "text/plain" and _HTML_START.match(content[:1024]):
        kind = "html"
    declared = _CHARSET.search(parameters)
    return Format(kind, declared[1] if declared and declared[1] not in ("utf-8", "utf8") else None)


def is_image(content: bytes) -> bool:
    return _IMAGE_START.match(content) is not None


def _by_signature(content: bytes) -> Kind | None:
    if content.startswith(b"%PDF-"):
        return "pdf"
    if is_image(content):
        return "image"
    if content.startswith(b"PK\x03\x04"):
        # An archive lists its members' names uncompressed, so there is no need to open it yet.
        word = max(content.rfind(b"word/document"), content.rfind(b"word\\document"))
        workbook = max(content.rfind(b"xl/workbook.xml"), content.rfind(b"xl\\workbook.xml"))
        if word == workbook == -1:
            raise UnreadableError("it is an archive, a damaged file or a format that is not supported")
        return "docx" if word > workbook else "xlsx"
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise UnreadableError("it has a password or is in an old Office format; save it as docx or xlsx")
    if content.startswith(b"{\\rtf"):
        raise UnreadableError("RTF is not supported; save it as docx")
    return None


def _suffix(name: str) -> str:
    try:
        path = urlsplit(name).path if is_url(name) else name
    except ValueError:
        return ""
    return PurePosixPath(path).suffix.lower()


async def extract(content: bytes, name: str, media_type: str | None = None) -> Document:
    """Read the text of a file. Cancelling it ends the parser.

    Raises `UnreadableError`, or `SetupError` if the format needs the `documents` extra.
    """
    return check_has_text(await read_document(content, name, media_type))


async def read_document(content: bytes, name: str, media_type: str | None) -> Document:
    """Like `extract`, but the document may have no text."""
    form = await in_thread(lambda: identify(content, name, media_type))
    if form.kind in _LIBRARIES and find_spec(_LIBRARIES[form.kind]) is None:
        raise missing_extra("documents", f"Reading {form.kind} sources")
    if form.kind == "image" and not ocr.is_installed():
        raise _needs_ocr("it is a picture")
    if form.kind in ("text", "csv"):
        text, layout = await in_thread(lambda: _read_plain(content, form))
    else:
        text, layout = await parse(content, form.kind, form.charset)
    digest = await in_thread(lambda: form.digest(content))
    if layout.get("scans") and ocr.is_installed():
        digest = digests.file_digest(digest) + (digests.PARTLY_BY_OCR if text else digests.WHOLLY_BY_OCR)
        extracted = paged(await ocr.with_scans_read(content, name, pages_of(text, layout)))
        text = extracted.text
        layout = extracted.layout
    return await in_thread(lambda: _document(digest, text, layout))


def check_has_text(document: Document) -> Document:
    if document.text.strip():
        return document
    if document.has_unread_scans:
        raise _needs_ocr("it is scanned")
    raise UnreadableError(
        "its pages are damaged or too complex" if document.layout.get("damaged") else "it has no text"
    )


def _needs_ocr(cause: str) -> UnreadableError:
    # Not a `SetupError`, since one photo in a folder must not stop a run on the rest.
    return UnreadableError(missing_extra("ocr", f"{cause}, and reading it").message)


def _read_plain(content: bytes, form: Format) -> tuple[str, dict[str, Any]]:
    text = decode(content, form.charset)
    _check_length(text)
    extracted = read_delimited(text) if form.kind == "csv" else Extracted(text)
    return extracted.text, extracted.layout


def _document(digest: str, text: str, layout: dict[str, Any]) -> Document:
    _check_length(text)
    return Document(digest, clean_text(text), clean_json(layout))


def _check_length(text: str) -> None:
    if len(text) > limits.TEXT_CHARS:
        raise UnreadableError(f"it has more than {limits.TEXT_CHARS:,} characters of text")
    start = 0
    while len(text) - start > limits.LINE_CHARS:
        start = text.rfind("\n", start, start + limits.LINE_CHARS + 1) + 1
        if not start:
            raise UnreadableError(f"it has a line of more than {limits.LINE_CHARS:,} characters")
