"""A batch's rows for its report: the runs from the database, and their order and expected values from the output."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from roundtable.batch.output import read_output, text_in
from roundtable.batch.sheets.sheet import Sheet
from roundtable.batch.sheets.tasks import task_maker
from roundtable.domain.batches import BatchRow
from roundtable.domain.errors import InvalidInputError, NotFoundError
from roundtable.domain.runs import Run
from roundtable.domain.table import Vote
from roundtable.files.cells import text_of
from roundtable.runtime import batches
from roundtable.runtime.lookup import find_run
from roundtable.runtime.services import Services


async def find_batch(services: Services, target: str) -> tuple[str, Path] | None:
    """The name and the output of the batch that has this name, or that wrote this file."""
    if account := await batches.account_of(services, target):
        return target, Path(account.settings["out"])
    path = Path(target)
    if not path.suffix or not await asyncio.to_thread(os.path.isfile, path):
        return None
    sheet = await asyncio.to_thread(read_output, path)
    ids = list(filter(None, map(text_in(sheet, "rt_run_id"), sheet.rows))) if sheet else []
    for name in filter(None, (await services.store.runs.batches_of(ids)).values()):
        return name, path
    raise NotFoundError(f"{target} holds no run of any batch in this database.")


async def rows_of(services: Services, name: str, out: Path, expected_column: str | None) -> tuple[list[BatchRow], Vote]:
    runs: dict[str, Run] = {}
    newest: dict[str, Run] = {}
    async for mark, run in batches.runs_of(services, name):
        runs[run.id] = run
        newest.setdefault(mark.identity, run)
    if sheet := await asyncio.to_thread(read_output, out):
        account = await batches.account_of(services, name)
        rows = _from_sheet(sheet, runs, expected_column, account.settings if account else {})
    elif expected_column:
        raise NotFoundError(f"The expected values are in the output, and {out} is gone. Give the output's path.")
    else:
        rows = [BatchRow(number, run.task, run) for number, run in enumerate(reversed(newest.values()), start=1)]
    ids = [row.run.id for row in rows if row.run]
    if expected_column:
        opening = await batches.opening_usage(services, name, ids)
        for row in rows:
            row.opening.update(opening[row.run.id] if row.run else {})
    snapshot = ids and await services.snapshots.load((await find_run(services.store, ids[-1])).launch.snapshot)
    return rows, snapshot.table.vote if snapshot else None


def _from_sheet(
    sheet: Sheet, runs: Mapping[str, Run], expected_column: str | None, settings: Mapping[str, Any]
) -> list[BatchRow]:
    expected = expected_column and sheet.require(expected_column, "The expected column option")
    run_id, error = text_in(sheet, "rt_run_id"), text_in(sheet, "rt_error")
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
