"""Commands that show what is stored. None of them creates a database."""

from typing import Annotated

from cyclopts import Parameter, validators

from roundtable.cli.following import closing, follow_stored
from roundtable.cli.hints import option
from roundtable.cli.opening import listed, models_of, opened
from roundtable.cli.options import DEFAULTS, BatchName, Id, Options, Out, given
from roundtable.cli.text import styled
from roundtable.cli.views import listings
from roundtable.cli.views.narration import log_line
from roundtable.cli.views.outcome import follow_up, heading, outcome
from roundtable.domain import limits
from roundtable.domain.events import Event
from roundtable.domain.runs import WORKING, RunStatus
from roundtable.domain.text import excerpt

Limit = Annotated[int, Parameter(metavar="N", show_default=True, validator=validators.Number(gte=1, lt=limits.PAGE))]


async def show(run: str, /, *, transcript: bool = False, options: Options = DEFAULTS, out: Out) -> None:
    """Print a run: its answer, its question, or why it stopped.

    Args:
        run: The run's id.
        transcript: Also print the whole task, and every turn and tool call.
    """
    async with opened(options, out) as rt:
        found = await rt.get(run)
        models = await models_of(rt, found)
        history = [event async for event in rt.events(found.id)] if transcript else []
    rendered = out.stdout.is_terminal
    # The answer is printed below, so its turn is left out.
    history = [event for event in history if not (found.result and _is_the_answer(event))]
    out.result(
        found,
        heading(found, models, task=found.task if transcript else excerpt(found.task, 400)),
        "",
        *listings.turns(history, rendered=rendered),
        *outcome(found, options.hints, rendered=rendered),
    )
    if found.result:
        out.suggest("", follow_up(found, options.hints))


def _is_the_answer(event: Event) -> bool:
    is_outer_turn = event.type == "turn.completed" and not event.scope
    return is_outer_turn and event.data["stage"] in ("synthesis", "code_task")


async def runs(
    *,
    status: Annotated[list[RunStatus] | None, Parameter(metavar="STATUS")] = None,
    batch: BatchName = None,
    session: Id = None,
    user: Id = None,
    request_id: Id = None,
    limit: Limit = 20,
    after: Id = None,
    options: Options = DEFAULTS,
    out: Out,
) -> None:
    """List runs, the newest first.

    Args:
        status: Only runs with this status. It may be repeated.
        batch: Only runs of this batch.
        session: Only runs of this session.
        user: Only runs of this user.
        request_id: Only runs with this request id.
        limit: The most runs to list.
        after: Start after this run, the last of the page before.
    """
    wanted = given(status=status, batch=batch, session_id=session, user_id=user, request_id=request_id)
    found = await listed(options, out, lambda rt: rt.runs(**wanted, limit=limit + 1, after=after))
    page = found[:limit]
    filters = [
        *option("--status", *status or ()),
        *option("--batch", batch),
        *option("--session", session),
        *option("--user", user),
        *option("--request-id", request_id),
    ]
    nothing = styled("No runs match." if filters or after else "There are no runs.")
    out.result(page, listings.run_table(page, out.stdout.width) if page else nothing)
    if len(found) > limit:
        out.inform(options.hints.to("For more", "runs", *filters, "--limit", str(limit), "--after", page[-1].id))


async def events(
    run: str,
    /,
    *,
    after: Annotated[int, Parameter(metavar="SEQ", validator=validators.Number(gte=0))] = 0,
    follow: bool = False,
    options: Options = DEFAULTS,
    out: Out,
) -> None:
    """List what happened in a run.

    Args:
        run: The run's id.
        after: Only events with a higher number than this.
        follow: Go on until the run waits or ends, and drive it if no other process does.
    """
    seen = []
    async with opened(options, out) as rt:
        found = await rt.get(run)
        if follow and found.status in WORKING:
            out.next_step = options.hints.to("To go on with the run", "resume", found.id)
        stream = follow_stored(rt, found.id, after) if follow else rt.events(found.id, after=after)
        async with closing(stream):
            async for event in stream:
                if out.as_json:
                    seen.append(event)
                else:
                    out.stdout.print(log_line(event))
    out.result(seen)
