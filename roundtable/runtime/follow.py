"""Following a run: its stored events and its live ones, in the order that they happened."""

import asyncio
from collections.abc import AsyncGenerator

from roundtable.domain.events import Event
from roundtable.runtime.driver import Driver
from roundtable.runtime.queries import stored_events
from roundtable_store.runs import RunRow


async def follow(driver: Driver, row: RunRow, after: int) -> AsyncGenerator[Event]:
    """Drives the run as `settle` does, and ends when the run waits or ends."""
    store = driver.services.store
    with driver.services.hub.watch(row, live=True) as watch:
        # Read again now that the watch is set, so that no commit falls between the two.
        row = await store.runs.get(row.head.pk)
        watch.unread.appendleft(row.head.last_seq)
        settling = asyncio.create_task(driver.settle(row))
        settling.add_done_callback(lambda _: watch.stirred.set())
        try:
            while watch.unread or not settling.done():
                if not watch.unread:
                    watch.stirred.clear()
                    await watch.stirred.wait()
                elif isinstance(item := watch.unread.popleft(), Event):
                    yield item
                else:
                    async for event in stored_events(store, row, after, item):
                        yield event
                    after = max(after, item)
            async for event in stored_events(store, row, after, settling.result().last_seq):
                yield event
        finally:
            settling.cancel()
            await asyncio.gather(settling, return_exceptions=True)
