"""Following one run until it waits or ends, over a stream that survives a broken connection."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import httpx2

from roundtable.client import wire
from roundtable.client.api import Api
from roundtable.client.connection import Backoff
from roundtable.client.drafts import Drafts, mismatch
from roundtable.client.problems import bad_response, parsed
from roundtable.domain import inputs
from roundtable.domain.errors import RoundtableError
from roundtable.domain.events import Event
from roundtable.domain.limits import HEARTBEAT_SECONDS, HTTP_PAGE
from roundtable.domain.runs import WORKING, Run

_STOPS = ("run.waiting", "run.succeeded", "run.failed", "run.cancelled")

# A connection that has missed three heartbeats is dead, whatever the operating system thinks.
SILENCE_SECONDS = 3.5 * HEARTBEAT_SECONDS
# One that held for this long was a success, even if nothing happened meanwhile.
_STEADY_SECONDS = 1.0
_EVENT_BYTES = 64_000_000


def path_of(run_id: str, *rest: str) -> str:
    return "/".join(["runs", wire.segment("run", run_id), *rest])


async def current(api: Api, run_id: str) -> Run:
    return await api.get(Run, path_of(run_id))


async def history(api: Api, run_id: str, after: int, until: int) -> AsyncGenerator[Event]:
    if after < until:
        async with aclosing(api.each(Event, path_of(run_id, "history"), {"after": after, "limit": HTTP_PAGE})) as all_:
            async for event in all_:
                if (event.seq or 0) > until:
                    return
                yield event


async def wait_for(api: Api, run: Run) -> Run:
    """Wait until the run waits or ends. Only the run itself says so, never the end of a stream."""
    while run.status in WORKING:
        async with aclosing(stream(api, path_of(run.id, "events"), run.last_seq)) as events:
            async for event in events:
                if _may_stop(event):
                    break
        run = await current(api, run.id)
    return run


async def wait_within(api: Api, run: Run, seconds: float | None) -> Run:
    with suppress(TimeoutError):
        async with asyncio.timeout(inputs.timeout(seconds)):
            return await wait_for(api, run)
    return await current(api, run.id)


async def follow(api: Api, run: Run, after: int) -> AsyncGenerator[Event]:
    drafts = Drafts()
    async with aclosing(_as_they_come(api, run, min(after, run.last_seq))) as events:
        async for event in events:
            for shown in drafts.see(event):
                if shown.seq is None or shown.seq > after:
                    yield shown


async def _as_they_come(api: Api, run: Run, after: int) -> AsyncGenerator[Event]:
    """The run's events as they happen. What a stream skips is read from the history, so no stored one is missing."""
    while True:
        async for event in history(api, run.id, after, run.last_seq):
            yield event
        if run.status not in WORKING:
            return
        after = run.last_seq
        async with aclosing(stream(api, path_of(run.id, "events"), after)) as events:
            async for event in events:
                if not _skips_stored(event):
                    after = event.seq or after
                    yield event
                if _may_stop(event):
                    break
        if (run := await current(api, run.id)).last_seq < after:
            raise mismatch(f"the run ends at event {run.last_seq}, and event {after} was shown")


def _may_stop(event: Event) -> bool:
    return _skips_stored(event) or (event.type in _STOPS and not event.scope)


def _skips_stored(event: Event) -> bool:
    return event.type == "stream.gap" and "cursor" in event.data


async def stream(api: Api, path: str, after: int) -> AsyncGenerator[Event]:
    """Read server-sent events, each stored one once, until the server says that there are no more."""
    backoff = Backoff(api.connection.retry_seconds)
    while (response := await _open(api, path, after, backoff)).status_code != httpx2.codes.NO_CONTENT:
        opened = time.monotonic()
        response.encoding = "utf-8-sig"  # As the standard has it, whatever charset a proxy names.
        try:
            async for frame in httpx2.EventSource(response, _EVENT_BYTES):
                if not frame.data:
                    continue
                event = parsed(Event, frame.data)
                if event.seq is None:
                    after = event.data.get("cursor", after) if event.type == "stream.gap" else after
                    yield event
                elif event.seq > after:
                    after = event.seq
                    backoff.reset()
                    yield event
        except (httpx2.SSEError, httpx2.DecodingError) as error:
            raise bad_response(str(error).rstrip(".")) from None
        except httpx2.TransportError as error:
            opened += SILENCE_SECONDS if isinstance(error, httpx2.ReadTimeout) else 0
        finally:
            await response.aclose()
        api.connection.check_open()
        if time.monotonic() - opened > _STEADY_SECONDS:
            backoff.reset()
        if not await backoff.wait():
            raise _stream_lost("It keeps breaking off.")
    await response.aclose()


async def _open(api: Api, path: str, after: int, backoff: Backoff) -> httpx2.Response:
    headers = {"Accept": "text/event-stream", "Last-Event-ID": str(after)}
    timeout = httpx2.Timeout(api.connection.timeout, read=SILENCE_SECONDS)
    try:
        return await api.send("GET", path, headers=headers, stream=True, backoff=backoff, timeout=timeout)
    except RoundtableError as error:
        raise _stream_lost(error.message) if error.code == "unreachable" else error from None


def _stream_lost(cause: str) -> RoundtableError:
    return RoundtableError(f"The stream of events was lost, and the run may still go on. {cause}", code="stream_lost")
