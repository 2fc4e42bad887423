"""Running a sheet of tasks, and listing the batches."""

import asyncio
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

from cyclopts import Group, Parameter

import roundtable
from roundtable.cli import status
from roundtable.cli.files import REPORT, report_of_batch
from roundtable.cli.hints import Hint, Hints, option
from roundtable.cli.opening import AnyRoundtable, engine_of, listed, opened, opened_for_dry_run
from roundtable.cli.options import DEFAULTS, Model, Options, Out, Prose, TableName, given, repeatable
from roundtable.cli.output import Output
from roundtable.cli.progress import batch_progress
from roundtable.cli.stopping import is_ctrl_c
from roundtable.cli.text import styled
from roundtable.cli.views.batches import batch_table, standing
from roundtable.cli.views.queue import start_a_worker
from roundtable.domain.batches import Batch, BatchSummary, batch_name
from roundtable.domain.errors import InvalidInputError, InvalidTableError, RoundtableError
from roundtable.domain.text import counted

if TYPE_CHECKING:
    from roundtable.domain.keywords import BatchOptions
    from roundtable.domain.table import Table

_ROWS = Parameter(group=Group("Reading the rows", sort_key=0))
_SPENDING = Parameter(group=Group("Spending", sort_key=0.5))
_COLUMN = Parameter(metavar="COLUMN")

# The options that the library knows by another name, and those that it does not take as keywords.
_KEYWORDS = {
    "source": "sources",
    "attach": "attachments",
    "max_cost": "max_cost_usd",
    "max_tokens": "max_total_tokens",
    "patience": "patience_seconds",
}
_NOT_KEYWORDS = ("out", "table", "expected_column", "workers")
_TRIAL_ROWS = 5
_KEEP_THEM = "To keep them, and pay nothing twice"


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class BatchFlags:
    out: Annotated[str | None, Parameter(metavar="FILE")] = None
    """Where to write the results: a .csv, .tsv, .xlsx, .jsonl or .parquet file. Without one, give --name."""

    table: TableName = None
    """A table's file, or a built-in table's name."""

    model: Model = None

    name: Annotated[str | None, Parameter(metavar="NAME")] = None
    """The batch's name, by default the output file's."""

    expected_column: Annotated[str | None, _COLUMN] = None
    """The column with the right answers. A report that scores the panel is written beside the output."""

    assume: bool = False
    """Never ask a question. Each row goes on with an assumption, which rt_assumptions states."""

    calibration: Annotated[str | None, Parameter(metavar="FILE")] = None
    """A file from `roundtable calibrate`. It weighs the votes, and says which rows need a review."""

    workers: bool = False
    """Leave the rows to workers. This command queues them, waits, and writes the output."""

    sheet: Annotated[str | None, Parameter(metavar="NAME"), _ROWS] = None
    """The worksheet of an xlsx file."""

    task_column: Annotated[str | None, _COLUMN, _ROWS] = None
    """By default the column called task, question or prompt, or the only one."""

    task_template: Annotated[str | None, Prose, Parameter(metavar="TEXT"), _ROWS] = None
    """Make each task from several columns, as in "Is {company} based in {country}?"."""

    source: Annotated[list[str] | None, repeatable("PATH"), _ROWS] = None
    """A file, folder or URL for every row to search and quote. It may be repeated."""

    source_column: Annotated[str | None, _COLUMN, _ROWS] = None
    """The column in which each row names its own sources."""

    text_column: Annotated[str | None, _COLUMN, _ROWS] = None
    """A column whose text, such as an abstract, is itself the row's source."""

    attach: Annotated[list[str] | None, repeatable("PATH"), _ROWS] = None
    """An image or a PDF for the models to look at in every row. It may be repeated."""

    attach_column: Annotated[str | None, _COLUMN, _ROWS] = None
    """The column in which each row names its own images and PDFs."""

    max_cost: Annotated[float | None, Parameter(metavar="USD"), _SPENDING] = None
    """A cap on all that is ever spent under the batch's name. It is remembered, and inf lifts it."""

    max_tokens: Annotated[float | None, Parameter(metavar="N"), _SPENDING] = None
    """The same in tokens, for models with no known price."""

    deferred: Annotated[bool, _SPENDING] = False
    """Send the calls through the providers' batch APIs: half the price, and up to a day for each step."""

    concurrency: Annotated[int | None, Parameter(metavar="N"), _SPENDING] = None
    """How many rows to work on at once, by default 8."""

    stop_when_sure: Annotated[bool | None, _SPENDING] = None
    """Ask the seats a few at a time, and spare the rest once the vote is sure."""

    on_change: Annotated[Literal["keep", "rerun"] | None, Parameter(metavar="CHOICE"), _SPENDING] = None
    """What to do with finished rows if the table, the model or the shared sources have changed."""

    fresh: Annotated[bool, _SPENDING] = False
    """With --on-change rerun, pay again even for the calls that are unchanged."""

    retry_failed: Annotated[bool, _SPENDING] = False
    """Resume the rows that failed."""

    retry_absent: Annotated[bool, _SPENDING] = False
    """Ask the seats that were absent from finished rows, and redo only what depends on them."""

    patience: Annotated[float | None, Parameter(metavar="SECONDS"), _SPENDING] = None
    """How long to wait for a model that is down or overloaded before stopping, by default an hour."""

    limit: Annotated[int | None, Parameter(metavar="N"), _SPENDING] = None
    """Run only the first N rows, and project the cost of all."""

    dry_run: Annotated[bool, _SPENDING] = False
    """Check everything and say what would be done, but run and write nothing."""

    def keywords(self) -> "BatchOptions":
        """These options as the library takes them."""
        flags = asdict(self) | {"max_tokens": _whole_tokens(self.max_tokens)}
        keywords = {_KEYWORDS.get(name, name): value for name, value in flags.items() if name not in _NOT_KEYWORDS}
        return cast("BatchOptions", given(**keywords))

    def words(self, **changes: object) -> list[str]:
        """These options as typed, with some changed. None or False leaves one out."""
        words = []
        for field in fields(self):
            flag = "--" + field.name.replace("_", "-")
            value = changes.get(field.name, getattr(self, field.name))
            if value is True:
                words.append(flag)
            elif isinstance(value, list):
                words += option(flag, *value)
            elif value is not None and value is not False:
                words += option(flag, f"{value:.15g}" if isinstance(value, float) else str(value))
        return words


_NO_FLAGS = BatchFlags()


def _whole_tokens(cap: float | None) -> float | None:
    if cap is None or cap == math.inf:
        return cap
    if not cap.is_integer():
        raise InvalidInputError("--max-tokens takes a whole number, or inf.")
    return int(cap)


async def batch(file: str, /, *, flags: BatchFlags = _NO_FLAGS, options: Options = DEFAULTS, out: Out) -> int:
    """Run a sheet of tasks, and write a sheet of answers. Run it again, and it goes on.

    Args:
        file: The tasks: a CSV, TSV, xlsx, JSON Lines or Parquet file, or text with one task a line.
    """
    if flags.expected_column is not None:
        await asyncio.to_thread(_check_scoring, file, flags, flags.expected_column, is_remote=bool(options.hints.url))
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


def _check_scoring(file: str, flags: BatchFlags, column: str, *, is_remote: bool) -> None:
    """Find out before anything is spent whether the report could be made."""
    # Slow to import, and --help has no need of them.
    from roundtable.batch.expected import check_expected
    from roundtable.batch.output import read_output
    from roundtable.batch.request import BatchRequest

    request = BatchRequest(file, flags.table, flags.out, **flags.keywords())
    REPORT.check(report_of_batch(request.batch_name, flags.out))
    table = None if is_remote else _known_table(flags.table)
    # The user may have added the columns to the output.
    if flags.out and (earlier := read_output(Path(flags.out))):
        with suppress(InvalidInputError):
            return check_expected(earlier, table, column)
    return check_expected(request.read(), table, column)


def _known_table(name: str | None) -> "Table | None":
    from roundtable.runtime.requests import table_of

    try:
        return table_of(name)
    except InvalidTableError:  # It may name a flow. If it does not, the batch says so.
        return None


async def _run(rt: AnyRoundtable, file: str, flags: BatchFlags, hints: Hints, out: Output) -> BatchSummary:
    keywords = flags.keywords()
    try:
        with batch_progress(out) as on_progress:
            keywords["on_progress"] = on_progress
            out.next_step = _after_a_stop(file, flags, hints)
            return await rt.batch(file, flags.table, out=flags.out, **keywords)
    except asyncio.CancelledError:
        if is_ctrl_c():
            await _finish_calls(rt, out)
        raise
    except RoundtableError as error:
        out.next_step = None
        if error.code == "table_changed":
            out.next_step = hints.to(_KEEP_THEM, "batch", file, *flags.words(on_change="keep"))
        raise


def _after_a_stop(file: str, flags: BatchFlags, hints: Hints) -> Hint:
    if not hints.url:
        return hints.to("Finished work is kept. To go on, run the same command again", "batch", file, *flags.words())
    name = batch_name(flags.name, Path(flags.out) if flags.out else None)
    watch = hints.to("The server goes on with a batch that it has. For its results", "batch", file, *flags.words())
    return replace(watch, otherwise=hints.to("To stop it", "cancel", *option("--batch", name)))


async def _finish_calls(rt: AnyRoundtable, out: Output) -> None:
    """Let the calls in flight end and be recorded, since they are paid for either way."""
    if isinstance(rt, roundtable.Roundtable) and (engine := engine_of(rt)).is_open:
        if calls := engine.services.in_flight.count:
            out.inform(styled(f"Finishing {counted(calls, 'call')} in flight. Press Ctrl-C again to stop at once."))
        await engine.finish_calls()


async def _write_report(rt: AnyRoundtable, summary: BatchSummary, flags: BatchFlags) -> str | None:
    if flags.expected_column is None:
        return None
    path = report_of_batch(summary.name, summary.out)
    try:
        REPORT.write(path, await rt.report(summary.name, expected_column=flags.expected_column))
    except RoundtableError as error:
        # The rows are done and paid for, so their summary must still be told.
        summary.warnings.append(f"The report was not written. {error.message}")
        return None
    return str(path)


def _target(summary: BatchSummary) -> str:
    """How another command names this batch."""
    return summary.out if summary.out and summary.name.startswith("-") else summary.name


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
    if summary.short:
        yield again("To ask the absent seats (rt_warnings has the causes)", retry_absent=True)
    yield from _with_the_results(summary, flags, hints)


def _with_the_results(summary: BatchSummary, flags: BatchFlags, hints: Hints) -> Iterator[Hint]:
    target = _target(summary)
    if summary.doubtful and not (summary.to_review or summary.accepted):
        yield hints.to("To check the doubtful rows first", "review", target, "--order", "least-sure")
    if summary.to_review:
        least_sure = ["--order", "least-sure", "--limit", str(summary.to_review)]
        yield hints.to("To review the rows that need it", "review", target, *least_sure)
    elif summary.succeeded and flags.expected_column is None:
        yield hints.to("To confirm or correct a sample", "review", target)
    elif summary.succeeded and not summary.accepted:
        labels = option("--expected-column", flags.expected_column)
        yield hints.to("To learn which votes to trust", "calibrate", target, *labels)
    if summary.succeeded and flags.expected_column is None:
        yield hints.to("For a report", "report", target)
