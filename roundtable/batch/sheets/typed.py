"""Sheets whose columns have types: data frames and Parquet files."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from datetime import date, time, timedelta
from typing import Any

from pydantic_core import to_jsonable_python

from roundtable.batch.sheets.sheet import Row, Sheet, listed
from roundtable.domain import frames
from roundtable.domain.errors import InvalidInputError, TooLargeError
from roundtable.domain.frames import Arrow, RowFormat
from roundtable.domain.text import clean_json
from roundtable.files.cells import Cell, Formatted, text_of
from roundtable.files.errors import UnreadableError

PARQUET_CELLS = 10_000_000

# These of our columns hold numbers, even while they are empty.
_FRACTIONS = ("rt_agreement", "rt_cost_usd", "rt_confidence")


def sheet_from(table: Arrow, origin: str) -> Sheet:
    """Make a sheet of all the rows, empty ones too, so that the results line up with the frame."""
    if repeated := [name for name, times in Counter(table.column_names).items() if times > 1]:
        raise InvalidInputError(f"In {origin}, several columns are called {listed(repeated)}. Rename them.")
    named = table.drop_columns(frames.unnamed_index(table))
    records = enumerate(frames.records_of(named, origin), 1)
    rows = [Row(number, {name: _cell(value) for name, value in record.items()}) for number, record in records]
    return Sheet(named.column_names, rows, origin=origin, typed=table)


def read_parquet(content: bytes, origin: str) -> Sheet:
    arrow = frames.pyarrow()
    try:
        size = frames.pyarrow("parquet").read_metadata(arrow.BufferReader(content))
        if size.num_rows * size.num_columns > PARQUET_CELLS:
            raise TooLargeError(f"{origin} has more than {PARQUET_CELLS:,} cells. Split it into several files.")
        return sheet_from(frames.from_parquet(content), origin)
    except (arrow.ArrowException, OSError) as error:
        raise UnreadableError("it is damaged, or is not a Parquet file") from error


def as_rows(sheet: Sheet, ours: Collection[str], format: RowFormat) -> Any:  # noqa: A002
    """The sheet as a list of dicts, or as a data frame."""
    if format != "dicts":
        return frames.from_arrow(as_arrow(sheet, ours), format)
    columns = [_values(sheet, column, ours) for column in sheet.columns]
    return [dict(zip(map(str, sheet.columns), values, strict=True)) for values in zip(*columns, strict=True)]


def as_arrow(sheet: Sheet, ours: Collection[str]) -> Arrow:
    """The sheet as an Arrow table. Columns that came with a type keep it, and the others get their values' type."""
    table = sheet.typed
    added = {str(column): _array(sheet, column, ours) for column in sheet.columns if not _has_type(sheet, column)}
    if table is None:
        return frames.pyarrow().table(added)
    for name, array in added.items():
        table = table.append_column(name, array)
    return table


def _has_type(sheet: Sheet, column: str) -> bool:
    return sheet.typed is not None and column in sheet.typed.column_names


def _values(sheet: Sheet, column: str, ours: Collection[str]) -> list[Any]:
    if _has_type(sheet, column):
        return list(sheet.typed[column].to_pylist())
    cells = (row.cells.get(column) for row in sheet.rows)
    if column in ours:
        return [None if cell == "" else cell for cell in cells]
    return [cell.value if isinstance(cell, Formatted) else cell for cell in cells]


def _array(sheet: Sheet, column: str, ours: Collection[str]) -> Any:
    arrow = frames.pyarrow()
    values = _values(sheet, column, ours)
    kinds = {type(value) for value in values if value is not None}
    if column in _FRACTIONS and kinds <= {int, float}:
        return arrow.array(values, arrow.float64())
    if (len(kinds) == 1 or kinds == {int, float}) and not any(map(_has_object, values)):
        with suppress(arrow.ArrowException, OverflowError):
            return arrow.array(values)
    return arrow.array([None if value is None else text_of(value) for value in values], arrow.string())


def _has_object(value: object) -> bool:
    """Whether it is or holds a dict, to which Arrow would add the keys of every other row."""
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_has_object, value)))


def _cell(value: object) -> Cell:
    if isinstance(value, date | time | timedelta):
        return value
    cell: Cell = clean_json(to_jsonable_python(value, bytes_mode="base64", fallback=str))
    return cell
