"""Telling Temporal what has been committed. Clients only write to SQL, where `signal_at` marks the runs to tell of."""

import asyncio
from datetime import timedelta
from functools import partial

from temporalio.client import Client
from temporalio.common import Priority
from temporalio.service import RPCError

from roundtable.domain.runs import ENDED
from roundtable.runtime.workers.temporal import workflow
from roundtable.runtime.workers.temporal.connection import Settings
from roundtable.telemetry.logs import logger
from roundtable_store import Store
from roundtable_store.runs import RunRow, user_hash_of
from roundtable_store.transaction import Transaction

# A signal that is taken but not confirmed is due again after this long.
LEASE_SECONDS = 10.0
# A run that stands still is signalled again, at ever longer intervals, in case Temporal has lost its workflow.
REMINDER_SECONDS = 60.0
_AT_ONCE = 50


class Dispatcher:
    def __init__(self, store: Store, client: Client, settings: Settings) -> None:
        self._store = store
        self._client = client
        self._settings = settings
        self._failing = False

    async def dispatch(self) -> bool:
        """Send some of the signals that are due. Returns whether any arrived."""
        store = self._store
        if not await store.queue.has_signals_due(store.clock.now()):
            return False
        rows = await store.writer.write(self._take)
        arrived = await asyncio.gather(*map(self._signal, rows))
        sent = {row.head.pk: row.head.signal_at for row, ok in zip(rows, arrived, strict=True) if ok}
        if sent:
            await store.writer.write(partial(self._confirm, sent))
        return bool(sent)

    async def _take(self, tx: Transaction) -> list[RunRow]:
        rows = await self._store.queue.signals_due(tx, _AT_ONCE)
        for row in rows:
            row.head.signal_at = tx.now + LEASE_SECONDS
        # Copies, since a later write in this commit may make a signal due again.
        return [RunRow(row.head.copy(), row.launch) for row in rows]

    async def _signal(self, row: RunRow) -> bool:
        try:
            await self._client.start_workflow(
                workflow.RunWorkflow.run,
                row.head.id,
                id=f"roundtable-{row.head.id}",
                task_queue=self._settings.task_queue,
                start_signal=workflow.WAKE,
                task_timeout=timedelta(seconds=workflow.SILENCE_SECONDS),
                priority=Priority(fairness_key=str(user_hash_of(row.launch))),
                rpc_timeout=timedelta(seconds=LEASE_SECONDS),
            )
        except RPCError as error:
            if not self._failing:
                logger.error("%s The worker will try again.", self._settings.failure(error).message)
            self._failing = True
            return False
        self._failing = False
        return True

    async def _confirm(self, leases: dict[int, float | None], tx: Transaction) -> None:
        await tx.load(leases)
        for pk, lease in leases.items():
            if (run := tx.heads.get(pk)) and run.signal_at == lease:
                reminder = tx.now + max(REMINDER_SECONDS, tx.now - run.updated_at)
                run.signal_at = None if run.status in ENDED else reminder
