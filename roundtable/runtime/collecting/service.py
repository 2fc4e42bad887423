"""Running the collectors that have work and that no other process runs."""

import asyncio
from collections import defaultdict
from contextlib import suppress

import anyio

from roundtable.domain.errors import RoundtableError
from roundtable.domain.table import ModelConfig
from roundtable.models.batch_api import batch_api_of
from roundtable.models.registry import Endpoint
from roundtable.runtime.collecting.collector import Collector
from roundtable.runtime.collecting.lease import CollectorLease
from roundtable.runtime.collecting.packing import QueueLimit
from roundtable.runtime.services import Services
from roundtable.telemetry.logs import logger
from roundtable_store import StoreError
from roundtable_store.deferred import CollectorRow
from roundtable_store.errors import LeaseLostError

STEP_SECONDS = 0.25
_LOOK_SECONDS = 0.5
_AFTER_ERROR_SECONDS = 5.0
_TIDY_SECONDS = 10.0


class Collecting:
    """Whoever waits for a deferred call calls `start`, as often as it likes. It then goes on while there is work."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store
        self._looking: asyncio.Task[None] | None = None
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._limits = defaultdict[str, QueueLimit](QueueLimit)
        # The collectors whose models this process cannot use.
        self._unable: set[str] = set()
        self._is_closed = False

    def start(self) -> None:
        if not self._is_closed and (self._looking is None or self._looking.done()):
            self._looking = asyncio.create_task(self._look(), name="roundtable-collecting")

    async def start_if_needed(self) -> None:
        if await self._store.collectors.with_work():
            self.start()

    async def tidy(self) -> None:
        """Give the collectors a moment to cancel the batches that nobody wants, and to delete files."""
        with anyio.move_on_after(_TIDY_SECONDS), suppress(StoreError):
            while await self._store.collectors.with_unwanted_submissions() - self._unable:
                self.start()
                await asyncio.sleep(STEP_SECONDS / 5)

    async def close(self) -> None:
        if self._looking:
            await self.tidy()
        self._is_closed = True
        await _stop(*filter(None, [self._looking]))
        await _stop(*self._tasks.values())

    async def _look(self) -> None:
        while True:
            with suppress(StoreError):  # The next look makes up for it.
                rows = {row.id: row for row in await self._store.collectors.with_work()}
                ended = [one for one, task in self._tasks.items() if task.done() or one not in rows]
                await _stop(*(self._tasks[one] for one in ended))
                self._tasks = {one: task for one, task in self._tasks.items() if one not in ended}
                if not rows:
                    return
                for row in rows.values():
                    lease = CollectorLease(self._services, row.id)
                    if row.id not in self._tasks and lease.is_free(row, self._store.clock.now()):
                        self._tasks[row.id] = asyncio.create_task(self._serve(row, lease))
            await asyncio.sleep(_LOOK_SECONDS)

    async def _serve(self, row: CollectorRow, lease: CollectorLease) -> None:
        if not (endpoint := await self._endpoint(row)):
            await asyncio.sleep(_AFTER_ERROR_SECONDS)
            return
        keeping = asyncio.create_task(lease.keep())
        try:
            if await lease.take():
                collector = Collector(self._store, row, endpoint, lease, self._limits[row.id])
                while True:
                    await _step(collector, row.model)
        except StoreError as error:
            logger.info("Stopped collecting for %s. %s", row.model, error)
        finally:
            keeping.cancel()
            await asyncio.shield(lease.release())

    async def _endpoint(self, row: CollectorRow) -> Endpoint | None:
        try:
            endpoint = await self._services.models.endpoint(row.model, {row.model: ModelConfig(**row.config)})
            batch_api_of(endpoint)
        except RoundtableError as error:
            if row.id not in self._unable:
                logger.warning("Leaving the deferred calls to %s to another process. %s", row.model, error.message)
            self._unable.add(row.id)
            return None
        self._unable.discard(row.id)
        return endpoint


async def _step(collector: Collector, model: str) -> None:
    try:
        await collector.step()
    except LeaseLostError:
        raise
    except Exception as error:  # Such as a full disk, or a reply that lacks a field. All that matters is stored.
        is_expected = isinstance(error, StoreError | OSError)
        logger.error("Could not collect for %s, and will try again: %r", model, error, exc_info=not is_expected)
        await asyncio.sleep(_AFTER_ERROR_SECONDS)
    await asyncio.sleep(STEP_SECONDS)


async def _stop(*tasks: asyncio.Task[None]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
