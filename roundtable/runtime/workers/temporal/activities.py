"""The one activity: work on a run if it is ready, and say when to look at it again."""

import asyncio
from contextlib import suppress

from temporalio import activity
from temporalio.exceptions import ApplicationError

from roundtable.domain.runs import ENDED
from roundtable.runtime import leases
from roundtable.runtime.pauses import expire_overdue
from roundtable.runtime.workers.pool import RunPool
from roundtable.runtime.workers.setups import UNABLE_SECONDS, SetupChecks
from roundtable.runtime.workers.temporal import workflow
from roundtable.runtime.workers.temporal.workflow import Next
from roundtable.telemetry.logs import logger
from roundtable_store import StoreError
from roundtable_store.runs import RunRow

_SOON_SECONDS = 0.25


class Activities:
    """A worker's activity. Its task goes on if Temporal gives up on it, so an outage there loses no call in flight."""

    def __init__(self, pool: RunPool, setups: SetupChecks) -> None:
        self._pool = pool
        self._setups = setups
        self._store = pool.services.store
        self._slots = asyncio.Semaphore(pool.options.concurrency)
        self._tasks: set[asyncio.Task[Next | None]] = set()
        self._stopped = False

    @activity.defn(name=workflow.ADVANCE)
    async def advance(self, run_id: str) -> Next:
        if self._stopped:
            return Next(_SOON_SECONDS)
        task = asyncio.create_task(self._advance(run_id))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        with suppress(asyncio.CancelledError):  # Temporal has given up on it, which is no failure of the run.
            while not (await asyncio.wait([task], timeout=workflow.SILENCE_SECONDS / 4))[0]:
                activity.heartbeat()
        if not task.done() or task.cancelled():
            return Next(_SOON_SECONDS)
        if then := task.result():
            return then
        raise ApplicationError("The worker's log has the cause.", type="WorkerError")

    def stop(self) -> None:
        """Claim no more. The runs at work are the pool's, which drains them and hands them back."""
        self._stopped = True
        for task in self._tasks:
            task.cancel()

    async def _advance(self, run_id: str) -> Next | None:
        """Work on the run, and say what is next. None after an error, whose text must stay out of Temporal."""
        about = {"run_id": run_id}
        try:
            async with self._slots:
                if row := await self._store.runs.by_id(run_id):
                    await self._work_if_ready(row)
                    return await self._next(await self._store.runs.get(row.head.pk))
        except Exception as error:
            unexpected = not isinstance(error, StoreError)
            logger.error("Could not look at run %s: %s", run_id, error, exc_info=unexpected, extra=about)
            return None
        logger.warning(
            "Run %s is not in this database. Give each database its own TEMPORAL_TASK_QUEUE.", run_id, extra=about
        )
        return Next(ended=True)

    async def _work_if_ready(self, row: RunRow) -> None:
        services = self._pool.services
        run = row.head
        if run.status == "waiting_input":
            await expire_overdue(self._store)
        if run.status != "queued" or not leases.is_free(services, run, self._store.clock.now()):
            return
        await self._setups.try_out(row)
        if self._setups.can_take(row) and (claim := await leases.claim(services, row)):
            await asyncio.wait([task := self._pool.work_on(claim)])
            if not task.cancelled() and (error := task.exception()):
                self._setups.give_up(row, error)
        if (reason := self._setups.obstacle(row)) and reason != run.blocked_reason:
            await leases.mark_blocked(self._store, run.pk, reason)

    async def _next(self, row: RunRow) -> Next:
        run = row.head
        now = self._store.clock.now()
        if run.status in ENDED:
            return Next(ended=True)
        if run.status == "running":
            # Elsewhere, and perhaps outside Temporal. Should it be queued again, a signal says so.
            return Next(leases.LEASE_SECONDS)
        if run.status == "waiting_input":
            pauses = await self._store.pauses.of_runs([run.pk])
            deadlines = [pause.expires_at for pause in pauses if pause.status == "open" and pause.expires_at]
            return Next(max(0, min(deadlines) - now) if deadlines else None)
        if self._setups.obstacle(row):
            # Another worker may get it next time. The longer that none could take it, the less often it is offered.
            return Next(min(max(_SOON_SECONDS, (now - run.updated_at) / 10), UNABLE_SECONDS))
        return Next(max(0, (run.retry_at or 0) - now))
