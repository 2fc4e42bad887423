"""Sheets whose rows name their own columns: JSON Lines, and rows given in Python."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, time, timedelta
from typing import Any

from roundtable.batch.sheets.sheet import TASK_COLUMNS, Row, Sheet
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.text import clean_json, clean_text
from roundtable.files.cells import Cell, Formatted, is_blank
from roundtable.files.grid import folded

_FILLED = re.compile(r"[^\s\ufeff]")


def json_values(text: str, origin: str) -> Iterator[tuple[int, Any]]:
    """Each value with the line on which it begins. One may be spread over lines, as `jq` prints it."""
    decoder = json.JSONDecoder()
    number = 1
    start = 0
    end = 0
    while found := _FILLED.search(text, end):
        number = number + text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            reason = error.msg if isinstance(error, json.JSONDecodeError) else "too deep or too long"
            raise InvalidInputError(
                f"{origin}, line {number}: this is not JSON ({reason}). "
                'Write one object on each line, as in {"task": "Why?"}.'
            ) from None
        yield number, value


def sheet_from(items: Iterable[tuple[int, Any]], origin: str) -> Sheet:
    numbered = list(items)
    keys = {folded(str(key)) for _, item in numbered if isinstance(item, Mapping) for key in item}
    task = next((name for name in TASK_COLUMNS if name in keys), "task")
    columns: dict[str, str] = {}
    rows: list[Row] = []
    for number, item in numbered:
        cells = _cells({task: item} if isinstance(item, str) else item, f"{origin}, row {number}")
        cells = {_column(key, cells, columns): cell for key, cell in cells.items()}
        if not all(map(is_blank, cells.values())):
            rows.append(Row(number, cells))
    for row in rows:
        row.cells = {column: row.cells.get(column) for column in columns}
    return Sheet(list(columns) or [task], rows, origin=origin)


def _column(key: str, row: Mapping[str, Cell], columns: dict[str, str]) -> str:
    """Adds a new key to `columns`, with its folded form. "Task" in one row and "task" in another are one column."""
    if key in columns:
        return key
    name = folded(key)
    alike = [column for column in columns if columns[column] == name]
    if alike and sum(folded(other) == name for other in row) == 1:
        return alike[0]
    columns[key] = name
    return key


def _cells(item: object, where: str) -> dict[str, Cell]:
    if item is None:
        return {}
    if not isinstance(item, Mapping):
        raise InvalidInputError(
            f"{where}: a row must be a string, or an object such as "
            f'{{"task": "Why?"}}, but this is of type {type(item).__name__}. Give each task a row of its own.'
        )
    return {clean_text(str(key)): _cell(value, f"{where}, column '{key}'") for key, value in item.items()}


def _cell(value: object, where: str) -> Cell:
    if isinstance(value, date | time | timedelta | Formatted):
        return value
    try:
        cell: Cell = clean_json(value)
    except ValueError as error:
        raise InvalidInputError(f"{where}: {error}. Give it as text.") from None
    return cell
