"""A run's or a session's events for a reader who may be anywhere, and may have been here before."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from functools import partial

from roundtable.domain.access import Principal
from roundtable.domain.events import Event
from roundtable.domain.runs import ENDED
from roundtable.runtime import access, queries
from roundtable.runtime.live.reader import EventReader, gap
from roundtable.runtime.services import Services
from roundtable_store.runs import RunRow

# A reader that is further behind than this is sent to a snapshot. One that starts from nothing gets everything.
MAX_CATCH_UP = 10_000

_FINAL = tuple(f"run.{status}" for status in ENDED)


class Streams:
    """A server's event streams. Readers at the same place share one query, and one that has caught up makes none."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store
        self._reads: dict[tuple[int, int, int], asyncio.Task[list[Event]]] = {}

    async def of_run(self, who: Principal, run_id: str, after: int) -> AsyncGenerator[Event] | None:
        """A run's stream, or None if the run has ended and the reader has it all."""
        row = await access.visible_run(self._store, who, run_id)
        return None if row.head.status in ENDED and after == row.head.last_seq else self.until_the_end(row, after)

    async def of_session(self, who: Principal, session_id: str, after: int) -> AsyncGenerator[Event]:
        session = await access.visible_session(self._store, who, session_id)
        return self._follow(session["pk"], session["id"], after, None)

    async def until_the_end(self, row: RunRow, after: int) -> AsyncGenerator[Event]:
        """A run's events. One that failed and was resumed has a `run.failed` that is not its end."""
        head = row.head
        async with aclosing(self._follow(head.session_pk, row.launch.session_id, after, row)) as events:
            async for event in events:
                yield event
                if event.type in _FINAL and event.seq and event.seq >= head.last_seq:
                    head = (await self._store.runs.get(head.pk)).head
                    if head.last_seq == event.seq:
                        return

    async def _follow(self, session_pk: int, session_id: str, after: int, row: RunRow | None) -> AsyncGenerator[Event]:
        hub = self._services.hub
        run_id = row.head.id if row else None
        progress = await self._store.runs.progress([session_pk])
        latest = progress[0][1] if progress else 0
        # A run's last event is always sent, since that is how its reader knows that it has ended.
        last = row.head.last_seq - 1 if row else latest
        is_ahead = after > (row.head.last_seq if row and row.head.status in ENDED else latest)
        if is_ahead or (after and last - after > MAX_CATCH_UP):
            yield gap(session_id, run_id or "", "cursor_ahead" if is_ahead else "cursor_too_old", cursor=last)
            after = last
        with hub.watch(session_pk, latest, live=True) as watch:
            watch.unread.appendleft(latest)
            reader = EventReader(hub, watch, partial(self._read, session_pk, session_id, row), after, run_id)
            while True:
                async for event in reader.unread():
                    yield event
                await watch.changed.wait()

    async def _read(
        self, session_pk: int, session_id: str, row: RunRow | None, after: int, until: int
    ) -> AsyncIterator[Event]:
        if until - after > queries.EVENTS_PER_READ:
            run_pk = row.head.pk if row else None
            async for event in queries.session_events(self._store, session_pk, session_id, after, until, run_pk):
                yield event
        elif until > after:
            for event in await self._shared(session_pk, session_id, after, until):
                if row is None or event.run_id == row.head.id:
                    yield event

    async def _shared(self, session_pk: int, session_id: str, after: int, until: int) -> list[Event]:
        async def read() -> list[Event]:
            try:
                return [
                    event async for event in queries.session_events(self._store, session_pk, session_id, after, until)
                ]
            finally:
                del self._reads[key]

        if (key := (session_pk, after, until)) not in self._reads:
            self._reads[key] = asyncio.create_task(read())
        return await asyncio.shield(self._reads[key])
