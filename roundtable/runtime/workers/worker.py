"""The worker that finds its runs in the database, and the loop that it shares with Temporal's."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from roundtable.runtime import leases
from roundtable.runtime.leases import Claim
from roundtable.runtime.pauses import expire_overdue
from roundtable.runtime.transitions import block
from roundtable.runtime.workers.fairness import FairShare
from roundtable.runtime.workers.pool import RunPool
from roundtable.runtime.workers.recovery import PeriodicRecovery
from roundtable.runtime.workers.setups import SetupChecks
from roundtable.telemetry.logs import logger
from roundtable_store import StoreError
from roundtable_store.runs import RunRow, user_hash_of
from roundtable_store.transaction import Transaction

# How soon it notices what no commit announces: a deadline, a retry that is due, a lost worker.
SWEEP_SECONDS = 1.0


async def worker_loop(
    pool: RunPool, setups: SetupChecks, wakeup: asyncio.Event, find_work: Callable[[], Awaitable[bool]]
) -> None:
    """Sweep, and `find_work` at each wakeup, until cancelled. If that found anything, it is called again at once."""
    recovery = PeriodicRecovery(pool.services, pool.options.retries)
    sweep_at = 0.0
    while True:
        wakeup.clear()
        try:
            if time.monotonic() >= sweep_at:
                setups.forget_old_failures()
                await expire_overdue(pool.services.store)
                await recovery.look()
                await pool.collecting.start_if_needed()
                sweep_at = time.monotonic() + SWEEP_SECONDS
            if await find_work():
                continue
        except StoreError as error:
            logger.error("%s The worker will try again.", error)
            await asyncio.sleep(SWEEP_SECONDS)
        with suppress(TimeoutError):
            async with asyncio.timeout(sweep_at - time.monotonic()):
                await wakeup.wait()


class Worker:
    def __init__(self, pool: RunPool) -> None:
        self._pool = pool
        self._services = pool.services
        self._store = pool.services.store
        self._fair_share = FairShare()
        self._setups = SetupChecks(pool.services)

    async def serve(self) -> None:
        """Until cancelled."""
        with self._services.hub.wakeup("queued") as wakeup:
            await worker_loop(self._pool, self._setups, wakeup, partial(self._fill, wakeup))

    async def _fill(self, wakeup: asyncio.Event) -> bool:
        """Take runs for the free slots. Returns whether it found any to look at."""
        free = self._pool.options.concurrency - len(self._pool.tasks)
        found = await self._find(free) if free else []
        for item in found:
            if isinstance(item, Claim):
                self._fair_share.began(user_hash_of(item.row.launch))
                self._pool.work_on(item).add_done_callback(partial(self._ended, item.row, wakeup))
        for item in found:
            if isinstance(item, RunRow):
                await self._setups.try_out(item)
        return bool(found)

    async def _find(self, slots: int) -> list[Claim | RunRow]:
        store = self._store
        oldest = await store.queue.oldest_by_user(store.clock.now(), self._setups.unable)
        while shares := self._fair_share.share(oldest, slots):
            if found := await store.writer.write(partial(self._claim, shares)):
                return found
            # Other workers are taking all that these users have.
            oldest = {user: pk for user, pk in oldest.items() if user not in shares}
        return []

    async def _claim(self, shares: dict[int, int], tx: Transaction) -> list[Claim | RunRow]:
        """A claim on each run that it is able to take, and the others as they are."""
        found: list[Claim | RunRow] = []
        for user, most in shares.items():
            for row in await self._store.queue.lock_oldest(tx, user, most, self._setups.unable):
                if reason := self._setups.obstacle(row):
                    block(row.head, reason)
                found.append(await leases.claim_locked(self._services, tx, row) if self._setups.can_take(row) else row)
        return found

    def _ended(self, row: RunRow, wakeup: asyncio.Event, task: asyncio.Task[None]) -> None:
        self._fair_share.ended(user_hash_of(row.launch), self._store.clock.now())
        if not task.cancelled() and (error := task.exception()):
            self._setups.give_up(row, error)
        wakeup.set()
