"""One worker's time at work, however it comes by its runs: it works on them, and in the end hands them back."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from roundtable.domain import inputs
from roundtable.domain.errors import RoundtableError, SetupError
from roundtable.domain.text import clean_text, counted
from roundtable.models.traffic import Traffic
from roundtable.runtime import ownership
from roundtable.runtime.advance import advance
from roundtable.runtime.keeper import Keeper
from roundtable.runtime.observing import about
from roundtable.runtime.ownership import Claim
from roundtable.runtime.preparing import cast_for
from roundtable.runtime.retries import Retries, leave_to_newer
from roundtable.runtime.services import Services
from roundtable.telemetry.logs import logger
from roundtable_store import StoreError
from roundtable_store.errors import LeaseLostError
from roundtable_store.transaction import RunHead, Transaction

CONCURRENCY = 16
DRAIN_SECONDS = 25.0


@dataclass(frozen=True, slots=True)
class Terms:
    concurrency: int = CONCURRENCY
    drain_seconds: float = DRAIN_SECONDS
    retries: Retries = field(default_factory=Retries)

    def __post_init__(self) -> None:
        inputs.whole_number("concurrency", self.concurrency, 1, 30_000)
        inputs.seconds("drain_seconds", self.drain_seconds)


class Shift:
    """It is an owner of its own, so that callers in the same process see it as they see any worker."""

    def __init__(self, services: Services, terms: Terms) -> None:
        presence = services.presence.another()
        presence.enter()
        self.terms = terms
        self.services = replace(services, presence=presence, traffic=Traffic(), retries=terms.retries)
        self.tasks: set[asyncio.Task[None]] = set()
        self._keeper = Keeper(services.store)

    def work_on(self, claim: Claim) -> asyncio.Task[None]:
        """The task ends when the run is no longer this worker's. It raises `SetupError` if it had to give it back."""
        task = asyncio.create_task(self._work(claim), name=f"roundtable-run-{claim.row.head.id}")
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task

    async def end(self) -> None:
        """Let the calls in flight finish, within the time allowed, then hand every run back. Claim none meanwhile."""
        if self.tasks:
            held, seconds = counted(len(self.tasks), "run"), self.terms.drain_seconds
            logger.info("Stopping, with %s at work. The calls in flight may finish within %g s.", held, seconds)
        try:
            if cut := await self.services.traffic.halt(self.terms.drain_seconds):
                logger.warning("Gave up on %s still in flight.", counted(cut, "call"))
        finally:
            await asyncio.shield(self._hand_all_back())

    async def _hand_all_back(self) -> None:
        store, presence, tasks = self.services.store, self.services.presence, list(self.tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._keeper.close()
        try:
            await store.writer.drain()  # A claim may still be on its way to the disk.
            mine = [holding.run_pk for holding in await store.queue.holdings() if holding.owner == presence.id]
            await asyncio.gather(*(ownership.hand_back(store, pk, presence.id) for pk in mine))
        except StoreError as error:
            logger.warning("Could not hand the runs back, so another worker will recover them. %s", error)
        finally:
            presence.leave()

    async def _work(self, claim: Claim) -> None:
        services, run = self.services, claim.row.head
        try:
            with self._keeper.holding(claim):
                await advance(services, claim, await cast_for(services, claim.row))
        except LeaseLostError:
            pass
        except SetupError:
            await _if_possible(ownership.hand_back(services.store, run.pk, services.presence.id))
            raise
        except Exception as error:
            expected = isinstance(error, RoundtableError | StoreError)
            logger.error(
                "Could not go on with run %s: %s", run.id, error, exc_info=not expected, extra=about(claim.row)
            )
            await _if_possible(self._set_back(claim, getattr(error, "code", "") if expected else "", str(error)))

    async def _set_back(self, claim: Claim, code: str, message: str) -> None:
        """Not under the lease, which a failed write has spent."""
        store = self.services.store

        async def change(tx: Transaction, run: RunHead) -> None:
            if (run.status, run.token) != ("running", claim.lease.token):
                return
            if code == "unsupported_version":
                leave_to_newer(tx, run, message)
            else:
                self.terms.retries.after_failure(store, tx, run, code or "internal_error", clean_text(message))

        await store.writer.write_run(claim.lease.run_pk, change)


async def _if_possible(write: Awaitable[None]) -> None:
    """If not, the run's heartbeat goes stale, and recovery frees it."""
    with suppress(StoreError):
        await write
