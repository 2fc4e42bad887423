"""Holding on to the runs that this process works on."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from roundtable.runtime import ownership
from roundtable.runtime.ownership import Claim
from roundtable_store import Store, StoreError
from roundtable_store.runs import Fence
from roundtable_store.transaction import RunHead

# How soon a cancel from another process stops the calls in flight.
CHECK_SECONDS = 0.5


class Keeper:
    """Renews leases, and cancels the task whose run was cancelled or taken over."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # By run. One that has just been lost may still be here when it is claimed again.
        self._held: dict[int, list[tuple[Claim, asyncio.Task[object]]]] = {}
        self._task: asyncio.Task[None] | None = None
        store.writer.listeners.append(self._stop_if_lost)

    @contextmanager
    def holding(self, claim: Claim) -> Iterator[None]:
        pk, task = claim.lease.run_pk, asyncio.current_task()
        assert task
        self._held.setdefault(pk, []).append((claim, task))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._keep(), name="roundtable-heartbeat")
        try:
            yield
        finally:
            if others := [held for held in self._held.pop(pk) if held[0] is not claim]:
                self._held[pk] = others

    async def close(self) -> None:
        self._store.writer.listeners.remove(self._stop_if_lost)
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

    async def _keep(self) -> None:
        last_beat = time.monotonic()
        while self._held:
            await asyncio.sleep(CHECK_SECONDS)
            if time.monotonic() - last_beat >= ownership.HEARTBEAT_SECONDS:
                last_beat = time.monotonic()
                for held in self._held.values():
                    claim = held[-1][0]
                    self._store.writer.post(claim.lease, claim.beat)
            with suppress(StoreError):  # The run's own next write reports it.
                self._stop_if_lost(await self._store.runs.fences(self._held))

    def _stop_if_lost(self, runs: Iterable[RunHead | Fence]) -> None:
        for run in runs:
            for claim, task in self._held.get(run.pk, ()):
                if run.token > claim.lease.token and not task.cancelling():
                    claim.ousted = "cancelled" if run.status == "cancelled" else "lost"
                    task.cancel()
