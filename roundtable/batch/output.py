"""The output file. It is also an input: the user's replies and columns in it are read before it is rewritten."""

import shutil
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from roundtable.batch.cells import COLUMNS
from roundtable.batch.sheets.reading import read_sheet
from roundtable.batch.sheets.sheet import Row, Sheet, folded, is_blank, text_of
from roundtable.batch.sheets.writing import SheetLockedError, unguard, would_lose, write_sheet
from roundtable.batch.slots import Slot
from roundtable.domain.errors import ConflictError, InvalidInputError, StorageError

TaskMaker = Callable[[Sheet], Callable[[Row], str]]


def read_output(path: Path) -> Sheet | None:
    """None if there is none yet. A file that is not a batch's output is refused, never overwritten."""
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


def text_in(sheet: Sheet, name: str) -> Callable[[Row], str]:
    column = sheet.column(name) or ""
    return lambda row: unguard(text_of(row.cells.get(column))).strip()


class Output:
    """Its methods block, so they run in a thread."""

    def __init__(
        self, path: Path, source: Sheet, data: Collection[str], stale: Collection[str], tasks: TaskMaker
    ) -> None:
        """`stale` are data columns that an earlier invocation wrote."""
        self.path = path
        self.warnings: list[str] = []
        self._source, self._ours, self._tasks = source, [*COLUMNS, *data], tasks
        self._known = {folded(column) for column in (*source.columns, *self._ours, *stale)}
        self._added: list[str] = []
        self._seen: tuple[int, int] | None = None
        self._would_lose: str | None = None

    def read(self) -> Sheet | None:
        self._seen = self._stamp()
        return read_output(self.path)

    def take_in(self, earlier: Sheet, slots: Sequence[Slot]) -> None:
        """Give each slot what the user typed in its row, wherever that row has moved."""
        self._added = [column for column in earlier.columns if folded(column) not in self._known]
        reply, question, orphans = text_in(earlier, "rt_reply"), text_in(earlier, "rt_question"), 0
        for row, slot in self._pairs(earlier, slots):
            added = {column: row.cells[column] for column in self._added if not is_blank(row.cells.get(column))}
            if slot:
                slot.added, slot.reply, slot.replied_to = added, reply(row), question(row)
            else:
                orphans += bool(added or reply(row))
        lost = [
            f"what was typed in {orphans} rows that the input no longer has" if orphans else None,
            would_lose(self.path),
        ]
        self._would_lose = " and ".join(filter(None, lost)) or None

    def write(self, slots: Sequence[Slot]) -> None:
        """If the file is open elsewhere, or has become something else, the results go beside it."""
        try:
            try:
                if self._stamp() != self._seen and (edited := self.read()):
                    self.take_in(edited, slots)
                self._back_up()
                self._write(self.path, slots)
                self._seen = self._stamp()
            except (SheetLockedError, ConflictError) as error:
                self._seen = None
                self._write(beside := self.path.with_stem(f"{self.path.stem}.new"), slots)
                self._warn(f"{error} It was left as it is, and the results are in {beside.name}.")
        except OSError as error:
            raise StorageError(f"Cannot write {self.path}: {error.strerror}. The database has the results.") from error

    def _write(self, path: Path, slots: Sequence[Slot]) -> None:
        columns = [*self._source.columns, *self._ours, *self._added]
        rows = [Row(slot.row.number, slot.cells()) for slot in slots]
        write_sheet(path, Sheet(columns, rows, self._source.style), ours=self._ours)

    def _back_up(self) -> None:
        if self._would_lose:
            backup = self.path.with_stem(f"{self.path.stem}.{time.strftime('%Y%m%d-%H%M%S')}.backup")
            shutil.copy2(self.path, backup)
            self._warn(f"Rewriting {self.path.name} drops {self._would_lose}. The old file is kept as {backup.name}.")
            self._would_lose = None

    def _pairs(self, earlier: Sheet, slots: Sequence[Slot]) -> list[tuple[Row, Slot | None]]:
        """By run id, and rows that had no run yet by their task."""
        by_run = {run_id: slot for slot in slots for run_id in slot.run_ids}
        run_id, taken = text_in(earlier, "rt_run_id"), set[Slot]()
        pairs: list[tuple[Row, Slot | None]] = []
        for row in earlier.rows:
            slot = by_run.get(run_id(row))
            pairs.append((row, None if slot in taken else slot))
            taken.update([slot] if slot else ())
        by_task: defaultdict[str, deque[Slot]] = defaultdict(deque)
        for slot in slots:
            if slot not in taken:
                by_task[slot.task].append(slot)
        with suppress(InvalidInputError):  # The old file may lack the columns that make a task now.
            task_of = self._tasks(earlier)
            for at, (row, slot) in enumerate(pairs):
                if not slot and (equal := by_task.get(task_of(row))):
                    pairs[at] = row, equal.popleft()
        return pairs

    def _stamp(self) -> tuple[int, int] | None:
        return (stat.st_mtime_ns, stat.st_size) if self.path.exists() and (stat := self.path.stat()) else None

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)
