"""Driving a run until it ends or needs someone who is not here, and showing how it goes."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import cast

from roundtable.cli import status
from roundtable.cli.asking import ask
from roundtable.cli.hints import Hints
from roundtable.cli.opening import AnyRoundtable, is_remote
from roundtable.cli.output import Output
from roundtable.cli.progress import watcher_for
from roundtable.cli.stopping import to_the_end
from roundtable.cli.views.outcome import same_table, tell_detached, tell_outcome
from roundtable.domain.errors import SetupError
from roundtable.domain.events import Event
from roundtable.domain.runs import WORKING, Run

KEPT = "The run is kept, with its finished turns."

_POLL_SECONDS = 0.2
_EXIT = {"succeeded": status.DONE, "waiting_input": status.WAITING}


async def drive(
    rt: AnyRoundtable,
    storing: Awaitable[Run],
    out: Output,
    hints: Hints,
    *,
    kept: str,
    slow: bool = False,
    detach: bool = False,
    tell: Callable[[Run, Output, Hints], None] = tell_outcome,
) -> int:
    """Store something, work on its run, print the outcome, and return the exit status.

    `kept` tells the user what is safe, should the work stop early. A signal waits for the storing,
    unless that is `slow`. With `detach` it only stores.
    """

    async def store() -> Run:
        run = await storing
        purpose = "The server goes on with the run. To watch it" if hints.url else f"{kept} To go on"
        out.next_step = hints.to(purpose, "resume", run.id)
        return run

    run = await (store() if slow else to_the_end(store()))
    if detach:
        out.next_step = None
        tell_detached(run, out, hints)
        return status.DONE
    try:
        run = await _work(rt, run, out)
    except SetupError as error:
        also = "" if hints.app else " (with --app, if the run's models or tools are in Python)"
        advice = " ".join(filter(None, [kept, same_table(run, error.code), "Once this is fixed, go on"]))
        out.next_step = hints.to(advice + also, "resume", run.id)
        raise
    out.next_step = None
    tell(run, out, hints)
    return _EXIT.get(run.status, status.FAILED)


async def _work(rt: AnyRoundtable, run: Run, out: Output) -> Run:
    while True:
        if run.status in WORKING:
            await _watch(rt, run, out)
        elif not (run.pauses and out.can_ask and await ask(rt, run.pauses[0], out)):
            return run
        run = await rt.get(run.id)


async def _watch(rt: AnyRoundtable, run: Run, out: Output) -> None:
    watcher = watcher_for(out)
    async for event in rt.events(run.id):
        if event.seq is not None and event.seq <= run.last_seq:
            watcher.recall(event)
    # Following makes the models stream. That is of use at a terminal, and is how a download is reported.
    if watcher.shows_text or run.model.partition(":")[0] == "local":
        events = rt.events(run.id, after=run.last_seq, follow=True)
    else:
        events = follow_stored(rt, run.id, run.last_seq)
    async with watcher.showing(), closing(events):
        async for event in events:
            watcher.see(event)


async def follow_stored(rt: AnyRoundtable, run_id: str, after: int) -> AsyncIterator[Event]:
    """Like following the run's events, but without the live ones, so that no model has to stream."""
    if is_remote(rt):  # A server's models stream anyway.
        async with closing(rt.events(run_id, after=after, follow=True)) as events:
            async for event in events:
                if event.seq is not None:
                    yield event
        return
    waiting = asyncio.create_task(rt.wait(run_id))
    try:
        while True:
            settled, _ = await asyncio.wait([waiting], timeout=_POLL_SECONDS)
            async for event in rt.events(run_id, after=after):
                after = event.seq or after
                yield event
            if settled:
                waiting.result()
                return
    finally:
        waiting.cancel()
        await asyncio.gather(waiting, return_exceptions=True)


def closing(events: AsyncIterator[Event]) -> aclosing[AsyncGenerator[Event]]:
    """End the iteration while the Roundtable is still open, whatever cuts it short."""
    return aclosing(cast(AsyncGenerator[Event], events))
