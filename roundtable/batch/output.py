"""The output file. It is also an input: the user's replies and columns in it are read before it is rewritten."""

import shutil
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from roundtable.batch.cells import DataColumn, cells_of, column_named, our_columns
from roundtable.batch.corrections import correction_in
from roundtable.batch.items import BatchItem
from roundtable.batch.matching import follow_moves, match_rows
from roundtable.batch.rows import RowReader
from roundtable.batch.sheets.excel import text_in, unguard
from roundtable.batch.sheets.reading import read_sheet
from roundtable.batch.sheets.replacing import SheetLockedError, is_open
from roundtable.batch.sheets.sheet import Row, Sheet
from roundtable.batch.sheets.writing import would_lose, write_sheet
from roundtable.domain.errors import ConflictError, InvalidInputError, StorageError, disk_code
from roundtable.domain.runs import Run
from roundtable.domain.text import counted
from roundtable.files.cells import Cell, is_blank, text_of
from roundtable.files.grid import folded

# Longer cells may have been cut to fit a spreadsheet.
_COMPARED_CHARS = 30_000

Stamp = tuple[int, int] | None


def read_output(path: Path) -> Sheet | None:
    """The output, or None if there is none yet. A file that is not a batch's output is refused, never overwritten."""
    if not path.exists() or not path.stat().st_size:
        return None
    advice = "Move it away, or choose another output."
    try:
        sheet = read_sheet(path, hints=["rt_status", "rt_run_id"])
    except InvalidInputError as error:
        raise ConflictError(f"The output exists and cannot be read. {error} {advice}", code="already_exists") from None
    if not sheet.column("rt_run_id"):
        raise ConflictError(f"{path} exists, and has no rt_run_id column. {advice}", code="already_exists")
    return sheet


def results_sheet(source: Sheet, columns: Sequence[str], items: Sequence[BatchItem], rules: str) -> Sheet:
    """The input with more columns, as its rows stand now."""
    return replace(source, columns=[*source.columns, *columns], rows=list(_ResultRows(items, rules)))


class _ResultRows(Sequence[Row]):
    """Rows that are made as they are read, so that writing a long sheet takes no copy of it."""

    def __init__(self, items: Sequence[BatchItem], rules: str) -> None:
        self._items = items
        self._rules = rules

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return _ResultRows(self._items[at], self._rules)
        item = self._items[at]
        return Row(item.row.number, item.cells(self._rules), item.run.tints if item.run and not item.run.review else {})


class OutputFile:
    """The file of a batch's results. Its methods block, so they run in a thread."""

    def __init__(
        self,
        path: Path,
        source: Sheet,
        data: Mapping[str, DataColumn],
        stale: Collection[str],
        reader_for: Callable[[Sheet], RowReader],
    ) -> None:
        """`stale` are data columns that an earlier invocation wrote."""
        self.path = path
        self.warnings: list[str] = []
        self._source = source
        self._ours = our_columns(data)
        self._data = {header: column_named(header) for header in stale} | dict(data)
        # The cells of each run as the file last got them. A row may have moved on by the time that it is read.
        self._written: dict[str, Mapping[str, Cell]] = {}
        self._reader_for = reader_for
        self._beside: tuple[Path, Stamp] | None = None
        self._known = {folded(column) for column in (*source.columns, *self._ours, *stale)}
        self.added: list[str] = []
        self._seen: Stamp = None
        self._would_lose: str | None = None

    def read(self) -> Sheet | None:
        self._seen = _stamp(self.path)
        return read_output(self.path)

    def expect(self, run: Run) -> None:
        """Note what the file should hold for a run of an earlier invocation, so that an edit to that shows."""
        self._written[run.id] = cells_of(run, self._data)

    def read_edits(self, earlier: Sheet, items: Sequence[BatchItem], *, before_work: bool) -> None:
        """Give each item what the user typed in its row, wherever that row has moved."""
        self.added = [column for column in earlier.columns if folded(column) not in self._known]
        reply, question, run_id = (text_in(earlier, name) for name in ("rt_reply", "rt_question", "rt_run_id"))
        matched = match_rows(earlier, items, self._source.columns, self._task_hash(earlier), run_id)
        if before_work:
            follow_moves([run_id(row) for row in earlier.rows], matched, items)
        is_edited = self._edit_finder(earlier)
        saved_at = self._seen[0] / 1e9 if self._seen else 0
        losses = 0
        for row, item in zip(earlier.rows, matched, strict=True):
            added = {column: row.cells[column] for column in self.added if not is_blank(row.cells.get(column))}
            correction = correction_in(earlier, row, saved_at)
            if item:
                is_its_run = item.run is not None and item.run.id == run_id(row)
                item.added = added
                item.reply = reply(row)
                item.correction = correction
                item.replied_to = question(row) if is_its_run else ""
                losses += is_edited(row, item)
            else:
                losses += bool(added or reply(row) or correction or is_edited(row, None))
        lost = [f"what was typed in {counted(losses, 'row')}" if losses else None, would_lose(self.path)]
        self._would_lose = " and ".join(filter(None, lost)) or None

    def write(self, items: Sequence[BatchItem], rules: str) -> None:
        """Rewrite the file. If it is open elsewhere, or has become something else, the results go beside it."""
        try:
            try:
                if _stamp(self.path) != self._seen and (edited := self.read()):
                    self.read_edits(edited, items, before_work=False)
                self._back_up()
                self._write(self.path, items, rules)
                self._seen = _stamp(self.path)
                self._written = {item.run.id: item.run.cells for item in items if item.run}
            except (SheetLockedError, ConflictError) as error:
                if isinstance(error, ConflictError):
                    self._seen = None
                self._write(beside := self._copy_path(), items, rules)
                self._beside = beside, _stamp(beside)
                self._warn(f"{error} A copy of the results is in {beside.name}. What you type there is not read.")
        except OSError as error:
            message = f"Cannot write {self.path}: {error.strerror}. The database has the results."
            raise StorageError(message, code=disk_code(error)) from error

    def _copy_path(self) -> Path:
        """The copy that this invocation wrote, unless somebody has opened or changed it. Else a new name."""
        if self._beside and _stamp(self._beside[0]) == self._beside[1] and not is_open(self._beside[0]):
            return self._beside[0]
        return self._unused("new")

    def _unused(self, label: str) -> Path:
        names = (self.path.with_stem(f"{self.path.stem}.{label}{number if number > 1 else ''}") for number in count(1))
        return next(path for path in names if not path.exists())

    def _write(self, path: Path, items: Sequence[BatchItem], rules: str) -> None:
        rows: Sequence[Row] = _ResultRows(items, rules)
        if path.suffix.lower() == ".parquet":  # It is written column by column.
            rows = list(rows)
        sheet = replace(self._source, columns=[*self._source.columns, *self._ours, *self.added], rows=rows)
        write_sheet(path, sheet, ours=self._ours)

    def _back_up(self) -> None:
        if self._would_lose:
            backup = self._unused(time.strftime("%Y%m%d-%H%M%S.backup"))
            shutil.copy2(self.path, backup)
            self._warn(f"Rewriting {self.path.name} drops {self._would_lose}. The old file is kept as {backup.name}.")
            self._would_lose = None

    def _task_hash(self, earlier: Sheet) -> Callable[[Row], str]:
        try:
            return self._reader_for(earlier).task_hash
        except InvalidInputError:  # The old file may lack the columns that make a task now.
            return lambda row: ""

    def _edit_finder(self, earlier: Sheet) -> Callable[[Row, BatchItem | None], bool]:
        """Finds text in an input cell that is empty in the input, a corrected answer, or changed data."""
        shared = [(then, now) for now in self._source.columns if (then := earlier.column(now))]
        run_id = text_in(earlier, "rt_run_id")
        status = text_in(earlier, "rt_status")
        review = text_in(earlier, "rt_review")
        correction = text_in(earlier, "rt_correction")
        answers = {c: text_in(earlier, c) for c in ("rt_answer", "rt_verdict")}
        columns = (column for column in self._data if column in earlier.columns and column not in self._source.columns)
        data = {column: text_in(earlier, column) for column in columns}

        def is_edited(row: Row, item: BatchItem | None) -> bool:
            blank = [then for then, now in shared if item and is_blank(item.row.cells.get(now))]
            if any(not is_blank(row.cells.get(column)) for column in blank):
                return True
            reviewed = item.run.reviewed_cells() if item and item.run and review(row) == "corrected" else {}
            if review(row) == "corrected" and correction(row) != reviewed.get("rt_correction"):
                return False  # It holds a person's values, which have been changed since.
            if status(row) != "succeeded" and not reviewed and any(read(row) for read in data.values()):
                return True
            if (cells := self._written.get(run_id(row))) is None:
                return False
            found = {name: read(row) for name, read in answers.items() if read(row)}
            # To empty a cell of the data is to correct it.
            found |= {name: read(row) for name, read in data.items() if status(row) == "succeeded"}
            return any(_differs(text, reviewed.get(name, cells.get(name))) for name, text in found.items())

        return is_edited

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


def _differs(found: str, written: Cell) -> bool:
    text = unguard(text_of(written))
    return len(text) < _COMPARED_CHARS and found.split() != text.split()


def _stamp(path: Path) -> Stamp:
    return (stat.st_mtime_ns, stat.st_size) if path.exists() and (stat := path.stat()) else None
