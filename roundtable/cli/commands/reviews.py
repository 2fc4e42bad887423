"""Confirming and correcting a batch's results."""

from contextlib import suppress
from typing import Annotated, Literal

import anyio
from cyclopts import Parameter

import roundtable
from roundtable.cli.opening import AnyRoundtable, engine_of, opened
from roundtable.cli.options import DEFAULTS, Options, Out
from roundtable.cli.output import Output
from roundtable.cli.text import styled
from roundtable.cli.views.layout import Facts
from roundtable.domain import inputs
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.text import counted


async def review(
    batch: str,
    /,
    *,
    order: Annotated[Literal["random", "least-sure"], Parameter(metavar="CHOICE")] = "random",
    limit: Annotated[int | None, Parameter(metavar="N")] = None,
    options: Options = DEFAULTS,
    out: Out,
) -> None:
    """Confirm or correct a batch's results, with one key for a row.

    Args:
        batch: A batch's name, or its output file.
        order: By default a random sample, which a calibration needs. The least sure rows have the most mistakes.
        limit: Stop after so many rows.
    """
    from roundtable.cli.reviewing import ReviewSitting  # Slow to import, and --help has no need of it.

    if limit is not None:
        inputs.whole_number("--limit", limit, 1, 10**9)
    if not out.can_ask:
        raise InvalidInputError("Reviewing needs a terminal. Without one, type into the output's rt_correction.")
    out.next_step = options.hints.to("To list the batches", "batches")
    async with opened(options, out) as rt:
        await _update_output(rt, batch, out)
        out.next_step = options.hints.to("Your reviews are kept. To go on", "review", batch, "--order", order)
        sitting = ReviewSitting(rt, batch, "random" if order == "random" else "least_sure", limit, out)
        try:
            with suppress(EOFError):
                await sitting.run()
        finally:
            with anyio.CancelScope(shield=True):
                queue = await sitting.release()
                await _update_output(rt, batch, out)
    counts = ", ".join(f"{sitting.counts[outcome]:,} {outcome}" for outcome in ("confirmed", "corrected", "skipped"))
    in_all = f"{counted(queue.reviewed, 'row')} reviewed, and {queue.left:,} not"
    out.stdout.print("", Facts([("Now", counts), ("In all", in_all)]))
    steps = [options.hints.to("To learn from a random sample which rows to trust", "calibrate", batch)]
    out.suggest("", *(steps if order == "random" else ()), options.hints.to("For a report", "report", batch))


async def _update_output(rt: AnyRoundtable, batch: str, out: Output) -> None:
    """A server's batch has no file here, and gives its results anew each time."""
    from roundtable.batch.report_rows import name_of
    from roundtable.batch.reviewing import update_output

    if isinstance(rt, roundtable.Roundtable):
        engine = engine_of(rt)
        warnings = await update_output(engine, await name_of(engine, batch))
        out.inform(*(styled(warning, style="yellow") for warning in warnings))
