"""Tables of pandas, Polars and Arrow. Arrow carries their types, in memory and as Parquet."""

import io
import json
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal, Protocol, get_args

from roundtable.domain.errors import InvalidInputError, SetupError, missing_extra, nearest
from roundtable.domain.text import excerpt

if TYPE_CHECKING:
    from typing_extensions import TypeIs

RowFormat = Literal["dicts", "pandas", "polars", "arrow"]
# A `pyarrow.Table`. The library is optional, and has no types.
Arrow = Any


class Frame(Protocol):
    """A pandas or Polars DataFrame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def is_frame(given: object) -> "TypeIs[Frame]":
    # A Series has no columns. It is a list of tasks.
    return hasattr(type(given), "__arrow_c_stream__") and hasattr(type(given), "columns")


def pyarrow(part: str = "") -> Any:
    if find_spec("pyarrow") is None:
        raise missing_extra("frames", "A data frame or a Parquet file")
    return import_module(f"pyarrow.{part}" if part else "pyarrow")


def check_format(format: object) -> None:  # noqa: A002
    if format not in get_args(RowFormat):
        raise InvalidInputError(f"There is no format '{format}'. {nearest(str(format), get_args(RowFormat))}")
    if format != "dicts":
        pyarrow()
    if format in ("pandas", "polars") and find_spec(str(format)) is None:
        raise SetupError(f"The format '{format}' needs that library. Run: pip install {format}", code="missing_extra")


def to_arrow(frame: Any) -> Arrow:
    """The frame as an Arrow table, which also remembers a pandas index."""
    arrow = pyarrow()
    try:
        if hasattr(type(frame), "iloc"):
            return arrow.table(_unmixed(frame))
        # As a stream, Polars gives its texts as views, and pandas cannot take a list of those.
        return arrow.table(frame.to_arrow() if hasattr(type(frame), "to_arrow") else frame)
    except (arrow.ArrowException, ValueError) as error:
        raise InvalidInputError(f"Cannot read the data frame: {'; '.join(map(str, error.args))}.") from None


def from_arrow(table: Arrow, format: RowFormat) -> Any:  # noqa: A002
    if format == "pandas":
        return _to_pandas(table)
    table = table.drop_columns(unnamed_index(table))
    if format == "polars":
        return import_module("polars").DataFrame(table)
    return table if format == "arrow" else table.to_pylist()


def records_of(table: Arrow, origin: str) -> list[dict[str, Any]]:
    """The rows as dicts. Refuses a cell that Arrow can hold and Python cannot, such as a date in the year 10000."""
    try:
        return list(table.to_pylist())
    except (OverflowError, ValueError):
        for name, column in zip(table.column_names, table.columns, strict=True):
            for number, cell in enumerate(column, 1):
                _require_readable(cell, f"In {origin}, row {number} of the column '{excerpt(name, 100)}'")
        raise


def _require_readable(cell: Any, place: str) -> None:
    try:
        cell.as_py()
    except (OverflowError, ValueError) as error:
        is_far = isinstance(error, OverflowError)
        cause = "it has a date outside the years 1 to 9999, or too long a duration" if is_far else str(error)
        advice = "Correct it, or make that column text."
        raise InvalidInputError(f"{place} cannot be read: {excerpt(cause, 200).rstrip('.')}. {advice}") from None


def unnamed_index(table: Arrow) -> list[str]:
    """The columns that only hold the row labels of a pandas frame."""
    return [name for name in table.column_names if name.startswith("__index_level_")]


def to_parquet(table: Arrow) -> bytes:
    stream = io.BytesIO()
    pyarrow("parquet").write_table(table, stream)
    return stream.getvalue()


def from_parquet(content: bytes) -> Arrow:
    return pyarrow("parquet").ParquetFile(pyarrow().BufferReader(content)).read()


def _unmixed(frame: Any) -> Any:
    """Turn the pandas columns that have no one type, such as numbers among text, into text."""
    frame = frame.copy(deep=False)
    for place, (_, column) in enumerate(frame.items()):
        if not _has_one_type(column):
            frame.isetitem(place, column.astype(object).map(_as_text, na_action="ignore"))
    return frame


def _has_one_type(column: Any) -> bool:
    arrow = pyarrow()
    try:
        arrow.array(column)
    except (arrow.ArrowException, OverflowError):
        return False
    # Arrow would give each dict the keys of all, and a label that was left out would then say "not reported".
    return len({frozenset(value) for value in column if isinstance(value, dict)}) < 2


def _as_text(value: object) -> str:
    if isinstance(value, dict | list):
        with suppress(TypeError):  # Its keys may be none that JSON has.
            return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def _to_pandas(table: Arrow) -> Any:
    frame = table.to_pandas()
    for field in table.schema:
        # Otherwise one missing value would make fractions of a column of whole numbers.
        if pyarrow("types").is_integer(field.type) and field.name in frame and frame[field.name].dtype.kind == "f":
            frame[field.name] = import_module("pandas").array(table[field.name].to_pylist(), dtype="Int64")
    return frame
