"""A sheet as bytes for the database, with the type of every cell."""

import json
import zlib
from base64 import b64decode, b64encode
from dataclasses import asdict
from datetime import date, datetime, time, timedelta
from typing import Any

from roundtable.batch.sheets.sheet import RenamedColumn, Row, Sheet, Style, header_of
from roundtable.domain import frames
from roundtable.domain.frames import Arrow
from roundtable.files.cells import Cell, Formatted

# A datetime is a date too, so it comes first.
_MOMENTS: dict[str, type[date | time]] = {"datetime": datetime, "date": date, "time": time}


def pack(sheet: Sheet, notes: Any) -> bytes:
    """Pack the sheet, with `notes` of any JSON."""
    document = {
        "columns": [[column, header_of(column)] for column in sheet.columns],
        "rows": [[row.number, *(_packed(row.cells.get(column)) for column in sheet.columns)] for row in sheet.rows],
        "style": asdict(sheet.style),
        "typed": None if sheet.typed is None else _packed_table(sheet.typed),
        "notes": notes,
    }
    return zlib.compress(json.dumps(document).encode(), level=1)


def unpack(content: bytes, origin: str) -> tuple[Sheet, Any]:
    document = json.loads(zlib.decompress(content))
    columns = [_column(key, header) for key, header in document["columns"]]
    rows = [Row(number, dict(zip(columns, map(_cell, cells), strict=True))) for number, *cells in document["rows"]]
    typed = document["typed"] and frames.pyarrow("ipc").open_stream(b64decode(document["typed"])).read_all()
    return Sheet(columns, rows, Style(**document["style"]), origin, typed), document["notes"]


def _packed_table(table: Arrow) -> str:
    sink = frames.pyarrow().BufferOutputStream()
    with frames.pyarrow("ipc").new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return b64encode(sink.getvalue()).decode()


def _column(key: str, header: str) -> str:
    if key == header:
        return key
    column = RenamedColumn(key)
    column.header = header
    return column


def _packed(cell: Cell) -> Any:
    """The cell as JSON. What JSON lacks is a list that starts with its kind, and so is a list itself."""
    match cell:
        case list():
            return ["list", cell]
        case Formatted(value, number_format):
            return ["formatted", _packed(value), number_format]
        case timedelta():
            return ["seconds", cell.total_seconds()]
        case date() | time():
            return [next(name for name, kind in _MOMENTS.items() if isinstance(cell, kind)), cell.isoformat()]
    return cell


def _cell(packed: Any) -> Any:
    match packed:
        case ["list", members]:
            return members
        case ["formatted", value, number_format]:
            return Formatted(_cell(value), number_format)
        case ["seconds", seconds]:
            return timedelta(seconds=seconds)
        case [kind, text]:
            return _MOMENTS[kind].fromisoformat(text)
    return packed
