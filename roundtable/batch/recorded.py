"""A batch as the database has it: its input's rows, each with the run that it has now. It needs no file."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from roundtable.batch.cells import DataColumn, data_columns, our_columns
from roundtable.batch.items import BatchItem, RunSummary
from roundtable.batch.output import results_sheet
from roundtable.batch.sheets.packing import pack, unpack
from roundtable.batch.sheets.sheet import Row, Sheet
from roundtable.domain.runs import Run, RunError
from roundtable.runtime import batches
from roundtable.runtime.requests import RowMark
from roundtable.runtime.services import Services

if TYPE_CHECKING:
    from roundtable.batch.plan import Plan


@dataclass(frozen=True, slots=True)
class RecordedBatch:
    name: str
    sheet: Sheet
    # The columns that the user added to the output.
    added: list[str]
    data: dict[str, DataColumn]
    rules: str
    items: list[BatchItem]
    # The runs that the rows have now, by id, without their drafts.
    runs: dict[str, Run]

    @property
    def ours(self) -> list[str]:
        return our_columns(self.data)

    def results(self) -> Sheet:
        """What the batch's output would hold now."""
        return results_sheet(self.sheet, [*self.ours, *self.added], self.items, self.rules)


async def record(services: Services, plan: "Plan") -> None:
    """Store the batch's rows in the place of those that it had."""
    await services.store.batches.save_input(plan.name, await asyncio.to_thread(_packed, plan))


async def load(services: Services, name: str) -> RecordedBatch:
    store = services.store
    await batches.require_batch(store, name)
    current = await batches.current_runs(store, name)
    batch = await _stored(services, name) or await _from_runs(services, name, current)
    for item in batch.items:
        if found := current.get(item.identity):
            mark, run = found
            item.run = RunSummary.of(run, mark, batch.data)
            item.run_ids.append(run.id)
            batch.runs[run.id] = run
    return batch


async def load_input(services: Services, name: str) -> RecordedBatch:
    """The batch's rows without their runs."""
    if batch := await _stored(services, name):
        return batch
    return await _from_runs(services, name, await batches.current_runs(services.store, name))


async def input_rows(services: Services, name: str) -> dict[str, Row]:
    """The rows that the batch was last given, by identity."""
    batch = await _stored(services, name)
    return {item.identity: item.row for item in batch.items} if batch else {}


async def _stored(services: Services, name: str) -> RecordedBatch | None:
    content = await services.store.batches.input(name)
    return await asyncio.to_thread(_unpacked, name, content) if content else None


def _packed(plan: "Plan") -> bytes:
    added = plan.output.added if plan.output else []
    rows = [Row(item.row.number, item.row.cells | item.added) if item.added else item.row for item in plan.items]
    notes = {
        "added": len(added),
        "data": plan.data,
        "rules": plan.rules,
        "items": [[item.identity, item.error and item.error.model_dump()] for item in plan.items],
        # The cells that are empty in the input, and were filled in the output.
        "filled": [[at, name] for at, item in enumerate(plan.items) for name in item.added if name in item.row.cells],
    }
    return pack(replace(plan.sheet, columns=[*plan.sheet.columns, *added], rows=rows), notes)


def _unpacked(name: str, content: bytes) -> RecordedBatch:
    sheet, notes = unpack(content, f"the batch '{name}'")
    given = len(sheet.columns) - notes["added"]
    added = sheet.columns[given:]
    items = [_item(row, added, *noted) for row, noted in zip(sheet.rows, notes["items"], strict=True)]
    for at, column in notes.get("filled", ()):
        items[at].added[column] = items[at].row.cells[column]
        items[at].row.cells[column] = ""
    data = {header: DataColumn(*column) for header, column in notes["data"].items()}
    return RecordedBatch(name, replace(sheet, columns=sheet.columns[:given]), added, data, notes["rules"], items, {})


def _item(row: Row, added: list[str], identity: str, error: Mapping[str, Any] | None) -> BatchItem:
    typed_in = {column: row.cells.pop(column) for column in added}
    return BatchItem(row, "", identity, error=RunError(**error) if error else None, added=typed_in)


async def _from_runs(services: Services, name: str, current: Mapping[str, tuple[RowMark, Run]]) -> RecordedBatch:
    """Make rows of the runs' tasks. The first release stored no input, and pruning takes it with the last run."""
    runs = list(current.values())[::-1]
    items = [BatchItem(Row(at, {"task": run.task}), run.task, mark.identity) for at, (mark, run) in enumerate(runs, 1)]
    sheet = Sheet(["task"], [item.row for item in items], origin=f"the batch '{name}'")
    if not runs:
        return RecordedBatch(name, sheet, [], {}, "", [], {})
    mark, newest = runs[-1]
    data = data_columns(await batches.table_of_run(services, newest.id), sheet.columns)
    return RecordedBatch(name, sheet, [], data, mark.rules, items, {})
