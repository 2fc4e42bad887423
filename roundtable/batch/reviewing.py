"""Keeping a batch's reviews and its output file in step."""

import asyncio
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from roundtable.batch import recorded
from roundtable.batch.corrections import correction_in, take
from roundtable.batch.items import BatchItem
from roundtable.batch.output import OutputFile
from roundtable.batch.rows import ReadingOptions
from roundtable.batch.sheets.sheet import Sheet
from roundtable.domain.errors import RoundtableError
from roundtable.runtime import batches
from roundtable.runtime.engine import Engine
from roundtable.runtime.labels import review_of
from roundtable.telemetry.logs import logger


async def write_reviewed(engine: Engine, name: str, output: OutputFile, items: Sequence[BatchItem], rules: str) -> None:
    """Rewrite the output, with the corrections that were typed into it and the reviews made anywhere else."""
    engine.outdated_outputs.discard(name)
    await _refresh(engine, name, items)
    await asyncio.to_thread(output.write, items, rules)
    # The write has first read what was typed since the last one.
    if any(item.correction and not item.correction.problem for item in items):
        await _refresh(engine, name, items)
        await asyncio.to_thread(output.write, items, rules)


async def update_output(engine: Engine, name: str) -> list[str]:
    """Bring the batch's output up to date without running anything, if it is there. Returns warnings."""
    async with engine.open() as store:
        settings = await batches.require_batch(store, name)
        if not (settings["out"] and (reading := settings.get("reading"))):
            return []
        batch = await recorded.load(engine.services, name)
        reader_for = partial(ReadingOptions(**reading).reader, source=batch.sheet)
        output = OutputFile(Path(settings["out"]), batch.sheet, batch.data, (), reader_for)
        if not batch.items or not (earlier := await asyncio.to_thread(output.read)):
            return []
        for run in batch.runs.values():
            output.expect(run)
        await asyncio.to_thread(output.read_edits, earlier, batch.items, before_work=False)
        await write_reviewed(engine, name, output, batch.items, batch.rules)
        return [*output.warnings, *unused_corrections(batch.items)]


async def update_outdated(engine: Engine) -> None:
    """Write the reviews that were made from Python into their batches' outputs. The database has them either way."""
    while engine.outdated_outputs:
        try:
            warnings = await update_output(engine, engine.outdated_outputs.pop())
        except RoundtableError as error:
            warnings = [error.message]
        for warning in warnings:
            logger.warning("%s", warning)


async def take_corrections(engine: Engine, output: Sheet, saved_at: float) -> None:
    """Store what was typed into an output's `rt_correction`, and leave the file as it is."""
    for row in output.rows:
        if (correction := correction_in(output, row, saved_at)) and not await take(engine, correction):
            logger.warning("The correction in row %d was not used. %s", row.number, correction.problem)


def unused_corrections(items: Sequence[BatchItem]) -> list[str]:
    unused = [(item.row.number, item.correction.problem) for item in items if item.correction]
    more = f" The same goes for {len(unused) - 1:,} more; see rt_warnings." if len(unused) > 1 else ""
    return [f"The correction to input row {number} was not used. {problem}{more}" for number, problem in unused[:1]]


async def _refresh(engine: Engine, name: str, items: Sequence[BatchItem]) -> None:
    for item in items:
        if item.correction and not item.correction.problem and await take(engine, item.correction):
            item.correction = None
    stored = await batches.reviews_by_row(engine.services.store, name)
    for run in filter(None, (item.run for item in items)):
        run.review = review_of(stored(run.mark), run.id, run.label)
