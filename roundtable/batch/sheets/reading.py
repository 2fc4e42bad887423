"""A file, or rows given in Python, as a sheet."""

import codecs
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from roundtable.batch.sheets import delimited, records, xlsx
from roundtable.batch.sheets.sheet import TASK_COLUMNS, Row, Sheet, Style, folded, text_of
from roundtable.domain.errors import InvalidInputError, TooLargeError
from roundtable.tools.sources.decoding import decode
from roundtable.tools.sources.documents import UnreadableError

FILE_BYTES = 200_000_000

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".txt")
_FENCED = re.compile(r"\s*```\w* *(\n.*\n)```\s*", re.DOTALL)  # As copied from a chat.


def read_sheet(path: str | os.PathLike[str], *, sheet: str | None = None, hints: Sequence[str] = ()) -> Sheet:
    """`sheet` names a worksheet. `hints` are expected column names, which help to find the header."""
    origin, suffix = os.fspath(path), Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise InvalidInputError(f"{origin} is in no format of a batch. Save it as one of {', '.join(_SUFFIXES)}.")
    if sheet is not None and suffix != ".xlsx":
        raise InvalidInputError(f"{origin} has no worksheets, so do not name the sheet '{sheet}'.")
    try:
        content = _content(Path(path))
        if suffix == ".xlsx":
            xlsx.require_extra("Reading an xlsx file")
            from roundtable.batch.sheets.xlsx.reading import read

            return read(content, sheet, hints, origin)
        return _from_text(_text(content, origin), suffix, hints, origin)
    except OSError as error:
        raise InvalidInputError(f"Cannot read {origin}: {error.strerror}. Check the path.") from None
    except UnreadableError as error:
        raise InvalidInputError(f"Cannot read {origin}: {error.reason}. Save it again as CSV or xlsx.") from None


def sheet_of(items: Iterable[str | Mapping[str, Any]]) -> Sheet:
    """Rows are numbered from 1. A string is a task."""
    if isinstance(items, str | Mapping):
        raise InvalidInputError("The rows of a batch are a list of tasks or of dicts. Put this one in a list.")
    return records.sheet_from(enumerate(items, 1), "the input")


def _content(path: Path) -> bytes:
    if path.stat().st_size > FILE_BYTES:
        raise TooLargeError(f"{path} is larger than {FILE_BYTES // 1_000_000} MB. Split it into several files.")
    return path.read_bytes()


def _text(content: bytes, origin: str) -> str:
    # Our own output is never taken for binary, however many control characters a model wrote.
    if content.startswith(codecs.BOM_UTF8):
        with suppress(UnicodeDecodeError):
            return text_of(content.decode().lstrip("\ufeff").rstrip("\x00\x1a"))
    text = decode(content)
    meant = any("\ufffd".encode(encoding) in content for encoding in ("utf-8", "utf-16-le", "utf-16-be"))
    if not meant and (place := text.find("\ufffd")) >= 0:
        number = text.count("\n", 0, place) + 1
        raise InvalidInputError(
            f"{origin}, line {number}: a character is NUL, or is not in the encoding of the rest of the file. "
            "Type it again, and save the file as UTF-8."
        )
    return text


def _from_text(text: str, suffix: str, hints: Sequence[str], origin: str) -> Sheet:
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1]
    if not text.strip():
        raise InvalidInputError(f"{origin} is empty. Put one task on each line.")
    if suffix == ".txt":
        return _from_lines(text, hints, origin)
    if suffix in (".jsonl", ".ndjson"):
        return records.sheet_from(records.json_values(text, origin), origin)
    sheet = delimited.read(text, hints, origin)
    return sheet if suffix == ".csv" else replace(sheet, style=Style())


def _from_lines(text: str, hints: Sequence[str], origin: str) -> Sheet:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    # Excel gives the suffix .txt to tab-separated files.
    names = {folded(name) for name in (*hints, *TASK_COLUMNS)}
    if "\t" in lines[0][1].strip() and names & set(map(folded, lines[0][1].split("\t"))):
        return _from_text(text, ".tsv", hints, origin)
    return Sheet(["task"], [Row(number, {"task": line}) for number, line in lines], origin=origin)
