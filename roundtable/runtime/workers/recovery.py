"""Freeing the runs whose owners have died or gone silent."""

import asyncio
from collections.abc import Iterable, Sequence
from functools import cache, partial

from roundtable.runtime import ownership
from roundtable.runtime.observing import about
from roundtable.runtime.retries import Retries
from roundtable.runtime.services import Services
from roundtable.telemetry.logs import logger
from roundtable_store.queue import Holding
from roundtable_store.runs import RunRow
from roundtable_store.transaction import Transaction


def suspects(services: Services, holdings: Sequence[Holding]) -> tuple[set[Holding], set[Holding]]:
    """Those whose owners are dead for certain, and the others whose heartbeats are stale."""
    now, is_dead = services.store.clock.now(), cache(services.presence.is_dead)
    dead = {holding for holding in holdings if is_dead(holding.owner or "")}
    return dead, {holding for holding in holdings if ownership.has_lapsed(holding.heartbeat_at, now)} - dead


async def recover(services: Services, run_pks: Iterable[int], retries: Retries) -> list[RunRow]:
    """Queue each run again, or fail it once it is out of attempts, if it is still abandoned as this is written."""
    store = services.store

    async def change(pk: int, tx: Transaction) -> RunRow | None:
        row = await store.queue.lock_if_free(tx, pk)
        if not row or not ownership.is_abandoned(services, row.head, tx.now):
            return None
        retries.after_loss(store, tx, row.head)
        return RunRow(row.head.copy(), row.launch)

    rows = [row for row in await asyncio.gather(*(store.writer.write(partial(change, pk)) for pk in run_pks)) if row]
    for row in rows:
        logger.warning("Run %s lost its worker, and is now %s.", row.head.id, row.head.status, extra=about(row))
    return rows


class Sweeper:
    """A worker's recovery. After an outage every heartbeat is stale, so it acts on one only at a second look."""

    def __init__(self, services: Services, retries: Retries) -> None:
        self._services, self._retries = services, retries
        self._stale: set[Holding] = set()

    async def sweep(self) -> None:
        before, holdings = self._stale, await self._services.store.queue.holdings()
        dead, self._stale = suspects(self._services, holdings)
        await recover(self._services, [holding.run_pk for holding in dead | (self._stale & before)], self._retries)
