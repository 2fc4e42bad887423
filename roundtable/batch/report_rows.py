"""Reading a batch's rows, by its name or by its output file: for a report, or as data."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from roundtable.batch import recorded
from roundtable.batch.expected import with_expected
from roundtable.batch.guarantee import about_calibration
from roundtable.batch.output import read_output
from roundtable.batch.reviewing import take_corrections
from roundtable.batch.sheets.excel import text_in
from roundtable.batch.sheets.sheet import Row, Sheet
from roundtable.batch.sheets.tasks import task_maker
from roundtable.batch.sheets.typed import as_rows
from roundtable.domain import frames
from roundtable.domain.batches import BatchRow, BatchRows, Spending
from roundtable.domain.errors import InvalidInputError, NotFoundError
from roundtable.domain.runs import Run, Usage
from roundtable.runtime import batches
from roundtable.runtime.engine import Engine
from roundtable.runtime.services import Services


async def rows_as(engine: Engine, target: str, format: frames.RowFormat) -> Any:  # noqa: A002
    """The input's rows with the results beside them, as a list of dicts or a data frame."""
    frames.check_format(format)
    async with engine.open():
        name, _ = await _find(engine, target) or (target, None)
        batch = await recorded.load(engine.services, name)
    return await asyncio.to_thread(lambda: as_rows(batch.results(), batch.ours, format))


async def name_of(engine: Engine, target: str) -> str:
    """The name of the batch that wrote this file. Any other target is a name already."""
    async with engine.open() as store:
        found = None if await store.batches.get(target) else await _find(engine, target)
        return found[0] if found else target


async def of_stored_batch(
    engine: Engine, target: str, expected_column: str | None, *, in_pair: bool = False
) -> BatchRows | None:
    """The rows of the batch that has this name, or that wrote this file."""
    async with engine.open():
        found = await _find(engine, target)
        return found and await rows_of(engine.services, *found, expected_column, in_pair=in_pair)


async def one_of_pair(engine: Engine, target: str, expected_column: str | None) -> BatchRows:
    if batch := await of_stored_batch(engine, target, expected_column, in_pair=True):
        return batch
    raise NotFoundError(f"There is no batch '{target}' in this database. Only batches can be compared.")


async def rows_of(
    services: Services, name: str, output: Sheet | None, expected_column: str | None, *, in_pair: bool = False
) -> BatchRows:
    """The rows in the order of the output, or without one in that of the stored input.

    A batch `in_pair` with another may lack the expected column, since that one may have it.
    """
    store = services.store
    await batches.count_lost_calls(services, name)
    if output:
        runs = {run.id: (mark.identity, run) async for mark, run in batches.runs_of(store, name)}
    else:
        batch = await recorded.load(services, name)
        runs = {item.run.id: (item.identity, batch.runs[item.run.id]) for item in batch.items if item.run}
        output = batch.results()
    account = await batches.account_of(store, name)
    rows = _from_sheet(output, runs, account.settings if account else {})
    current = [row.run for row in rows if row.run]
    tables = await batches.tables_of_runs(services, name)
    table = tables[current[-1].id] if current else None
    if expected_column:
        with suppress(InvalidInputError) if in_pair else nullcontext():
            rows = with_expected(rows, output, table, expected_column)
    if expected_column or in_pair:
        calls = await batches.recorded_calls(store, name)
        rows = [_with_usage(row, calls[row.run.id]) if row.run else row for row in rows]
    spending = Spending(**account.spending) if account else Spending()
    if table is None:
        return BatchRows(name, rows, None, spending)
    replaced = (await batches.totals_of(store, name, replaced=True)).usage
    about = about_calibration(current, tables)
    return BatchRows(name, rows, table.vote, spending, table.output_schema, about, replaced)


def _with_usage(row: BatchRow, calls: list[batches.RecordedCall]) -> BatchRow:
    opening = batches.first_round_usage(calls)
    return replace(row, opening=opening, reused=sum((call.usage for call in calls if call.is_reused), Usage()))


async def _find(engine: Engine, target: str) -> tuple[str, Sheet | None] | None:
    """The batch's name, and its output if that is there. Corrections that were typed into it are stored."""
    settings = await batches.settings_of(engine.services.store, target)
    path = Path(settings["out"] if settings else target)
    if not (bool(path.suffix) and await asyncio.to_thread(os.path.isfile, path)):
        return (target, None) if settings else None
    saved_at = await asyncio.to_thread(os.path.getmtime, path)
    output = await asyncio.to_thread(read_output, path)
    name = target if settings else await _batch_in(engine.services, output, target)
    if output:
        await take_corrections(engine, output, saved_at)
    return name, output


async def _batch_in(services: Services, output: Sheet | None, path: str) -> str:
    ids = list(filter(None, map(text_in(output, "rt_run_id"), output.rows))) if output else []
    for name in filter(None, (await services.store.runs.batches_of(ids)).values()):
        return name
    raise NotFoundError(f"{path} holds no run of any batch in this database.")


def _from_sheet(sheet: Sheet, runs: Mapping[str, tuple[str, Run]], settings: Mapping[str, Any]) -> list[BatchRow]:
    """`runs` has each run with its row's identity, by its id."""
    run_id = text_in(sheet, "rt_run_id")
    error = text_in(sheet, "rt_error")
    try:
        task_of = task_maker(sheet, column=settings.get("task_column"), template=settings.get("task_template"))
    except InvalidInputError:
        task_of = text_in(sheet, sheet.columns[0])

    def batch_row(row: Row) -> BatchRow:
        if not (found := runs.get(run_id(row))):
            return BatchRow(row.number, task_of(row), None, error(row) or None, cells=row.cells)
        identity, run = found
        return BatchRow(row.number, run.task, run, identity=identity, cells=row.cells)

    return [batch_row(row) for row in sheet.rows]
