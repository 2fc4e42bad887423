"""What a person has changed in an output, outside the columns that are theirs to type in."""

from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal, InvalidOperation

from roundtable.batch.items import BatchItem
from roundtable.batch.sheets.excel import text_in, unguard
from roundtable.batch.sheets.sheet import Row, Sheet
from roundtable.files.cells import Cell, Formatted, is_blank, text_of

# Longer cells may have been cut to fit a spreadsheet.
_COMPARED_CHARS = 30_000
_ANSWERS = ("rt_answer", "rt_verdict", "rt_dissent", "rt_citations", "rt_unverified", "rt_assumptions")
_REVIEW_STATES = ("", "accepted", "needed", "confirmed", "corrected")


class Edits:
    """Compares an output with what a batch wrote into it."""

    def __init__(
        self, output: Sheet, inputs: Collection[str], data: Collection[str], written: Mapping[str, Mapping[str, Cell]]
    ) -> None:
        """`inputs` and `data` are columns, and `written` has each run's cells by its id."""
        self._inputs = {now: then for now in inputs if (then := output.column(now))}
        self._data = [column for column in data if column in output.columns and column not in inputs]
        self._written = written
        ours = (*_ANSWERS, *self._data, "rt_run_id", "rt_status", "rt_review", "rt_correction")
        self._readers = {column: text_in(output, column) for column in ours}

    def of_input(self, row: Row, *given: Row) -> dict[str, Cell]:
        """The row's input cells that are filled, and differ from each `given` version of its row in the input."""
        cells = {column: row.cells.get(name) for column, name in self._inputs.items()}
        return {
            column: cell
            for column, cell in cells.items()
            if not is_blank(cell) and all(_differs(cell, one.cells.get(column)) for one in given)
        }

    def of_results(self, row: Row, item: BatchItem | None) -> Iterator[str]:
        """The columns in which an answer or the data has been changed."""
        found = {column: read(row) for column, read in self._readers.items()}
        if found["rt_review"] not in _REVIEW_STATES:
            yield "rt_review"
        is_corrected = found["rt_review"] == "corrected"
        reviewed = item.run.reviewed_cells() if item and item.run and is_corrected else {}
        if is_corrected and found["rt_correction"] != reviewed.get("rt_correction"):
            return  # It holds a person's values, which have been changed since.
        has_result = found["rt_status"] == "succeeded"
        if not (has_result or reviewed):
            yield from filter(found.get, self._data)
        if (cells := self._written.get(found["rt_run_id"])) is not None:
            # To empty a cell of the data is to correct it.
            compared = [*filter(found.get, _ANSWERS), *(self._data if has_result else ())]
            yield from (name for name in compared if _differs(found[name], reviewed.get(name, cells.get(name))))


def _differs(found: Cell, written: Cell) -> bool:
    """Whether they differ by more than a spreadsheet changes when it saves: spaces, and how a number is spelled."""
    if isinstance(written, Formatted) and found == written.value:  # Parquet has no formats.
        return False
    texts = [unguard(text_of(cell)) for cell in (found, written)]
    if texts[0] == texts[1] or len(texts[1]) >= _COMPARED_CHARS:
        return False
    first, second = ("".join(filter(str.isprintable, "".join(text.split()))) for text in texts)
    try:
        return first != second and Decimal(first) != Decimal(second)
    except InvalidOperation:
        return not (first.upper() == second.upper() in ("TRUE", "FALSE"))
