"""One owner for each run: claiming it, holding it by heartbeat, and handing it back."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Literal

from roundtable.runtime.services import Services
from roundtable.runtime.spending import lose_calls_in_flight
from roundtable.runtime.transitions import block, move
from roundtable_store import Store, StoreError
from roundtable_store.runs import LeaseState, RunRow
from roundtable_store.transaction import BatchRow, RunHead, Transaction
from roundtable_store.writer import Lease

HEARTBEAT_SECONDS = 5.0
LEASE_SECONDS = 30.0
# How soon a cancel from another process stops the calls in flight.
CHECK_SECONDS = 0.5


@dataclass(slots=True)
class Claim:
    """A run that this process owns. `row` is the run as it was claimed."""

    row: RunRow
    lease: Lease
    batch: BatchRow | None = None
    began: float = field(default_factory=time.monotonic)
    # Why the run is no longer this process's, once that is known.
    ended_by: Literal["cancelled", "lost"] | None = None
    # A replay only reads the run. It calls nothing and writes nothing.
    is_replay: bool = False

    def is_cancelled(self) -> bool:
        return self.ended_by == "cancelled"

    async def beat(self, tx: Transaction, run: RunHead) -> None:
        run.heartbeat_at = tx.now
        run.worked_seconds = self.row.head.worked_seconds + time.monotonic() - self.began


def has_lapsed(heartbeat_at: float | None, now: float) -> bool:
    return now - (heartbeat_at or 0) > LEASE_SECONDS


def is_abandoned(services: Services, run: RunHead, now: float) -> bool:
    return run.status == "running" and (has_lapsed(run.heartbeat_at, now) or services.owner.is_dead(run.owner or ""))


def is_free(services: Services, run: RunHead, now: float) -> bool:
    """Whether the run needs an owner. Ask only about runs that this process is not driving."""
    if run.status != "running":
        return run.status == "queued" and (run.retry_at or 0) <= now
    return run.owner == services.owner.id or is_abandoned(services, run, now)


async def claim(services: Services, row: RunRow) -> Claim | None:
    """Become the run's owner, by compare and swap on its token. None if it has moved on since `row` was read."""
    services.owner.acquire()

    async def change(tx: Transaction, run: RunHead) -> Claim | None:
        if run.token != row.head.token or not is_free(services, run, tx.now):
            return None
        return await claim_locked(services, tx, RunRow(run, row.launch))

    return await services.store.writer.write_run(row.head.pk, change)


async def claim_locked(services: Services, tx: Transaction, row: RunRow) -> Claim:
    """Become the owner of a run that is free, and that this transaction has locked."""
    run, launch, _ = row
    if run.token == 0:
        services.store.events.add(tx, run, "run.started")
    elif run.owner:
        services.store.events.add(tx, run, "run.recovered")
    if run.token == 0 or run.status == "running":
        run.attempts += 1
    if run.status == "queued":
        move(tx, run, "running")
    await lose_calls_in_flight(tx, run)
    run.token += 1
    run.owner = services.owner.id
    run.heartbeat_at = tx.now
    block(run, None)
    batch = replace(await tx.batch(launch.batch)) if launch.batch else None
    return Claim(RunRow(run.copy(), launch), Lease(run.pk, run.token), batch)


async def hand_back(services: Services, run_pk: int) -> None:
    """Queue a run that this owner will not finish. It keeps the name, so the next claim knows that it recovers."""

    async def change(tx: Transaction, run: RunHead) -> None:
        if run.status == "running" and run.owner == services.owner.id:
            move(tx, run, "queued")
            run.owner = services.owner.id

    await services.store.writer.write_run(run_pk, change)


async def mark_blocked(store: Store, run_pk: int, reason: str) -> None:
    """Say why this process leaves a run in the queue."""

    async def change(tx: Transaction, run: RunHead) -> None:
        if run.status == "queued":
            block(run, reason)

    await store.writer.write_run(run_pk, change)


class LeaseKeeper:
    """Renews leases, and cancels the task whose run was cancelled or taken over."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # By run. One that has just been lost may still be here when it is claimed again.
        self._held: dict[int, list[tuple[Claim, asyncio.Task[object]]]] = {}
        self._renewing: asyncio.Task[None] | None = None
        store.writer.listeners.append(self._stop_if_lost)

    @contextmanager
    def holding(self, claim: Claim) -> Iterator[None]:
        task = asyncio.current_task()
        assert task
        self._held.setdefault(claim.lease.run_pk, []).append((claim, task))
        if self._renewing is None or self._renewing.done():
            self._renewing = asyncio.create_task(self._renew(), name="roundtable-heartbeat")
        try:
            yield
        finally:
            if others := [held for held in self._held.pop(claim.lease.run_pk) if held[0] is not claim]:
                self._held[claim.lease.run_pk] = others

    async def close(self) -> None:
        self._store.writer.listeners.remove(self._stop_if_lost)
        if self._renewing:
            self._renewing.cancel()
            await asyncio.wait([self._renewing])

    async def _renew(self) -> None:
        last_beat = time.monotonic()
        while self._held:
            await asyncio.sleep(CHECK_SECONDS)
            if time.monotonic() - last_beat >= HEARTBEAT_SECONDS:
                last_beat = time.monotonic()
                for *_, (claim, _) in self._held.values():
                    self._store.writer.post(claim.lease, claim.beat)
            with suppress(StoreError):  # The run's own next write reports it.
                self._stop_if_lost(await self._store.runs.lease_states(self._held))

    def _stop_if_lost(self, runs: Iterable[RunHead | LeaseState]) -> None:
        for run in runs:
            for claim, task in self._held.get(run.pk, ()):
                if run.token > claim.lease.token and not task.cancelling():
                    claim.ended_by = "cancelled" if run.status == "cancelled" else "lost"
                    task.cancel()
