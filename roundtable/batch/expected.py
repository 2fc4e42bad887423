"""Reading the right answers that people typed into a sheet, with the readers that the seats' votes go through."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from roundtable.batch.sheets.excel import unguard
from roundtable.batch.sheets.sheet import Sheet
from roundtable.domain.calibration import VERDICT
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.table import Table, Vote
from roundtable.files.cells import Cell, text_of
from roundtable.files.grid import folded
from roundtable.workflow.fields.schema import Field, fields_of
from roundtable.workflow.fields.values import UnfitError, shown, typed
from roundtable.workflow.positions import position_of

# A row's labels, spelled as positions are, by field or under `VERDICT`. None stands for one that cannot be read.
Labels = dict[str, str | None]
LabelReader = Callable[[Mapping[str, Cell]], Labels]

_OPTION = "The expected column option"
_FIELD = "{field}"


def label_reader(table: Table, sheet: Sheet, name: str) -> LabelReader:
    """A function from a row's cells to its labels. A blank cell gives none."""
    if table.vote == "fields":
        return _field_reader(fields_of(table.output_schema).parts, sheet, name)
    column = _not_ours(sheet, sheet.require(name, _OPTION))
    return lambda cells: {VERDICT: verdict_in(text, table.vote)} if (text := _text(cells, column)) else {}


def verdict_in(text: str, vote: Vote) -> str | None:
    # A spreadsheet may have turned the choice 2 into 2.0.
    return position_of(text, vote) or (position_of(position_of(text, "number"), vote) if vote != "text" else None)


def field_labels(fields: Mapping[str, Field], values: Mapping[str, Any]) -> Labels:
    by_folded = {folded(name): value for name, value in values.items()}
    given = {name: values.get(name, by_folded.get(folded(name), "")) for name in fields}
    return {name: _value(fields[name], value) for name, value in given.items() if value != ""}


def _field_reader(fields: Mapping[str, Field], sheet: Sheet, name: str) -> LabelReader:
    if whole := sheet.column(name):
        return _one_column_reader(fields, _not_ours(sheet, whole))
    patterns = (
        [name] if _FIELD in name else [f"{name}.{_FIELD}", f"{name}_{_FIELD}", f"{_FIELD}.{name}", f"{_FIELD}_{name}"]
    )
    found = ((field, sheet.column(pattern.replace(_FIELD, field))) for pattern in patterns[::-1] for field in fields)
    if not (columns := {field: column for field, column in found if column and not _is_ours(sheet, column)}):
        example = patterns[0].replace(_FIELD, next(iter(fields)))
        raise InvalidInputError(
            f"{_OPTION} names '{name}', but the batch has no such column, and none for a field, such as '{example}'."
        )
    return lambda cells: field_labels(fields, {field: _text(cells, column) for field, column in columns.items()})


def _one_column_reader(fields: Mapping[str, Field], column: str) -> LabelReader:
    """The column holds a JSON object or, if it is named after one field, that field's value."""
    named = [name for name in fields if folded(name) in folded(column) or len(fields) == 1]

    def read(cells: Mapping[str, Cell]) -> Labels:
        text = _text(cells, column)
        values = _parsed(text)
        if isinstance(values, dict) and (labels := field_labels(fields, values)):
            return labels
        if named or not text or values == {}:
            return field_labels(fields, {max(named, key=len): text} if named else {})
        return dict.fromkeys(fields)

    return read


def _value(field: Field, given: Any) -> str | None:
    readings = [given]
    if isinstance(given, str) and (field.parts or field.member):
        readings = [_parsed(given), *([given.split(";" if ";" in given else ",")] if field.member else ())]
    for reading in readings:
        with suppress(UnfitError):
            return shown(typed(field, reading))
    return None


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_constant=lambda _: None)
    return text


def _text(cells: Mapping[str, Cell], column: str) -> str:
    return unguard(text_of(cells.get(column))).strip()


def _is_ours(sheet: Sheet, column: str) -> bool:
    return column.startswith("rt_") or f"{column}.votes" in sheet.columns


def _not_ours(sheet: Sheet, column: str) -> str:
    if _is_ours(sheet, column):
        raise InvalidInputError(
            f"The column '{column}' holds the batch's own results, not labels. "
            "To fit on reviews and corrections, name no column."
        )
    return column
