"""The runs that one worker has claimed, however it came by them: it works on them, and in the end hands them back."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import anyio

from roundtable.domain import inputs
from roundtable.domain.errors import RoundtableError, SetupError
from roundtable.domain.text import clean_text, counted
from roundtable.models.in_flight import CallsInFlight
from roundtable.runtime import leases
from roundtable.runtime.collecting.service import Collecting
from roundtable.runtime.driver import execute
from roundtable.runtime.execution.tracing import log_fields
from roundtable.runtime.leases import Claim, LeaseKeeper
from roundtable.runtime.programs import prepared_program
from roundtable.runtime.retries import RetryPolicy, leave_to_newer
from roundtable.runtime.services import Services
from roundtable.telemetry.logs import logger
from roundtable_store import StoreError
from roundtable_store.errors import LeaseLostError
from roundtable_store.transaction import RunHead, Transaction

CONCURRENCY = 16
DRAIN_SECONDS = 25.0


@dataclass(frozen=True, slots=True)
class WorkerOptions:
    concurrency: int = CONCURRENCY
    drain_seconds: float = DRAIN_SECONDS
    retries: RetryPolicy = field(default_factory=RetryPolicy)

    def __post_init__(self) -> None:
        inputs.whole_number("concurrency", self.concurrency, 1, 30_000)
        inputs.seconds("drain_seconds", self.drain_seconds)


class RunPool:
    """A worker's runs. It is an owner of its own, so that callers in the same process see it as any other worker."""

    def __init__(self, services: Services, options: WorkerOptions, collecting: Collecting) -> None:
        owner = services.owner.another()
        owner.acquire()
        self.options = options
        self.collecting = collecting
        self.services = replace(services, owner=owner, in_flight=CallsInFlight(), retries=options.retries)
        self.tasks: set[asyncio.Task[None]] = set()
        self._keeper = LeaseKeeper(services.store)
        self._serving = anyio.CancelScope()
        self._handed_back = anyio.Event()

    async def serve(self, find_runs: Awaitable[None]) -> None:
        """Let `find_runs` feed the pool until it is cancelled or closed. Then drain it, and hand every run back."""
        try:
            with self._serving:
                await find_runs
        finally:
            with anyio.CancelScope(shield=True):
                # The scope does not stop asyncio's own cancellation, as by a second `task.cancel()`.
                await asyncio.shield(self._drain())

    async def close(self) -> None:
        self._serving.cancel()
        await self._handed_back.wait()

    def work_on(self, claim: Claim) -> asyncio.Task[None]:
        """Start a task that ends when the run is no longer this worker's, with `SetupError` if it gave it back."""
        task = asyncio.create_task(self._work(claim), name=f"roundtable-run-{claim.row.head.id}")
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task

    async def _drain(self) -> None:
        seconds = self.options.drain_seconds
        if self.tasks:
            held = counted(len(self.tasks), "run")
            logger.info("Stopping, with %s at work. The calls in flight may finish within %g s.", held, seconds)
        try:
            if cut := await self.services.in_flight.drain(seconds):
                logger.warning("Gave up on %s still in flight.", counted(cut, "call"))
        finally:
            await asyncio.shield(self._hand_all_back())

    async def _hand_all_back(self) -> None:
        services = self.services
        tasks = list(self.tasks)
        for task in tasks:
            task.cancel()
        try:
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._keeper.close()
            await services.store.writer.drain()  # A claim may still be on its way to the disk.
            mine = [held.run_pk for held in await services.store.queue.running() if held.owner == services.owner.id]
            await asyncio.gather(*(leases.hand_back(services, pk) for pk in mine))
        except StoreError as error:
            logger.warning("Could not hand the runs back, so another worker will recover them. %s", error)
        finally:
            services.owner.release()
            self._handed_back.set()

    async def _work(self, claim: Claim) -> None:
        services = self.services
        row = claim.row
        # If one of the handlers' writes fails, the run's heartbeat goes stale, and recovery frees it.
        try:
            with self._keeper.holding(claim):
                await execute(services, claim, await prepared_program(services, row.launch))
        except LeaseLostError:
            pass
        except SetupError:
            with suppress(StoreError):
                await leases.hand_back(services, row.head.pk)
            raise
        except Exception as error:
            expected = isinstance(error, RoundtableError | StoreError)
            extra = log_fields(row)
            logger.error("Could not go on with run %s: %s", row.head.id, error, exc_info=not expected, extra=extra)
            with suppress(StoreError):
                await self._set_back(claim, getattr(error, "code", "") if expected else "", str(error))

    async def _set_back(self, claim: Claim, code: str, message: str) -> None:
        """Queue the run for another attempt, or fail it. A failed write has spent the lease, so this does without."""
        store = self.services.store

        async def change(tx: Transaction, run: RunHead) -> None:
            if (run.status, run.token) != ("running", claim.lease.token):
                return
            if code == "unsupported_version":
                leave_to_newer(tx, run, message)
            else:
                self.options.retries.after_failure(store, tx, run, code or "internal_error", clean_text(message))

        await store.writer.write_run(claim.lease.run_pk, change)
