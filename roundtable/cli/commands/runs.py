"""Commands that start a run, move it on, or stop it."""

from contextlib import nullcontext
from typing import Annotated

from cyclopts import Group, Parameter

from roundtable.cli import keyboard
from roundtable.cli.following import KEPT, drive
from roundtable.cli.opening import (
    AnyRoundtable,
    NoDatabaseError,
    models_of,
    opened,
    remote,
    resume_to_drive,
    start_to_drive,
)
from roundtable.cli.options import (
    DEFAULTS,
    Detach,
    Id,
    Model,
    Options,
    Out,
    Prose,
    TableName,
    expected_file,
    json_value,
    repeatable,
)
from roundtable.cli.output import Output
from roundtable.cli.progress import watcher_for
from roundtable.cli.text import one_line, styled
from roundtable.cli.views.layout import SHORT_ID
from roundtable.domain.errors import ConflictError, InvalidInputError, NotFoundError
from roundtable.domain.runs import WORKING, Run
from roundtable.domain.text import counted, excerpt
from roundtable.report.wording import what_ran

_WORK = Parameter(group=Group("Sources and tools", sort_key=0))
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
    table: TableName = None,
    model: Model = None,
    request_id: Id = None,
    session: Id = None,
    force_panel: bool = False,
    detach: Detach = False,
    max_cost: Annotated[float | None, Parameter(metavar="USD")] = None,
    max_tokens: Annotated[int | None, Parameter(metavar="N")] = None,
    source: Annotated[list[str] | None, repeatable("PATH"), _WORK] = None,
    attach: Annotated[list[str] | None, repeatable("PATH"), _WORK] = None,
    workspace: Annotated[str | None, Parameter(metavar="DIR"), _WORK] = None,
    expect_file: Annotated[list[str] | None, repeatable("PATH[::TEXT]"), _WORK] = None,
    code: Annotated[bool, _WORK] = False,
    task_type: Annotated[str | None, Parameter(metavar="NAME"), _WORK] = None,
    context: Annotated[str | None, Parameter(metavar="JSON"), _WORK] = None,
    options: Options = DEFAULTS,
    out: Out,
) -> int:
    """Put a task before a table, and print its answer.

    Args:
        task: The question or task. With -, it is read from stdin.
        table: A table's file, or a built-in one such as default, research or extract. A session keeps its last table.
        request_id: Your name for this request. Repeating it gives the same run, and costs nothing more.
        session: Ask a follow-up in this session.
        force_panel: Seat everyone, even if the manager could answer alone.
        max_cost: Stop and ask before the run could cost more than this.
        max_tokens: The same in tokens, for models with no known price.
        source: A file, folder or URL to search and quote. It may be repeated.
        attach: An image or a PDF for the models to look at. It may be repeated.
        workspace: The folder in which seats read and write files and run commands.
        expect_file: Fail unless the workspace has this file in the end, with TEXT in it. It may be repeated.
        code: This is a code task, for the table's [code] program, or else for seats with the workspace tools.
        task_type: Your label for the task, such as bugfix. The code program is told it.
        context: Data for your Python tools. No model sees it.
    """
    tool_context = json_value("--context", context)
    if task == "-":
        task = keyboard.read_all()

    files = [*(source or ()), *(attach or ())]

    async def start() -> Run:
        reading = (
            watcher_for(out).busy(f"Reading {_named(files, 'file' if attach else 'source')}")
            if files
            else nullcontext()
        )
        async with reading:
            started = await start_to_drive(
                rt,
                table,
                task,
                model=model,
                request_id=request_id,
                session_id=session,
                force_panel=force_panel,
                max_cost_usd=max_cost,
                max_total_tokens=max_tokens,
                sources=source,
                attachments=attach,
                workspace=workspace,
                expected_files=[expected_file(text) for text in expect_file or ()],
                context=tool_context,
                kind="code" if code else "general",
                task_type=task_type,
            )
        out.inform(one_line(f"Run {started.id} · {what_ran(started, await models_of(rt, started))}", "dim"))
        return started

    async with opened(options, out, create=session is None, detach=detach) as rt:
        try:
            return await drive(rt, start(), out, options.hints, kept=KEPT, slow=bool(files), detach=detach)
        except ConflictError as error:
            if error.code in ("session_busy", "pause_pending"):
                for active in await rt.runs(session_id=session, status=[*WORKING, "waiting_input"], limit=1):
                    out.next_step = options.hints.to("To go on with that run", "resume", active.id)
            raise


async def resume(run: str | None = None, /, *, detach: Detach = False, options: Options = DEFAULTS, out: Out) -> int:
    """Go on with a run that was interrupted, has failed or is waiting.

    Args:
        run: The run's id. By default the latest such run.
    """
    try:
        async with opened(options, out, detach=detach) as rt:
            run_id = await _latest_unfinished(rt, out) if run is None else run
            return await drive(rt, resume_to_drive(rt, run_id), out, options.hints, kept=KEPT, detach=detach)
    except NoDatabaseError as error:
        raise NotFoundError(f"There is nothing to resume. {error.message}") from None


async def cancel(
    run: str | None = None,
    /,
    *,
    batch: Annotated[str | None, Parameter(metavar="NAME")] = None,
    options: Options = DEFAULTS,
    out: Out,
) -> None:
    """Stop a run for good, in whichever process it is.

    Args:
        run: The run's id.
        batch: Stop this batch on a server instead. It starts no more rows until you send it again.
    """
    if batch is not None and run is None:
        return await _stop_batch(batch, options, out)
    if run is None or batch is not None:
        raise InvalidInputError("Give either a run's id, or --batch with a batch's name.")
    async with opened(options, out) as rt:
        ended = await rt.cancel(run)
    news = "is cancelled. Its finished turns are kept" if ended.status == "cancelled" else f"had already {ended.status}"
    return out.result(ended, styled(f"Run {ended.id} {news}."))


async def _stop_batch(name: str, options: Options, out: Output) -> None:
    if not (server := remote(options)):
        raise InvalidInputError("--batch is for a batch on a server, so give --url. Any other stops with its command.")
    async with server:
        batch = await server._stop_batch(name)
    stopped = "is stopped. Rows that have begun go on. For the others, run its `batch` command again"
    news = stopped if batch.summary.stopped else "has no more rows to start"
    out.result(batch.summary, styled(f"The batch {batch.name} {news}."))


def _named(files: list[str], noun: str) -> str:
    return excerpt(files[0], 80) if len(files) == 1 else counted(len(files), noun)


async def _latest_unfinished(rt: AnyRoundtable, out: Output) -> str:
    for latest in await rt.runs(status=list(_RESUMABLE), limit=1):
        out.inform(styled(f"Resuming run {latest.id}, which {_RESUMABLE[latest.status]}: {excerpt(latest.task, 80)}"))
        return latest.id
    raise NotFoundError("There is nothing to resume: no run is interrupted, failed or waiting.")


async def fork(
    run: str,
    /,
    *,
    round: Annotated[int | None, Parameter(metavar="N")] = None,  # noqa: A002
    pause: Id = None,
    key: Annotated[str | None, Prose, Parameter(metavar="KEY")] = None,
    answer: Annotated[str | None, Prose, Parameter(metavar="TEXT")] = None,
    note: Annotated[str | None, Prose, Parameter(metavar="TEXT")] = None,
    model: Model = None,
    table: TableName = None,
    options: Options = DEFAULTS,
    out: Out,
) -> int:
    """Start a new run from a round or a question of another, and pay only from there.

    Args:
        run: The id of the run to start from. It is not changed.
        round: Start from this round, by default the first.
        pause: Start from this question.
        key: Start from the call of a flow that has this key.
        answer: Another answer to that question. If the run asked only one, --pause is not needed.
        note: A note that every agent reads from that point on.
        table: Go on with this table.
    """

    async def start() -> Run:
        new = await rt.fork(
            run, round=round, pause_id=pause, answer=answer, table=table, model=model, key=key, note=note
        )
        parent = (new.forked_from or run)[:SHORT_ID]
        out.inform(one_line(f"Run {new.id} · fork of {parent} · {what_ran(new, await models_of(rt, new))}", "dim"))
        return new

    async with opened(options, out) as rt:
        return await drive(rt, start(), out, options.hints, kept=KEPT)


async def interject(run: str, text: Annotated[str, Prose], /, *, options: Options = DEFAULTS, out: Out) -> None:
    """Give the manager of an unfinished run a note, in whichever process the run is.

    Args:
        run: The run's id.
        text: The note. It is read from the run's next step on.
    """
    async with opened(options, out) as rt:
        stored = await rt.interject(run, text)
    out.result(stored, styled(f"The note is stored. Run {stored.id} reads it from its next step on."))
