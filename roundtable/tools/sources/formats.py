"""Which format some bytes are in, and the digest that names them."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal
from urllib.parse import urlsplit

from roundtable.domain.source_files import is_url
from roundtable.files.errors import UnreadableError
from roundtable.tools.sources import limits

Kind = Literal["text", "csv", "html", "pdf", "docx", "xlsx"]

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


@dataclass(frozen=True, slots=True)
class Format:
    kind: Kind
    # What a server declared, if that is not UTF-8. It decides the text, so it is part of the digest.
    charset: str | None = None

    def digest(self, content: bytes) -> str:
        digest = hashlib.sha256(f"{self.kind};{self.charset or ''};".encode())
        digest.update(content)
        return digest.hexdigest()


def check_size(size: int) -> None:
    if size > limits.FILE_BYTES:
        raise UnreadableError(f"it is larger than {limits.FILE_BYTES // limits.MB} MB")
    if size == 0:
        raise UnreadableError("it is empty")


def identify(content: bytes, name: str, media_type: str | None = None) -> Format:
    """Trusts the content first, then the media type, then the name."""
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


def _by_signature(content: bytes) -> Kind | None:
    if content.startswith(b"%PDF-"):
        return "pdf"
    if content.startswith(b"PK\x03\x04"):
        # An archive lists its members' names uncompressed, so there is no need to open it yet.
        word, workbook = content.rfind(b"word/document"), content.rfind(b"xl/workbook.xml")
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
