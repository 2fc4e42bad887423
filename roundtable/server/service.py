"""What a server keeps while it runs, and its work in the background."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import anyio
from fastapi import Request

from roundtable.batch.served.service import BatchService
from roundtable.domain.access import Principal
from roundtable.doors.operations import Doors
from roundtable.runtime.engine import Engine
from roundtable.runtime.service.catalog import Catalog
from roundtable.runtime.service.inbox_feed import InboxFeed
from roundtable.runtime.service.streams import Streams
from roundtable.runtime.workers.pool import WorkerOptions
from roundtable.server.limits import Limits, RequestRate
from roundtable.server.mcp import McpEndpoint
from roundtable.server.open_streams import OpenStreams
from roundtable.server.webhooks import sender
from roundtable.server.webhooks.endpoint import Endpoint
from roundtable.telemetry.logs import logger

Authenticate = Callable[[Request], Awaitable[Principal | None]]


@dataclass(kw_only=True, eq=False)
class Service:
    """A running server. It starts with its application or, since a mounted one is not told, at the first request."""

    engine: Engine
    catalog: Catalog
    limits: Limits
    authenticate: Authenticate | None
    origins: Collection[str]
    # How many runs its own worker takes at once. With 0 it has none.
    concurrency: int
    webhooks: Sequence[Endpoint]

    def __post_init__(self) -> None:
        self.rate = RequestRate(self.limits.requests_per_minute)
        self.open_streams = OpenStreams(self.limits)
        self.doors = Doors(
            engine=self.engine,
            catalog=self.catalog,
            quota_bytes=self.limits.stored_bytes_per_user,
            has_worker=bool(self.concurrency),
            drives=False,
        )
        self.is_healthy = True
        self._starting = asyncio.Lock()
        self._closing: AsyncExitStack | None = None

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
            for endpoint in self.webhooks:
                await endpoint.check()
            closing = AsyncExitStack()
            if not self.engine.is_open:  # One that is open is its owner's to close.
                self.engine.is_closed = False
                closing.push_async_callback(self.engine.close)
            async with self.engine.open() as self.store:
                self.services = self.engine.services
            if self.webhooks:  # Before the worker starts, so that they miss none of its events.
                await sender.register(self.services, self.webhooks)
            self.streams = Streams(self.services)
            self.inbox = InboxFeed(self.services)
            self.batches = BatchService(self.engine, self.catalog, self.limits.stored_bytes_per_user)
            self.open_streams.is_closed = False
            self.is_healthy = True
            closing.push_async_callback(self.inbox.close)
            self.mcp = McpEndpoint(self.doors, self.limits.body_bytes)
            closing.push_async_callback(self.mcp.close)
            # A task of its own, since the request that starts a mounted server ends long before it.
            background = asyncio.create_task(self._work_in_background(), name="roundtable-server")
            closing.push_async_callback(asyncio.wait, [background])
            closing.callback(background.cancel)
            self._closing = closing

    async def stop(self) -> None:
        """End the streams and the background work. The worker lets its calls in flight finish, for a bounded time."""
        self.open_streams.close()
        closing = self._closing
        self._closing = None
        if closing:
            await closing.aclose()

    async def _work_in_background(self) -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(self._watched, self.open_streams.end_those_of_revoked_keys, self.services)
            group.start_soon(self._watched, self.batches.scheduler.serve)
            if self.concurrency and self.engine.drives:
                group.start_soon(self._watched, self.engine.work, WorkerOptions(self.concurrency))
            if self.webhooks:
                group.start_soon(self._watched, sender.stay_registered, self.services, self.webhooks)
            for endpoint in self.webhooks:
                group.start_soon(self._watched, sender.WebhookSender(self.services, endpoint).serve)

    async def _watched(self, work: Callable[..., Awaitable[None]], *arguments: object) -> None:
        """Do work that should never end. If it does, the rest goes on, and the health check fails."""
        try:
            await work(*arguments)
        except Exception:
            logger.exception("The server's background work has stopped.")
        self.is_healthy = False
