"""Following a run: its stored events and its live ones, in the order that they happened."""

import asyncio
from collections.abc import AsyncGenerator
from functools import partial

from roundtable.domain.events import Event
from roundtable.runtime.driver import Driver
from roundtable.runtime.live.reading import Reading
from roundtable.runtime.queries import stored_events
from roundtable_store.runs import RunRow


async def follow(driver: Driver, row: RunRow, after: int) -> AsyncGenerator[Event]:
    """Drives the run as `settle` does, and ends when the run waits or ends."""
    store, hub = driver.services.store, driver.services.hub
    with hub.watch(row.head.session_pk, row.head.last_seq, live=True) as watch:
        reading = Reading(hub, watch, partial(stored_events, store, row), after, row.head.id)
        watch.unread.appendleft(row.head.last_seq)
        settling = asyncio.create_task(driver.settle(row))
        settling.add_done_callback(lambda _: watch.stirred.set())
        try:
            while True:
                async for event in reading.unread():
                    yield event
                if settling.done():
                    break
                await watch.stirred.wait()
            async for event in reading.stored(settling.result().last_seq):
                yield event
        finally:
            settling.cancel()
            await asyncio.gather(settling, return_exceptions=True)
