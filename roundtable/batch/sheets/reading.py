"""A file, or rows given in Python, as a sheet."""

import codecs
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from roundtable.batch.sheets import delimited, grid, records, typed
from roundtable.batch.sheets.excel import require_extra
from roundtable.batch.sheets.sheet import TASK_COLUMNS, Row, Sheet, Style, listed, suggestion
from roundtable.domain.errors import InvalidInputError, TooLargeError
from roundtable.domain.frames import Frame, is_frame, to_arrow
from roundtable.files.cells import text_of
from roundtable.files.decoding import decode
from roundtable.files.errors import UnreadableError
from roundtable.files.grid import Line, folded, head_of
from roundtable.files.workbook import TooManyCellsError, Workbook

FILE_BYTES = 200_000_000

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".parquet", ".txt")
_FENCED = re.compile(r"\s*```\w* *(\n.*\n)```\s*", re.DOTALL)  # As copied from a chat.


def read_sheet(path: str | os.PathLike[str], *, sheet: str | None = None, hints: Sequence[str] = ()) -> Sheet:
    """Reads the file with `parse_sheet`."""
    name = os.fspath(path)
    _check_format(name, sheet)
    try:
        _check_size(name, Path(path).stat().st_size)
        content = Path(path).read_bytes()
    except OSError as error:
        raise InvalidInputError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
    return parse_sheet(content, name, sheet=sheet, hints=hints)


def parse_sheet(content: bytes, name: str, *, sheet: str | None = None, hints: Sequence[str] = ()) -> Sheet:
    """The sheet in a file called `name`.

    `sheet` names a worksheet. `hints` are expected column names, which help to find the header.
    """
    _check_format(name, sheet)
    _check_size(name, len(content))
    suffix = Path(name).suffix.lower()
    try:
        if suffix == ".xlsx":
            return grid.sheet_from(_worksheet(content, sheet, hints, name), hints, name)
        if suffix == ".parquet":
            return typed.read_parquet(content, name)
        return _from_text(_text(content, name), suffix, hints, name)
    except TooManyCellsError as error:
        raise TooLargeError(f"Cannot read {name}: {error}. Copy the table to a new workbook, or split it.") from None
    except UnreadableError as error:
        raise InvalidInputError(f"Cannot read {name}: {error}. Save it again as CSV or xlsx.") from None


def worksheets_in(content: bytes, name: str) -> list[str]:
    """The titles of an xlsx file's visible worksheets. One that cannot be read has none, and `parse_sheet` says why."""
    _check_size(name, len(content))
    require_extra("Reading an xlsx file")
    with suppress(Exception):
        book = Workbook(content)
        return list(filter(book.is_visible, book.titles))
    return []


def sheet_of(items: Iterable[str | Mapping[str, Any]] | Frame) -> Sheet:
    """Makes a sheet of rows given in Python, numbered from 1. A string is a task."""
    if is_frame(items):
        return typed.sheet_from(to_arrow(items), "the input")
    if isinstance(items, str | Mapping):
        raise InvalidInputError("The rows of a batch are a list of tasks or of dicts. Put this one in a list.")
    return records.sheet_from(enumerate(items, 1), "the input")


def _check_format(name: str, worksheet: str | None) -> None:
    suffix = Path(name).suffix.lower()
    if suffix not in _SUFFIXES:
        raise InvalidInputError(f"{name} is in no format of a batch. Save it as one of {', '.join(_SUFFIXES)}.")
    if worksheet is not None and suffix != ".xlsx":
        raise InvalidInputError(f"{name} has no worksheets, so do not name the sheet '{worksheet}'.")


def _check_size(name: str, size: int) -> None:
    if size > FILE_BYTES:
        raise TooLargeError(f"{name} is larger than {FILE_BYTES // 1_000_000} MB. Split it into several files.")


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


def _worksheet(content: bytes, title: str | None, hints: Sequence[str], origin: str) -> list[Line]:
    """The rows of the worksheet with that title, or else of the visible one that fits best."""
    require_extra("Reading an xlsx file")
    try:
        book = Workbook(content, mark_uncalculated=True)
        if title is not None:
            return list(book.lines(_named(title, book.titles, origin)))
        heads = {title: head for title in filter(book.is_visible, book.titles) if (head := head_of(book.lines(title)))}
        return list(book.lines(_fitting(heads, hints, origin))) if heads else []
    except (InvalidInputError, UnreadableError):
        raise
    except Exception as error:
        raise UnreadableError("it is damaged, has a password, or is not an xlsx file") from error


def _named(name: str, titles: list[str], origin: str) -> str:
    if name in titles:
        return name
    if alike := [title for title in titles if folded(title) == folded(name)]:
        return alike[0]
    raise InvalidInputError(f"{origin} has no sheet '{name}'. {suggestion(name, titles)}")


def _fitting(heads: dict[str, list[Line]], hints: Sequence[str], origin: str) -> str:
    def fit(head: list[Line]) -> tuple[int, bool]:
        header = grid.table_header(head, hints) or head[0]
        return header.count_of(hints), not header.count_of(hints) and header.count_of(TASK_COLUMNS) > 0

    best = max(map(fit, heads.values()))
    titles = [title for title, head in heads.items() if fit(head) == best]
    if len(titles) > 1:
        raise InvalidInputError(
            f"{origin} has several sheets that could hold the tasks: {listed(titles)}. Name the sheet to read."
        )
    return titles[0]
