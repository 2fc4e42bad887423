"""What a server keeps while it runs, and its work in the background."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from fastapi import Request

from roundtable.api import Roundtable
from roundtable.batch.served.desk import Desk
from roundtable.domain.access import Principal
from roundtable.runtime.serving.catalog import Catalog
from roundtable.runtime.serving.inbox_feed import InboxFeed
from roundtable.runtime.serving.streams import Streams
from roundtable.server.limits import Limits, RequestRate
from roundtable.server.open_streams import OpenStreams
from roundtable.server.webhooks import courier
from roundtable.server.webhooks.endpoint import Endpoint

Authenticate = Callable[[Request], Awaitable[Principal | None]]

logger = logging.getLogger("roundtable")


@dataclass(frozen=True, kw_only=True)
class Settings:
    catalog: Catalog
    limits: Limits
    authenticate: Authenticate | None
    origins: Collection[str]
    # How many runs its own worker takes at once. With 0 it has none.
    concurrency: int
    webhooks: Sequence[Endpoint]


class Service:
    """It starts with its application or, since a mounted one is not told of that, at the first request."""

    def __init__(self, rt: Roundtable, settings: Settings) -> None:
        self.rt, self.settings, self.catalog = rt, settings, settings.catalog
        self.rate = RequestRate(settings.limits.requests_per_minute)
        self.open_streams = OpenStreams(settings.limits)
        self._tasks: list[asyncio.Task[None]] = []
        self._starting = asyncio.Lock()
        self._closing: AsyncExitStack | None = None

    @property
    def is_healthy(self) -> bool:
        return not any(task.done() for task in self._tasks)

    @asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        await self.start()
        try:
            yield
        finally:
            await self.stop()

    async def start(self) -> None:
        async with self._starting:
            if self._closing is not None:
                return
            for endpoint in self.settings.webhooks:
                await endpoint.check()
            closing = AsyncExitStack()
            if self.rt._host.driver is None:  # One that is open is its owner's to close.
                await closing.enter_async_context(self.rt)
            async with self.rt._host.open() as driver:
                self.driver, self.services, self.store = driver, driver.services, driver.services.store
            await self._start_webhooks()
            self.streams, self.inbox = Streams(self.services), InboxFeed(self.services)
            self.desk = Desk(self.services, self.catalog)
            self.open_streams.is_closed = False
            closing.push_async_callback(self.inbox.close)
            self._keep(self.open_streams.end_those_of_revoked_keys(self.services))
            self._keep(self.desk.attendant.serve())
            if self.settings.concurrency and driver.drives:
                self._keep(self.rt.work(concurrency=self.settings.concurrency))
            self._closing = closing

    async def stop(self) -> None:
        """The worker lets its calls in flight finish, for a bounded time."""
        self.open_streams.close()
        tasks, self._tasks = self._tasks, []
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        closing, self._closing = self._closing, None
        if closing:
            await closing.aclose()

    async def _start_webhooks(self) -> None:
        """Before the worker, so that they miss none of its events."""
        if endpoints := self.settings.webhooks:
            await courier.register(self.services, endpoints)
            self._keep(courier.stay_registered(self.services, endpoints))
            for endpoint in endpoints:
                self._keep(courier.Courier(self.services, endpoint).serve())

    def _keep(self, work: Coroutine[Any, Any, None]) -> None:
        def report(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                logger.error("The server's background work has stopped.", exc_info=error)

        self._tasks.append(task := asyncio.create_task(work, name="roundtable-server"))
        task.add_done_callback(report)
