"""Running a sheet of tasks, and listing the batches."""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial

from roundtable.cli import status
from roundtable.cli.batch_options import BatchFlags
from roundtable.cli.files import REPORT, report_beside
from roundtable.cli.hints import Hint, Hints, option
from roundtable.cli.opening import AnyRoundtable, listed, opened, opened_for_dry_run
from roundtable.cli.options import DEFAULTS, Options, Out
from roundtable.cli.output import Output
from roundtable.cli.progress import batch_progress
from roundtable.cli.text import styled
from roundtable.cli.views.batches import batch_table, standing
from roundtable.cli.views.queue import start_a_worker
from roundtable.domain.batches import Batch, BatchSummary
from roundtable.domain.errors import RoundtableError

_TRIAL_ROWS = 5
_KEEP_THEM = "To keep them, and pay nothing twice"


async def batch(file: str, /, *, flags: BatchFlags, options: Options = DEFAULTS, out: Out) -> int:
    """Run a sheet of tasks, and write a sheet of answers. Run it again, and it goes on.

    Args:
        file: The tasks: a CSV, TSV, xlsx or JSON Lines file, or text with one task a line.
    """
    if flags.expected_column is not None:
        await asyncio.to_thread(_check_scoring, file, flags, flags.expected_column)
    hints = options.hints
    if flags.workers and not (flags.dry_run or hints.url):
        out.suggest(start_a_worker(hints))
    opening = opened_for_dry_run if flags.dry_run else partial(opened, out=out, create=True)
    async with opening(options, detach=flags.workers) as rt:
        summary = await _run(rt, file, flags, hints, out)
        report = None if flags.dry_run else await _write_report(rt, summary, flags)
        stored = next((one for one in await rt.batches() if one.name == summary.name), None)
    projects = flags.dry_run or flags.limit is not None
    out.result(summary, standing(summary, dry_run=flags.dry_run, projects=projects, report=report))
    again = partial(_again, file, flags, hints)
    if steps := list(_next_steps(summary, stored, flags, again, hints)):
        out.suggest("", *steps)
    if summary.failed or (summary.stopped and summary.stopped.code != "budget"):
        return status.FAILED
    return status.WAITING if summary.waiting or summary.stopped else status.DONE


async def batches(*, options: Options = DEFAULTS, out: Out) -> None:
    """List the batches, with their runs and what they have spent."""
    found = await listed(options, out, lambda rt: rt.batches())
    out.result(found, batch_table(found, out.stdout.width) if found else styled("There are no batches."))


def _check_scoring(file: str, flags: BatchFlags, column: str) -> None:
    """Find out before anything is spent whether the report could be made."""
    # Slow to import, and --help has no need of them.
    from roundtable.batch.output import read_output
    from roundtable.batch.request import BatchRequest

    request = BatchRequest(file, flags.table, flags.out, **flags.keywords())
    REPORT.check(report_beside(flags.out))
    # The user may have added the column to the output.
    if not ((earlier := read_output(request.out_path)) and earlier.column(column)):
        request.read().require(column, "--expected-column")


async def _run(rt: AnyRoundtable, file: str, flags: BatchFlags, hints: Hints, out: Output) -> BatchSummary:
    keywords = flags.keywords()
    try:
        with batch_progress(out) as on_progress:
            keywords["on_progress"] = on_progress
            same = "Finished work is kept. To go on, run the same command again"
            out.next_step = hints.to(same, "batch", file, *flags.words())
            return await rt.batch(file, flags.table, out=flags.out, **keywords)
    except RoundtableError as error:
        out.next_step = None
        if error.code == "table_changed":
            out.next_step = hints.to(_KEEP_THEM, "batch", file, *flags.words(on_change="keep"))
        raise


async def _write_report(rt: AnyRoundtable, summary: BatchSummary, flags: BatchFlags) -> str | None:
    if flags.expected_column is None:
        return None
    path = report_beside(summary.out)
    try:
        REPORT.write(path, await rt.report(summary.name, expected_column=flags.expected_column))
    except RoundtableError as error:
        # The rows are done and paid for, so their summary must still be told.
        summary.warnings.append(f"The report was not written. {error.message}")
        return None
    return str(path)


def _again(file: str, flags: BatchFlags, hints: Hints, purpose: str, **changes: object) -> Hint:
    return hints.to(purpose, "batch", file, *flags.words(dry_run=False, **changes))


def _after_dry_run(summary: BatchSummary, flags: BatchFlags, again: Callable[..., Hint]) -> Iterator[Hint]:
    if summary.projected_tokens is None and flags.limit is None and summary.to_do > _TRIAL_ROWS:
        yield again(f"To try {_TRIAL_ROWS} rows, and project the cost", limit=_TRIAL_ROWS)
    if summary.to_do:
        yield again("To run it")


def _next_steps(
    summary: BatchSummary, stored: Batch | None, flags: BatchFlags, again: Callable[..., Hint], hints: Hints
) -> Iterator[Hint]:
    if flags.dry_run:
        yield from _after_dry_run(summary, flags, again)
        return
    if summary.stopped and summary.stopped.code == "budget" and stored:
        caps = {"max_cost": stored.max_cost_usd and "USD", "max_tokens": stored.max_total_tokens and "N"}
        yield again("To go on with a higher cap (inf lifts it)", **caps)
    elif summary.stopped:
        yield again("Once this is fixed, go on")
    elif summary.pending and flags.limit is not None:
        yield again("To run the other rows", limit=None)
    of_batch = option("--batch", summary.name)
    if summary.waiting:
        yield hints.to("To see what the waiting rows ask", "inbox", *of_batch)
    if summary.failed and not summary.stopped:
        yield again("To retry the failed rows (rt_error has the causes)", retry_failed=True)
    if summary.succeeded and flags.expected_column is None:
        yield hints.to("For a report", "report", summary.out if summary.name.startswith("-") else summary.name)
