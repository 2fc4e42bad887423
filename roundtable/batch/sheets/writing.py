"""A sheet as a file."""

import codecs
import csv
import io
import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import BinaryIO

from roundtable.batch.sheets.excel import additions, cut, guard, require_extra
from roundtable.batch.sheets.replacing import replacing
from roundtable.batch.sheets.sheet import Sheet, header_of
from roundtable.batch.sheets.typed import as_arrow
from roundtable.domain import frames
from roundtable.domain.batches import OUTPUT_SUFFIXES
from roundtable.domain.errors import InvalidInputError, TooLargeError
from roundtable.domain.text import clean_json
from roundtable.files.cells import Cell, text_of

_XLSX_ROWS = 1_048_575
_XLSX_COLUMNS = 16_384


def check_output(path: str | os.PathLike[str]) -> None:
    """Refuses a path that `write_sheet` could not write, so that this is known before anything is spent."""
    try:
        problem = _problem(Path(os.path.realpath(path)))
    except OSError as error:
        problem = error.strerror
    if problem:
        raise InvalidInputError(f"Cannot write {path}: {problem}. Choose another path for the output.")
    check_format(os.fspath(path))


def check_format(name: str) -> None:
    """Refuses a file name whose format cannot be written."""
    suffix = Path(name).suffix.lower()
    if suffix not in OUTPUT_SUFFIXES:
        raise InvalidInputError(f"Cannot write {name}: the name must end in one of {', '.join(OUTPUT_SUFFIXES)}.")
    if suffix == ".xlsx":
        require_extra("Writing an xlsx file")
    if suffix == ".parquet":
        frames.pyarrow()


def check_size(name: str, rows: int, columns: int) -> None:
    """Refuses a sheet that a file of this name cannot hold."""
    if Path(name).suffix.lower() == ".xlsx" and (rows > _XLSX_ROWS or columns > _XLSX_COLUMNS):
        raise TooLargeError(
            f"An xlsx file holds {_XLSX_ROWS:,} rows of {_XLSX_COLUMNS:,} columns, and the results take {rows:,} of "
            f"{columns:,}. Use CSV or JSON Lines."
        )


def write_sheet(path: str | os.PathLike[str], sheet: Sheet, *, ours: Collection[str]) -> None:
    """Replaces the file atomically with what `render_sheet` gives."""
    check_output(path)
    with replacing(Path(path)) as stream:
        _write(stream, sheet, Path(path).suffix.lower(), ours)


def render_sheet(sheet: Sheet, name: str, *, ours: Collection[str]) -> bytes:
    """The content of a file called `name`. `ours` are the columns with our own or a model's text."""
    check_format(name)
    stream = io.BytesIO()
    _write(stream, sheet, Path(name).suffix.lower(), ours)
    return stream.getvalue()


def _write(stream: BinaryIO, sheet: Sheet, suffix: str, ours: Collection[str]) -> None:
    if suffix == ".xlsx":
        from roundtable.batch.sheets.xlsx_writing import write

        check_size("results.xlsx", len(sheet.rows), len(sheet.columns))
        write(stream, sheet, ours)
    elif suffix == ".jsonl":
        _write_json_lines(stream, sheet)
    elif suffix == ".parquet":
        stream.write(frames.to_parquet(as_arrow(sheet, ours)))
    else:
        _write_delimited(stream, sheet, ours, "\t" if suffix == ".tsv" else sheet.style.separator)


def would_lose(path: str | os.PathLike[str]) -> str | None:
    """What a rewrite would drop from the file, as in "the worksheet 'Notes' and formulas", or None."""
    if Path(path).suffix.lower() != ".xlsx" or not Path(path).is_file():
        return None
    if not (found := additions(Path(path))):
        return None
    return " and ".join(filter(None, [", ".join(found[:-1]), found[-1]]))


def _problem(target: Path) -> str | None:
    if target.is_dir():
        return "it is a folder"
    if not target.parent.is_dir():
        return f"the folder {target.parent} does not exist"
    if not os.access(target.parent, os.W_OK | os.X_OK):
        return f"the folder {target.parent} is not writable"
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        return "it is not a writable file"
    return None


def _write_delimited(stream: BinaryIO, sheet: Sheet, ours: Collection[str], separator: str) -> None:
    stream.write(codecs.BOM_UTF8)  # Without it, Excel assumes the system's legacy encoding.
    writer = csv.writer(codecs.getwriter("utf-8")(stream), delimiter=separator)
    theirs = guard if sheet.style.is_foreign else str
    writer.writerow(theirs(header_of(column)) for column in sheet.columns)
    for row in sheet.rows:
        texts = ((column, text_of(row.cells.get(column))) for column in sheet.columns)
        writer.writerow(cut(guard(text)) if column in ours else theirs(text) for column, text in texts)


def _write_json_lines(stream: BinaryIO, sheet: Sheet) -> None:
    for row in sheet.rows:
        record = {column: _json(row.cells.get(column)) for column in sheet.columns}
        line = json.dumps(record, ensure_ascii=False)
        # Some readers end a line at these too.
        for character in "\x85\u2028\u2029":
            line = line.replace(character, f"\\u{ord(character):04x}")
        stream.write(f"{line}\n".encode())


def _json(cell: Cell) -> object:
    return clean_json(cell) if isinstance(cell, str | int | float | list | dict | None) else text_of(cell)
