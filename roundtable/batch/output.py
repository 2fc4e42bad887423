"""The output file. It is also an input: the user's replies and columns in it are read before it is rewritten."""

import shutil
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Any

from roundtable.batch.cells import DataColumn, cells_of, column_named, our_columns
from roundtable.batch.corrections import correction_in
from roundtable.batch.edits import Edits
from roundtable.batch.items import BatchItem, task_hash_in
from roundtable.batch.matching import follow_moves, match_rows
from roundtable.batch.rows import RowReader
from roundtable.batch.sheets.excel import text_in
from roundtable.batch.sheets.reading import read_sheet
from roundtable.batch.sheets.replacing import SheetLockedError, is_open
from roundtable.batch.sheets.sheet import Row, Sheet, listed
from roundtable.batch.sheets.writing import would_lose, write_sheet
from roundtable.domain.errors import ConflictError, InvalidInputError, StorageError, disk_code
from roundtable.domain.runs import Run
from roundtable.domain.text import counted
from roundtable.files.cells import Cell, is_blank
from roundtable.files.grid import folded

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
        # The input's rows as they were when the file was last written, by identity, if it may have changed since.
        self.inputs_before: Mapping[str, Row] = {}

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
        task_hash = self._task_hash(earlier)
        matched = match_rows(earlier, items, self._source.columns, task_hash, run_id)
        tasks_before = set(map(task_hash_in, self.inputs_before))
        if before_work:
            follow_moves([run_id(row) for row in earlier.rows], matched, items)
        edits = Edits(earlier, self._source.columns, self._data, self._written)
        saved_at = self._seen[0] / 1e9 if self._seen else 0
        losses: list[list[str]] = []
        for row, item in zip(earlier.rows, matched, strict=True):
            added = {column: row.cells[column] for column in self.added if not is_blank(row.cells.get(column))}
            correction = correction_in(earlier, row, saved_at)
            if item:
                is_its_run = item.run is not None and item.run.id == run_id(row)
                typed = edits.of_input(row, item.row, self.inputs_before.get(item.identity, item.row))
                item.added = added | self._filling_blanks(item.row, typed)
                item.reply = reply(row)
                item.correction = correction
                item.replied_to = question(row) if is_its_run else ""
                lost = [column for column in typed if column not in item.added]
            else:
                is_new = not run_id(row) and task_hash(row) not in tasks_before
                lost = [*(edits.of_input(row) if is_new else ()), *added]
                lost += ["rt_reply"] * bool(reply(row)) + ["rt_correction"] * bool(correction)
            if lost := [*lost, *edits.of_results(row, item)]:
                losses.append(lost)
        columns = listed(list(dict.fromkeys(chain(*losses))))
        of_rows = f"what was typed in {counted(len(losses), 'row')} (under {columns})" if losses else None
        self._would_lose = " and ".join(filter(None, [of_rows, would_lose(self.path)])) or None

    def take_over(self, former: Path, items: Sequence[BatchItem]) -> None:
        """Start from what was typed into the batch's former output. That file is left as it is, so nothing is lost."""
        with suppress(ConflictError, OSError):
            if earlier := read_output(former):
                self._seen = _stamp(former)
                self.read_edits(earlier, items, before_work=True)
                self.added = [column for column in self.added if any(column in item.added for item in items)]
                self._would_lose = None

    def _filling_blanks(self, row: Row, typed: Mapping[str, Cell]) -> dict[str, Cell]:
        """What is typed where the input is empty, such as labels. It can stay unless it would make another task."""
        filled = {column: cell for column, cell in typed.items() if is_blank(row.cells.get(column))}
        if not filled or self._source.typed is not None:  # A frame's columns are written as they came.
            return {}
        task_hash = self._source_task_hash
        return filled if task_hash(Row(row.number, row.cells | filled)) == task_hash(row) else {}

    def write(self, items: Sequence[BatchItem], rules: str) -> None:
        """Rewrite the file. If it is open elsewhere, or has become something else, the results go beside it."""
        try:
            try:
                if _stamp(self.path) != self._seen and (edited := self.read()):
                    self.read_edits(edited, items, before_work=False)
                self._back_up()
                self._write(self.path, items, rules)
                self._seen = _stamp(self.path)
                self.inputs_before = {}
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

    @cached_property
    def _source_task_hash(self) -> Callable[[Row], str]:
        return self._task_hash(self._source)

    def _task_hash(self, earlier: Sheet) -> Callable[[Row], str]:
        try:
            return self._reader_for(earlier).task_hash
        except InvalidInputError:  # The old file may lack the columns that make a task now.
            return lambda row: ""

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


def _stamp(path: Path) -> Stamp:
    return (stat.st_mtime_ns, stat.st_size) if path.exists() and (stat := path.stat()) else None
