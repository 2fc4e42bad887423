"""Drives the runs that this process is asked about, and watches those that another process drives."""

import asyncio
import logging
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from roundtable.domain.errors import InvalidInputError, RoundtableError, SetupError
from roundtable.domain.runs import WORKING, Run
from roundtable.runtime import ownership
from roundtable.runtime.admission import readmit
from roundtable.runtime.advance import advance
from roundtable.runtime.casting import Cast, cast
from roundtable.runtime.checkpoints import restore
from roundtable.runtime.orders import Options
from roundtable.runtime.ownership import Claim
from roundtable.runtime.pauses import expire_overdue
from roundtable.runtime.queries import view
from roundtable.runtime.services import Services
from roundtable_store import StoreError
from roundtable_store.errors import LeaseLostError
from roundtable_store.runs import RunRow
from roundtable_store.transaction import RunHead

POLL_SECONDS = 0.1
# How soon a cancel from another process stops the calls in flight.
CHECK_SECONDS = 0.5

logger = logging.getLogger("roundtable")


@dataclass(slots=True)
class _Drive:
    task: asyncio.Task[RunRow | None]
    claim: Claim | None = None


class Driver:
    """Drives belong to the driver, not to their callers: one that stops waiting loses no call in flight."""

    def __init__(self, services: Services, *, drives: bool, max_concurrent_runs: int) -> None:
        self.services = services
        self.drives = drives
        self.loop = asyncio.get_running_loop()
        self._slots = asyncio.Semaphore(max_concurrent_runs)
        self._active: dict[int, _Drive] = {}
        self._keeper: asyncio.Task[None] | None = None
        self._closed = False
        services.store.writer.on_commit = self._notice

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
            await self._prepare(row)
        await readmit(store, row.head.pk)
        return await store.runs.get(row.head.pk)

    async def _prepare(self, row: RunRow) -> Cast:
        """What driving the run takes. It raises, having changed nothing, if this process cannot drive it."""
        services = self.services
        snapshot = await services.snapshots.load(row.launch.snapshot)
        if row.head.token and (checkpoint := await services.store.runs.checkpoint(row.head.pk)) is not None:
            restore(row, checkpoint)
        options = Options.model_validate(row.launch.options)
        if options.workspace and not os.path.isdir(options.workspace):  # noqa: ASYNC240, PTH112
            raise SetupError(f"The run's workspace {options.workspace} is not here.", code="missing_workspace")
        return cast(services, snapshot, row.launch.model, options, row.launch.batch)

    async def close(self) -> None:
        """Stop the calls in flight and hand the runs back. Replies that already came are still recorded."""
        self._closed = True
        tasks: list[asyncio.Task[object]] = [drive.task for drive in self._active.values()]
        for task in [*tasks, *filter(None, [self._keeper])]:
            task.cancel()
        await asyncio.gather(*tasks, *filter(None, [self._keeper]), return_exceptions=True)

    async def _next(self, row: RunRow) -> RunRow:
        """The run after its drive here has ended, or after a moment's watch on another process."""
        pk, services = row.head.pk, self.services
        if self.drives and pk not in self._active and ownership.is_free(services, row.head, time.time()):
            self._start(row)
        if drive := self._active.get(pk):
            await asyncio.wait([drive.task])
            ended = None if drive.task.cancelled() else drive.task.result()
            if ended and ended.head.version > row.head.version:
                return ended
        else:
            with services.hub.watch(row, live=False) as watch, suppress(TimeoutError):
                await asyncio.wait_for(watch.stirred.wait(), POLL_SECONDS)
        if self._closed:
            return row
        latest = await services.store.runs.get(pk)
        if latest.head.last_seq > row.head.last_seq:
            services.hub.stored(latest.head)
        return latest

    def _start(self, row: RunRow) -> None:
        def forget(task: asyncio.Task[RunRow | None]) -> None:
            del self._active[row.head.pk]
            if not task.cancelled() and (error := task.exception()):
                logger.info("Stopped driving run %s: %s", row.head.id, error)

        task = asyncio.create_task(self._drive(row), name=f"roundtable-run-{row.head.id}")
        task.add_done_callback(forget)
        self._active[row.head.pk] = _Drive(task)
        if self._keeper is None or self._keeper.done():
            self._keeper = asyncio.create_task(self._keep_leases(), name="roundtable-heartbeat")

    async def _drive(self, row: RunRow) -> RunRow | None:
        services, pk = self.services, row.head.pk
        async with self._slots:
            try:
                ready = await self._prepare(row)
            except SetupError as error:
                await ownership.note_blocked(services.store, pk, error.message)
                raise
            try:
                self._active[pk].claim = claim = await ownership.claim(services, row)
                return await advance(services, claim, ready) if claim else None
            except LeaseLostError:
                return None
            except (Exception, asyncio.CancelledError):
                with suppress(StoreError):
                    await ownership.hand_back(services.store, pk, services.presence.id)
                raise

    async def _keep_leases(self) -> None:
        store, last_beat = self.services.store, time.monotonic()
        while self._active:
            await asyncio.sleep(CHECK_SECONDS)
            claims = [drive.claim for drive in self._active.values() if drive.claim]
            if time.monotonic() - last_beat >= ownership.HEARTBEAT_SECONDS:
                last_beat = time.monotonic()
                for claim in claims:
                    store.writer.post(claim.lease, claim.beat)
            with suppress(StoreError):  # The run's own next write reports it.
                self._stop_if_lost(await store.runs.heads([claim.lease.run_pk for claim in claims]))

    def _notice(self, runs: Iterable[RunHead]) -> None:
        runs = list(runs)
        for run in runs:
            self.services.hub.stored(run)
        self._stop_if_lost(runs)

    def _stop_if_lost(self, runs: Iterable[RunHead]) -> None:
        for run in runs:
            drive = self._active.get(run.pk)
            if drive and (run.status == "cancelled" or (drive.claim and run.token > drive.claim.lease.token)):
                drive.task.cancel()
