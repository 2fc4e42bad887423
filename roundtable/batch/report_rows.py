"""A batch's rows for its report: the runs from the database, and their order and expected values from the output."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from roundtable.batch.output import read_output, text_in
from roundtable.batch.sheets.sheet import Sheet
from roundtable.batch.sheets.tasks import task_maker
from roundtable.domain.batches import BatchRow, BatchRows, Spending
from roundtable.domain.errors import InvalidInputError, NotFoundError
from roundtable.domain.runs import Run
from roundtable.files.cells import text_of
from roundtable.runtime import batches
from roundtable.runtime.engine import Engine
from roundtable.runtime.queries import find_run
from roundtable.runtime.services import Services


async def of_stored_batch(engine: Engine, target: str, expected_column: str | None) -> BatchRows | None:
    """The rows of the batch that has this name, or that wrote this file."""
    async with engine.open() as store:
        account = await batches.account_of(store, target)
        out = account.settings["out"] if account else target
        is_file = bool(Path(out).suffix) and await asyncio.to_thread(os.path.isfile, out)
        if not (account or is_file):
            return None
        sheet = await asyncio.to_thread(read_output, Path(out)) if is_file else None
        if account and expected_column and not sheet:
            where = f"{out} is gone" if out else "a server's batch has none here"
            raise NotFoundError(f"The expected values are in the output, and {where}. Give the output's path.")
        name = target if account else await _batch_in(engine.services, sheet, target)
        return await rows_of(engine.services, name, sheet, expected_column)


async def rows_of(services: Services, name: str, output: Sheet | None, expected_column: str | None) -> BatchRows:
    store = services.store
    runs: dict[str, Run] = {}
    newest: dict[str, Run] = {}
    replaced = await store.batches.replaced_ids(name)
    async for mark, run in batches.runs_of(store, name):
        runs[run.id] = run
        if run.id not in replaced:
            newest.setdefault(mark.identity, run)
    account = await batches.account_of(store, name)
    if output:
        rows = _from_sheet(output, runs, expected_column, account.settings if account else {})
    else:
        rows = [BatchRow(number, run.task, run) for number, run in enumerate(reversed(newest.values()), start=1)]
    ids = [row.run.id for row in rows if row.run]
    if expected_column:
        opening = await batches.opening_usage(store, name, ids)
        for row in rows:
            row.opening.update(opening[row.run.id] if row.run else {})
    snapshot = ids and await services.snapshots.load((await find_run(store, ids[-1])).launch.snapshot)
    spending = Spending(**account.spending) if account else Spending()
    return BatchRows(name, rows, snapshot.table.vote if snapshot else None, spending)


async def _batch_in(services: Services, output: Sheet | None, path: str) -> str:
    ids = list(filter(None, map(text_in(output, "rt_run_id"), output.rows))) if output else []
    for name in filter(None, (await services.store.runs.batches_of(ids)).values()):
        return name
    raise NotFoundError(f"{path} holds no run of any batch in this database.")


def _from_sheet(
    sheet: Sheet, runs: Mapping[str, Run], expected_column: str | None, settings: Mapping[str, Any]
) -> list[BatchRow]:
    expected = expected_column and sheet.require(expected_column, "The expected column option")
    run_id = text_in(sheet, "rt_run_id")
    error = text_in(sheet, "rt_error")
    try:
        task_of = task_maker(sheet, column=settings.get("task_column"), template=settings.get("task_template"))
    except InvalidInputError:
        task_of = text_in(sheet, sheet.columns[0])
    return [
        BatchRow(
            row.number,
            run.task if (run := runs.get(run_id(row))) else task_of(row),
            run,
            error=None if run else error(row) or None,
            expected=text_of(row.cells.get(expected)) if expected else None,
        )
        for row in sheet.rows
    ]
