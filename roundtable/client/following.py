"""Following one run until it waits or ends."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from roundtable.client import wire
from roundtable.client.drafts import Drafts, mismatch
from roundtable.client.link import Link
from roundtable.client.stream import stream
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.events import Event
from roundtable.domain.limits import HTTP_PAGE
from roundtable.domain.runs import WORKING, Run

_STOPS = ("run.waiting", "run.succeeded", "run.failed", "run.cancelled")


def path_of(run_id: str, *rest: str) -> str:
    return "/".join(["runs", wire.segment("run", run_id), *rest])


async def current(link: Link, run_id: str) -> Run:
    return await link.get(Run, path_of(run_id))


async def history(link: Link, run_id: str, after: int, until: int) -> AsyncGenerator[Event]:
    if after < until:
        async with aclosing(link.each(Event, path_of(run_id, "history"), {"after": after, "limit": HTTP_PAGE})) as all_:
            async for event in all_:
                if (event.seq or 0) > until:
                    return
                yield event


async def settle(link: Link, run: Run) -> Run:
    """Only the run itself says that it is over, never the end of a stream."""
    while run.status in WORKING:
        async with aclosing(stream(link, path_of(run.id, "events"), run.last_seq)) as events:
            async for event in events:
                if _may_stop(event):
                    break
        run = await current(link, run.id)
    return run


async def settle_within(link: Link, run: Run, seconds: float | None) -> Run:
    if not isinstance(seconds, int | float | None):
        raise InvalidInputError("timeout must be a number of seconds, or None.")
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            return await settle(link, run)
    return await current(link, run.id)


async def follow(link: Link, run: Run, after: int) -> AsyncGenerator[Event]:
    drafts = Drafts()
    async with aclosing(_as_they_come(link, run, min(after, run.last_seq))) as events:
        async for event in events:
            for shown in drafts.see(event):
                if shown.seq is None or shown.seq > after:
                    yield shown


async def _as_they_come(link: Link, run: Run, after: int) -> AsyncGenerator[Event]:
    """What a stream skips is read from the run's history, so no stored event is ever missing."""
    while True:
        async for event in history(link, run.id, after, run.last_seq):
            yield event
        if run.status not in WORKING:
            return
        after = run.last_seq
        async with aclosing(stream(link, path_of(run.id, "events"), after)) as events:
            async for event in events:
                if not _skips_stored(event):
                    after = event.seq or after
                    yield event
                if _may_stop(event):
                    break
        if (run := await current(link, run.id)).last_seq < after:
            raise mismatch(f"the run ends at event {run.last_seq}, and event {after} was shown")


def _may_stop(event: Event) -> bool:
    return _skips_stored(event) or (event.type in _STOPS and not event.scope)


def _skips_stored(event: Event) -> bool:
    return event.type == "stream.gap" and "cursor" in event.data
