"""Finding the columns in which people typed the right answers, for a calibration or a report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from roundtable.batch.sheets.excel import unguard
from roundtable.batch.sheets.sheet import Sheet
from roundtable.domain.batches import BatchRow
from roundtable.domain.calibration import VERDICT
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.flow import Definition
from roundtable.domain.table import Table
from roundtable.files.cells import Cell, text_of
from roundtable.files.grid import folded
from roundtable.workflow.fields.schema import Field, fields_of
from roundtable.workflow.right_answers import Labels, field_labels, fields_in, json_in, verdict_in

LabelReader = Callable[[Mapping[str, Cell]], Labels]

_OPTION = "The expected column option"
_FIELD = "{field}"


def label_reader(table: Table, sheet: Sheet, name: str) -> LabelReader:
    """A function from a row's cells to its labels. A blank cell gives none."""
    if table.vote == "fields":
        return _field_reader(fields_of(table.output_schema).parts, sheet, name)
    column = _not_ours(sheet, sheet.require(name, _OPTION))
    return lambda cells: {VERDICT: verdict_in(text, table.vote)} if (text := _text(cells, column)) else {}


def with_expected(rows: Sequence[BatchRow], sheet: Sheet, table: Definition | None, name: str) -> list[BatchRow]:
    """The rows with what the column `name`, or its fields' columns, expects of them."""
    if not isinstance(table, Table) or table.vote != "fields":
        column = sheet.require(name, _OPTION)
        return [replace(row, expected=_text(row.cells, column)) for row in rows]
    read = label_reader(table, sheet, name)
    labelled = ((row, read(row.cells)) for row in rows)
    return [replace(row, labels=labels, expected=_in_words(labels)) for row, labels in labelled]


def check_expected(sheet: Sheet, table: Definition | None, name: str) -> None:
    """Refuse a name that finds no column. If the table is not known, any column that may be a field's will do."""
    stem = folded(name.replace(_FIELD, ""))
    if table or not (_FIELD in name or any(stem in folded(column) for column in sheet.columns)):
        with_expected([], sheet, table, name)


def _in_words(labels: Labels) -> str:
    return "; ".join(f"{name} = {'(unreadable)' if label is None else label}" for name, label in labels.items())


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
    """A cell names its fields, as a correction does. In a column that is named after a field, it may be that value."""
    named = [name for name in fields if folded(name) in folded(column) or len(fields) == 1]

    def read(cells: Mapping[str, Cell]) -> Labels:
        text = _text(cells, column)
        if labels := field_labels(fields, fields_in(text, fields)):
            return labels
        if named or not text or json_in(text) == {}:
            return field_labels(fields, {max(named, key=len): text} if named else {})
        return dict.fromkeys(fields)

    return read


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
