"""Taking a run, holding it by heartbeat, and handing it back."""

import time
from dataclasses import dataclass, field, replace
from typing import Literal

from roundtable.runtime.services import Services
from roundtable.runtime.transitions import move
from roundtable_store import Store
from roundtable_store.runs import RunRow
from roundtable_store.transaction import BatchRow, RunHead, Transaction
from roundtable_store.writer import Lease

HEARTBEAT_SECONDS = 5.0
LEASE_SECONDS = 30.0


@dataclass(slots=True)
class Claim:
    """A run that this process owns. `row` is the run as it was claimed."""

    row: RunRow
    lease: Lease
    batch: BatchRow | None = None
    began: float = field(default_factory=time.monotonic)
    # Why the run is no longer this process's, once that is known.
    ousted: Literal["cancelled", "lost"] | None = None

    @property
    def is_first(self) -> bool:
        """Whether the run can have nothing on record yet."""
        return self.lease.token == 1 and not self.row.head.notes and "fork" not in self.row.launch.options

    async def beat(self, tx: Transaction, run: RunHead) -> None:
        run.heartbeat_at = tx.now
        run.worked_seconds = self.row.head.worked_seconds + time.monotonic() - self.began


def has_lapsed(heartbeat_at: float | None, now: float) -> bool:
    return now - (heartbeat_at or 0) > LEASE_SECONDS


def is_abandoned(services: Services, run: RunHead, now: float) -> bool:
    return run.status == "running" and (has_lapsed(run.heartbeat_at, now) or services.presence.is_dead(run.owner or ""))


def is_free(services: Services, run: RunHead, now: float) -> bool:
    """Whether the run needs an owner. Ask only about runs that this process is not driving."""
    if run.status != "running":
        return run.status == "queued" and (run.retry_at or 0) <= now
    return run.owner == services.presence.id or is_abandoned(services, run, now)


async def claim(services: Services, row: RunRow) -> Claim | None:
    """Compare and swap on the token. None if the run has moved on since `row` was read."""
    services.presence.enter()

    async def change(tx: Transaction, run: RunHead) -> Claim | None:
        if run.token != row.head.token or not is_free(services, run, tx.now):
            return None
        return await take(services, tx, RunRow(run, row.launch))

    return await services.store.writer.write_run(row.head.pk, change)


async def take(services: Services, tx: Transaction, row: RunRow) -> Claim:
    """Become the owner of a run that is free, and that this transaction has locked."""
    store, (run, launch, _) = services.store, row
    if run.token == 0:
        store.events.add(tx, run, "run.started")
    elif run.owner:
        store.events.add(tx, run, "run.recovered")
    if run.token == 0 or run.status == "running":
        run.attempts += 1
    if run.status == "queued":
        move(tx, run, "running")
    run.token += 1
    run.owner, run.heartbeat_at, run.blocked_reason = services.presence.id, tx.now, None
    batch = replace(await tx.batch(launch.batch)) if launch.batch else None
    return Claim(RunRow(run.copy(), launch), Lease(run.pk, run.token), batch)


async def hand_back(store: Store, run_pk: int, owner: str) -> None:
    """Queue a run that `owner` will not finish. It keeps the name, so the next claim knows that it recovers."""

    async def change(tx: Transaction, run: RunHead) -> None:
        if run.status == "running" and run.owner == owner:
            move(tx, run, "queued")
            run.owner = owner

    await store.writer.write_run(run_pk, change)


async def note_blocked(store: Store, run_pk: int, reason: str) -> None:
    async def change(tx: Transaction, run: RunHead) -> None:
        if run.status == "queued":
            run.blocked_reason = reason

    await store.writer.write_run(run_pk, change)
