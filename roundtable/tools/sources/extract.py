"""A file's bytes as a document."""

from importlib.util import find_spec
from typing import Any

from roundtable.domain.errors import missing_extra
from roundtable.domain.text import clean_json, clean_text
from roundtable.files.decoding import decode
from roundtable.files.errors import UnreadableError
from roundtable.tools.sources import limits
from roundtable.tools.sources.documents import Document, Extracted
from roundtable.tools.sources.formats import Format, identify
from roundtable.tools.sources.isolation import parse
from roundtable.tools.sources.readers.rows import read_delimited
from roundtable.tools.threads import in_thread

# The formats that a library parses, each in a child process.
_LIBRARIES = {"html": "trafilatura", "pdf": "pypdf", "docx": "docx", "xlsx": "openpyxl"}


async def extract(content: bytes, name: str, media_type: str | None = None) -> Document:
    """Read the text of a file. Cancelling it ends the parser.

    Raises `UnreadableError`, or `SetupError` if the format needs the `documents` extra.
    """
    form = await in_thread(lambda: identify(content, name, media_type))
    if form.kind in _LIBRARIES:
        if find_spec(_LIBRARIES[form.kind]) is None:
            raise missing_extra("documents", f"Reading {form.kind} sources")
        text, layout = await parse(content, form.kind, form.charset)
    else:
        text, layout = await in_thread(lambda: _read_plain(content, form))
    return await in_thread(lambda: _document(form.digest(content), text, layout))


def _read_plain(content: bytes, form: Format) -> tuple[str, dict[str, Any]]:
    text = decode(content, form.charset)
    _check_length(text)
    extracted = read_delimited(text) if form.kind == "csv" else Extracted(text)
    return extracted.text, extracted.layout


def _document(digest: str, text: str, layout: dict[str, Any]) -> Document:
    _check_length(text)
    if not text.strip():
        raise UnreadableError("it has no text")
    return Document(digest, clean_text(text), clean_json(layout))


def _check_length(text: str) -> None:
    if len(text) > limits.TEXT_CHARS:
        raise UnreadableError(f"it has more than {limits.TEXT_CHARS:,} characters of text")
    start = 0
    while len(text) - start > limits.LINE_CHARS:
        start = text.rfind("\n", start, start + limits.LINE_CHARS + 1) + 1
        if not start:
            raise UnreadableError(f"it has a line of more than {limits.LINE_CHARS:,} characters")
