"""Workers in the test's own process, and waiting for what they do."""

import asyncio
from contextlib import asynccontextmanager

from tests.support.panel import events_of, table, until

SOLO = table(["ann"], routing=False, vote="number")


@asynccontextmanager
async def working(rt, **terms):
    """Yields the worker's task. Unless `terms` say otherwise, it stops at once."""
    task = asyncio.create_task(rt.work(**{"drain_seconds": 0, **terms}))
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])
    assert task.cancelled() or task.result() is None


async def once(rt, run, **fields):
    """The run, once it has these values. Unlike `wait`, this never drives it."""

    async def matching():
        found = await rt.get(run.id)
        return all(getattr(found, name) == value for name, value in fields.items()) and found

    return await until(matching)


async def told(rt, run, kind, count=1):
    """The run's events of this type, once there are so many."""

    async def enough():
        found = await events_of(rt, run.id, kind)
        return len(found) >= count and found

    return await until(enough)
