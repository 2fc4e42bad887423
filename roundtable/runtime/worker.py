"""The worker that finds its runs in the database."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial

from roundtable.domain.errors import RoundtableError
from roundtable.runtime import ownership
from roundtable.runtime.fairness import Rota
from roundtable.runtime.observing import about
from roundtable.runtime.ownership import Claim
from roundtable.runtime.pauses import expire_overdue
from roundtable.runtime.preparing import cast_for
from roundtable.runtime.recovery import Sweeper
from roundtable.runtime.shift import Shift
from roundtable_store import StoreError
from roundtable_store.runs import RunRow, lane_of, setup_of
from roundtable_store.transaction import Transaction

# How soon it notices what no commit announces: a deadline, a retry that is due, a lost worker.
SWEEP_SECONDS = 1.0
# How long it leaves alone the runs for which it lacks something, such as a folder that may yet appear.
UNABLE_SECONDS = 60.0
_SETUPS_KEPT = 10_000

logger = logging.getLogger("roundtable")


class Worker:
    def __init__(self, shift: Shift) -> None:
        self._shift, self._services, self._store = shift, shift.services, shift.services.store
        self._rota, self._sweeper = Rota(), Sweeper(shift.services, shift.terms.retries)
        # By `setup_of`. Each setup is tried once, outside any transaction, since that may import a provider.
        self._able: set[int] = set()
        self._unable: dict[int, tuple[str, float]] = {}

    async def serve(self) -> None:
        """Until cancelled."""
        sweep_at = 0.0
        with self._services.hub.bell("queued") as bell:
            while True:
                bell.clear()
                try:
                    if time.monotonic() >= sweep_at:
                        await self._sweep()
                        sweep_at = time.monotonic() + SWEEP_SECONDS
                    if await self._fill(bell):
                        continue
                except StoreError as error:
                    logger.error("%s The worker will try again.", error)
                    await asyncio.sleep(SWEEP_SECONDS)
                with suppress(TimeoutError):
                    async with asyncio.timeout(sweep_at - time.monotonic()):
                        await bell.wait()

    async def _sweep(self) -> None:
        self._unable = {setup: found for setup, found in self._unable.items() if found[1] > time.monotonic()}
        await expire_overdue(self._store)
        await self._sweeper.sweep()

    async def _fill(self, bell: asyncio.Event) -> bool:
        """Take runs for the free slots. Returns whether it found any to look at."""
        store, free = self._store, self._shift.terms.concurrency - len(self._shift.tasks)
        shares = self._rota.share(await store.queue.lanes(store.clock.now(), self._unable), free) if free else {}
        if not shares:
            return False
        found = await store.writer.write(partial(self._claim, shares))
        for item in found:
            if isinstance(item, Claim):
                self._rota.began(lane_of(item.row.launch))
                self._shift.work_on(item).add_done_callback(partial(self._ended, item.row, bell))
        for item in found:
            if isinstance(item, RunRow):
                await self._try_setup(item)
        return bool(found)

    async def _claim(self, shares: dict[int, int], tx: Transaction) -> list[Claim | RunRow]:
        """A claim on each run that it is able to take, and the others as they are."""
        found: list[Claim | RunRow] = []
        for lane, most in shares.items():
            for row in await self._store.queue.front(tx, lane, most, self._unable):
                setup = setup_of(row.launch)
                if setup in self._unable:
                    row.head.blocked_reason = self._unable[setup][0]
                found.append(await ownership.take(self._services, tx, row) if setup in self._able else row)
        return found

    async def _try_setup(self, row: RunRow) -> None:
        setup = setup_of(row.launch)
        if setup in self._able or setup in self._unable:
            return
        try:
            await cast_for(self._services, row)
        except StoreError:
            raise
        except Exception as error:  # One run that cannot be read must not stop the worker.
            self._give_up(row, error)
        else:
            if len(self._able) >= _SETUPS_KEPT:
                self._able.clear()
            self._able.add(setup)

    def _give_up(self, row: RunRow, error: BaseException) -> None:
        reason = error.message if isinstance(error, RoundtableError) else f"{type(error).__name__}: {error}"
        if row.head.blocked_reason != reason:
            logger.warning(
                "Leaving run %s, and any like it, to another worker. %s", row.head.id, reason, extra=about(row)
            )
        self._able.discard(setup := setup_of(row.launch))
        self._unable[setup] = reason, time.monotonic() + UNABLE_SECONDS

    def _ended(self, row: RunRow, bell: asyncio.Event, task: asyncio.Task[None]) -> None:
        self._rota.ended(lane_of(row.launch), self._store.clock.now())
        if not task.cancelled() and (error := task.exception()):
            self._give_up(row, error)
        bell.set()
