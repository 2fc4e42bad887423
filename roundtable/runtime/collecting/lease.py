"""One collector for each model, however many processes share the database."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from roundtable.runtime import leases
from roundtable.runtime.services import Services
from roundtable_store import StoreError
from roundtable_store.deferred import CollectorRow
from roundtable_store.errors import LeaseLostError
from roundtable_store.transaction import Transaction

T = TypeVar("T")


class CollectorLease:
    def __init__(self, services: Services, collector: str) -> None:
        self.collector = collector
        self._owner = services.owner
        self._store = services.store

    def is_free(self, row: CollectorRow, now: float) -> bool:
        owner = row.owner
        return (
            owner is None
            or owner == self._owner.id
            or leases.has_lapsed(row.heartbeat_at, now)
            or self._owner.is_dead(owner)
        )

    async def take(self) -> bool:
        self._owner.acquire()
        collectors = self._store.collectors

        async def change(tx: Transaction) -> bool:
            if is_free := self.is_free(await collectors.lock(tx, self.collector), tx.now):
                # What stopped the last owner, such as an empty quota, may have been put right.
                await collectors.update(tx, self.collector, owner=self._owner.id, heartbeat_at=tx.now, problem=None)
            return is_free

        return await self._store.writer.write(change)

    async def write(self, change: Callable[[Transaction], Awaitable[T]]) -> T:
        """Commit a change as the collector. Raises `LeaseLostError` if another process has taken over."""

        async def fenced(tx: Transaction) -> T:
            if (await self._store.collectors.lock(tx, self.collector)).owner != self._owner.id:
                raise LeaseLostError
            return await change(tx)

        return await self._store.writer.write(fenced)

    async def update(self, **values: Any) -> None:
        await self.write(lambda tx: self._store.collectors.update(tx, self.collector, heartbeat_at=tx.now, **values))

    async def keep(self) -> None:
        """Renew it, until cancelled."""
        while True:
            await asyncio.sleep(leases.HEARTBEAT_SECONDS)
            with suppress(StoreError):  # The collector's own next write reports it.
                await self.update()

    async def release(self) -> None:
        with suppress(StoreError):
            await self.update(owner=None)
