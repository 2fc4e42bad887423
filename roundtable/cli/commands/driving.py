"""Commands that start a run, move it on, or stop it."""

from typing import Annotated

from cyclopts import Parameter

import roundtable
from roundtable.cli import keyboard, status
from roundtable.cli.following import drive
from roundtable.cli.opening import NoDatabaseError, hints_for, opened
from roundtable.cli.options import DEFAULTS, Model, Options, Out, Prose
from roundtable.cli.output import Output
from roundtable.cli.text import one_line, styled
from roundtable.domain.errors import ConflictError, InvalidInputError, NotFoundError
from roundtable.domain.runs import WORKING, Run
from roundtable.domain.text import excerpt

_KEPT = "The run is kept, with its finished turns."
_RESUMABLE = {
    "queued": "was interrupted",
    "running": "has not finished",
    "failed": "failed",
    "waiting_input": "is waiting",
}


async def run(
    task: Annotated[str, Prose],
    /,
    *,
    table: Annotated[str | None, Parameter(metavar="FILE|NAME")] = None,
    model: Model = None,
    request_id: Annotated[str | None, Parameter(metavar="ID")] = None,
    session: Annotated[str | None, Parameter(metavar="ID")] = None,
    force_panel: bool = False,
    options: Options = DEFAULTS,
    out: Out,
) -> int:
    """Put a task before a table, and print its answer.

    Args:
        task: The question or task. With -, it is read from stdin.
        table: A table's file, or default, decision, review or solver. A session keeps its last table.
        request_id: Your name for this request. Repeating it gives the same run, and costs nothing more.
        session: Ask a follow-up in this session.
        force_panel: Seat everyone, even if the manager could answer alone.
    """
    if task == "-":
        task = keyboard.read_all()

    async def start() -> Run:
        started = await rt._start_checked(
            table, task, model=model, request_id=request_id, session_id=session, force_panel=force_panel
        )
        out.note(one_line(f"Run {started.id} · table {started.table} · {started.model}", "dim"))
        return started

    async with opened(options, out, create=session is None) as rt:
        try:
            return await drive(rt, start(), out, hints_for(options), kept=_KEPT)
        except ConflictError as error:
            if error.code in ("session_busy", "pause_pending"):
                for active in await rt.runs(session_id=session, status=[*WORKING, "waiting_input"], limit=1):
                    out.way_on = hints_for(options).to("To go on with that run", "resume", active.id)
            raise


async def answer(
    pause: str,
    text: Annotated[str | None, Prose] = None,
    /,
    *,
    decline: bool = False,
    options: Options = DEFAULTS,
    out: Out,
) -> int:
    """Answer a run's question, and go on with the run.

    Args:
        pause: The question's id, as inbox shows it.
        text: Your answer.
        decline: Give no answer, and go on with the assumption.
    """
    if decline == (text is not None):
        raise InvalidInputError("Give either your answer, or --decline to go on with the assumption.")
    hints = hints_for(options)

    async def store() -> Run:
        try:
            return (await rt.answer(pause, text, action="decline" if decline else "accept")).run
        except (NotFoundError, ConflictError) as error:
            is_late = error.code == "pause_expired"
            out.way_on = (
                hints.to("To find its run", "runs")
                if is_late
                else hints.to("To see the open questions", "inbox")
            )
            raise

    async with opened(options, out) as rt:
        return await drive(rt, store(), out, hints, kept="Your answer is stored.")


async def resume(run: str | None = None, /, *, options: Options = DEFAULTS, out: Out) -> int:
    """Go on with a run that was interrupted, has failed or is waiting.

    Args:
        run: The run's id. By default the latest such run.
    """
    try:
        async with opened(options, out) as rt:
            run_id = await _latest_unfinished(rt, out) if run is None else run
            return await drive(rt, rt._requeue(run_id), out, hints_for(options), kept=_KEPT)
    except NoDatabaseError as error:
        raise NotFoundError(f"There is nothing to resume. {error.message}") from None


async def cancel(run: str, /, *, options: Options = DEFAULTS, out: Out) -> int:
    """Stop a run for good, in whichever process it is.

    Args:
        run: The run's id.
    """
    async with opened(options, out) as rt:
        ended = await rt.cancel(run)
    news = (
        "is cancelled. Its finished turns are kept"
        if ended.status == "cancelled"
        else f"had already {ended.status}"
    )
    out.result(ended, styled(f"Run {ended.id} {news}."))
    return status.DONE


async def _latest_unfinished(rt: "roundtable.Roundtable", out: Output) -> str:
    for latest in await rt.runs(status=list(_RESUMABLE), limit=1):
        out.note(
            styled(f"Resuming run {latest.id}, which {_RESUMABLE[latest.status]}: {excerpt(latest.task, 80)}")
        )
        return latest.id
    raise NotFoundError("There is nothing to resume: no run is interrupted, failed or waiting.")
