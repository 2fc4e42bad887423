"""Drives the runs that this process is asked about, and watches those that another process drives."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

from roundtable.domain.errors import InvalidInputError, RoundtableError, SetupError
from roundtable.domain.runs import WORKING, Run
from roundtable.runtime import ownership
from roundtable.runtime.admission import admit, readmit
from roundtable.runtime.advance import advance
from roundtable.runtime.keeper import Keeper
from roundtable.runtime.observing import about
from roundtable.runtime.orders import Order
from roundtable.runtime.pauses import expire_overdue
from roundtable.runtime.preparing import prepare
from roundtable.runtime.queries import view
from roundtable.runtime.services import Services
from roundtable.runtime.workers.shift import Shift, Terms
from roundtable.telemetry.logs import logger
from roundtable.telemetry.tracing import code_of
from roundtable_store import StoreError
from roundtable_store.errors import LeaseLostError
from roundtable_store.runs import RunRow
from roundtable_store.transaction import RunHead

# How soon a waiter that could take over notices a dead owner. Commits wake it sooner.
POLL_SECONDS = 0.1
_WATCH_SECONDS = 2.0


class Driver:
    """Drives belong to the driver, not to their callers: one that stops waiting loses no call in flight."""

    def __init__(self, services: Services, *, drives: bool, max_concurrent_runs: int) -> None:
        self.services = services
        self.drives = drives
        self.loop = asyncio.get_running_loop()
        self._slots = asyncio.Semaphore(max_concurrent_runs)
        self._active: dict[int, asyncio.Task[RunRow | None]] = {}
        # Each worker's search for runs, with the task that ends its shift afterwards.
        self._shifts: dict[asyncio.Future[None], asyncio.Task[None]] = {}
        self._keeper = Keeper(services.store)
        self._closed = False
        services.store.writer.listeners.append(self._stop_if_cancelled)

    async def admit(self, order: Order) -> RunRow:
        """Store a run, unless this process is to drive it and could not."""
        return await admit(self.services, order, check_setup=self.drives)

    async def settle(self, row: RunRow) -> Run:
        """The run, once it waits or ends."""
        while True:
            if self._closed:
                raise RoundtableError("Roundtable was closed. The run is kept, and can be resumed.", code="closed")
            if row.head.status in WORKING:
                row = await self._next(row)
            elif (run := await view(self.services.store, row)).status in WORKING:
                row = await self.services.store.runs.get(row.head.pk)
            else:
                return run

    async def settle_within(self, row: RunRow, seconds: float | None) -> Run:
        """Like `settle`, but once the time is up it returns the run as it stands."""
        store = self.services.store
        if not isinstance(seconds, int | float | None):
            raise InvalidInputError("timeout must be a number of seconds, or None.")
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await self.settle(row)
        return await view(store, await store.runs.get(row.head.pk))

    async def requeue(self, row: RunRow) -> RunRow:
        """Queue the run again if it has failed, unless this process could not drive it."""
        store = self.services.store
        await expire_overdue(store)
        row = await store.runs.get(row.head.pk)
        if row.head.status == "failed" and self.drives:
            await prepare(self.services, row)
        await readmit(store, row.head.pk)
        return await store.runs.get(row.head.pk)

    async def work(self, terms: Terms, serve: Callable[[Shift], Awaitable[None]]) -> None:
        """Let `serve` feed a shift, until this is cancelled or the driver is closed."""
        if not self.drives:
            raise InvalidInputError("A Roundtable with drive=False cannot be a worker.")
        shift = Shift(self.services, terms)

        async def whole_shift() -> None:
            try:
                await asyncio.wait([serving])
            finally:
                await shift.end()

        serving = asyncio.ensure_future(serve(shift))
        self._shifts[serving] = ending = asyncio.create_task(whole_shift(), name="roundtable-worker")
        try:
            await asyncio.wait([ending])
        finally:
            serving.cancel()
            await asyncio.wait([ending])
            del self._shifts[serving]
        if not serving.cancelled():
            serving.result()

    async def close(self) -> None:
        """Stop the calls in flight and hand the runs back. Replies that already came are still recorded."""
        self._closed = True
        tasks = list(self._active.values())
        for task in tasks:
            task.cancel()
        for serving in self._shifts:
            serving.cancel()
        await asyncio.gather(*tasks, *self._shifts.values(), return_exceptions=True)
        await self._keeper.close()

    async def _next(self, row: RunRow) -> RunRow:
        """The run after its drive here has ended, or after a moment's watch on another process."""
        pk, services = row.head.pk, self.services
        if self.drives and pk not in self._active and ownership.is_free(services, row.head, services.store.clock.now()):
            self._start(row)
        if drive := self._active.get(pk):
            await asyncio.wait([drive])
            ended = None if drive.cancelled() else drive.result()
            if ended and ended.head.version > row.head.version:
                return ended
        else:
            with (
                services.hub.watch(row.head.session_pk, row.head.last_seq, live=False) as watch,
                suppress(TimeoutError),
            ):
                await asyncio.wait_for(watch.stirred.wait(), POLL_SECONDS if self.drives else _WATCH_SECONDS)
        return row if self._closed else await services.store.runs.get(pk)

    def _start(self, row: RunRow) -> None:
        def forget(task: asyncio.Task[RunRow | None]) -> None:
            del self._active[row.head.pk]
            if not task.cancelled() and (error := task.exception()):
                logger.info("Stopped driving run %s (%s).", row.head.id, code_of(error), extra=about(row))

        self._active[row.head.pk] = task = asyncio.create_task(self._drive(row), name=f"roundtable-run-{row.head.id}")
        task.add_done_callback(forget)

    async def _drive(self, row: RunRow) -> RunRow | None:
        services, pk = self.services, row.head.pk
        async with self._slots:
            try:
                ready = await prepare(services, row)
            except SetupError as error:
                await ownership.note_blocked(services.store, pk, error.message)
                raise
            try:
                if not (claim := await ownership.claim(services, row)):
                    return None
                with self._keeper.holding(claim):
                    return await advance(services, claim, ready)
            except LeaseLostError:
                return None
            except (Exception, asyncio.CancelledError):
                with suppress(StoreError):
                    await ownership.hand_back(services.store, pk, services.presence.id)
                raise

    def _stop_if_cancelled(self, runs: Iterable[RunHead]) -> None:
        """Also those that still wait for a slot, which the keeper does not know."""
        for run in runs:
            if run.status == "cancelled" and (drive := self._active.get(run.pk)):
                drive.cancel()
