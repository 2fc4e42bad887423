"""Freeing the runs whose owners have died or gone silent."""

import asyncio
from collections.abc import Iterable, Sequence
from functools import cache, partial

from roundtable.runtime import leases
from roundtable.runtime.execution.tracing import log_fields
from roundtable.runtime.retries import RetryPolicy
from roundtable.runtime.services import Services
from roundtable.runtime.spending import lose_calls_in_flight
from roundtable.telemetry.logs import logger
from roundtable_store.queue import RunningRun
from roundtable_store.runs import RunRow
from roundtable_store.transaction import Transaction


def suspects(services: Services, running: Sequence[RunningRun]) -> tuple[set[RunningRun], set[RunningRun]]:
    """The runs whose owners are dead for certain, and the others whose heartbeats are stale."""
    now = services.store.clock.now()
    is_dead = cache(services.owner.is_dead)
    dead = {run for run in running if is_dead(run.owner or "")}
    return dead, {run for run in running if leases.has_lapsed(run.heartbeat_at, now)} - dead


async def recover(services: Services, run_pks: Iterable[int], retries: RetryPolicy) -> list[RunRow]:
    """Queue each run again, or fail it once it is out of attempts, if it is still abandoned as this is written."""
    store = services.store

    async def change(pk: int, tx: Transaction) -> RunRow | None:
        row = await store.queue.lock_if_free(tx, pk)
        if not row or not leases.is_abandoned(services, row.head, tx.now):
            return None
        await lose_calls_in_flight(tx, row.head)
        retries.after_loss(store, tx, row.head)
        return RunRow(row.head.copy(), row.launch)

    rows = [row for row in await asyncio.gather(*(store.writer.write(partial(change, pk)) for pk in run_pks)) if row]
    for row in rows:
        logger.warning("Run %s lost its worker, and is now %s.", row.head.id, row.head.status, extra=log_fields(row))
    return rows


async def recover_stale(services: Services, retries: RetryPolicy, *, dry_run: bool) -> list[RunRow]:
    """Recover every run that looks abandoned now, or with `dry_run` only list them."""
    stale = set.union(*suspects(services, await services.store.queue.running()))
    pks = sorted(run.run_pk for run in stale)
    return [await services.store.runs.get(pk) for pk in pks] if dry_run else await recover(services, pks, retries)


class PeriodicRecovery:
    """A worker's recovery. After an outage every heartbeat is stale, so it acts on one only at a second look."""

    def __init__(self, services: Services, retries: RetryPolicy) -> None:
        self._services = services
        self._retries = retries
        self._stale: set[RunningRun] = set()

    async def look(self) -> None:
        before = self._stale
        running = await self._services.store.queue.running()
        dead, self._stale = suspects(self._services, running)
        await recover(self._services, [run.run_pk for run in dead | (self._stale & before)], self._retries)
