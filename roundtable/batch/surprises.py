"""Warnings of what a batch makes of a sheet by its rules, where the sheet's author hardly meant it."""

from collections.abc import Iterator, Mapping

from roundtable.batch.cells import DataColumn
from roundtable.batch.rows import RowReader
from roundtable.batch.sheets.sheet import Sheet, named_rows
from roundtable.files.cells import is_blank


def sentences_among_paths(sheet: Sheet, reader: RowReader) -> Iterator[str]:
    """Warn of a few cells with sentences in a column of files, such as a note under the last row."""
    column = reader.source_column
    if column is None or column == reader.text_column:
        return
    rows = [row.number for row in sheet.rows if column in reader.texts(row)]
    if rows and len(rows) <= sum(bool(reader.names(row)) for row in sheet.rows):
        yield (
            f"In row {named_rows(rows)}, '{column}' has sentences and names no file, so they are taken as the source's "
            "text. If they are only a note, remove the row."
        )


def columns_left_empty(sheet: Sheet, data: Mapping[str, DataColumn]) -> Iterator[str]:
    """Warn of empty columns that have the names of fields, as in a form that is waiting to be filled in."""
    for header, (field, shows) in data.items():
        column = sheet.column(field) if field and shows == "value" else None
        if column and all(is_blank(row.cells.get(column)) for row in sheet.rows):
            yield f"The input's column '{column}' stays empty. The field of that name is in the column '{header}'."
