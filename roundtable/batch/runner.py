"""Running a batch: as many rows at once as it may, with the output rewritten along the way."""

import asyncio
import gc
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from roundtable.batch.jobs import Job, do_job, jobs_of
from roundtable.batch.pacing import Pacer
from roundtable.batch.plan import Plan, make_plan
from roundtable.batch.request import BatchRequest
from roundtable.batch.slots import Slot
from roundtable.batch.summary import closing_warnings, preview, summarise
from roundtable.domain.batches import BatchSummary
from roundtable.domain.errors import ConflictError, InvalidInputError
from roundtable.domain.runs import RunError, Usage
from roundtable.runtime import batches
from roundtable.runtime.driver import Driver

PROGRESS_SECONDS = 0.25
WRITE_SECONDS = 5.0
# Reporting and writing each get at most this share of the time, however long the sheet is.
_SHARE = 0.03


async def run_batch(driver: Driver, request: BatchRequest) -> BatchSummary:
    plan = await make_plan(driver.services, request, drives=driver.drives)
    if request.dry_run:
        return preview(plan)
    plan.require_decision()
    kept = {"keep": plan.rules, "rerun": None, None: plan.account.settings.get("kept_under")}[request.on_change]
    settings = {"out": str(plan.output.path), "data_columns": list(plan.data), "kept_under": kept}
    settings |= {"task_column": request.task_column, "task_template": request.task_template}
    account = await batches.save_account(
        driver.services, plan.name, settings, request.max_cost_usd, request.max_total_tokens
    )
    at_work = driver.services.batches[plan.name]
    at_work.connections, at_work.floor = plan.table.models, asyncio.Semaphore(request.concurrency)
    with _short_collections():
        return await _Runner(driver, replace(plan, account=account), jobs_of(plan)).run()


@contextmanager
def _short_collections() -> Iterator[None]:
    """A full garbage collection halts every row while it walks all modules and rows. Leave those out meanwhile."""
    # The application, or another batch, may have seen to it. Some versions of Python freeze a few hundred themselves.
    if gc.get_freeze_count() > 10_000:
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


class _Runner:
    def __init__(self, driver: Driver, plan: Plan, jobs: list[tuple[Slot, Job]]) -> None:
        self._driver, self._plan = driver, plan
        # Rows that have been paid for in part come first.
        self._waiting = deque(sorted(jobs, key=lambda item: item[1] is Job.LAUNCH))
        self._to_do, self._done, self._began = len(jobs), 0, time.monotonic()
        ledger = driver.services.batches[plan.name].ledger
        self._pacer = Pacer(plan.account, ledger, plan.request.concurrency, drives=driver.drives)
        self._in_flight = 0
        self._one_ended, self._all_ended = asyncio.Event(), asyncio.Event()
        self._writing = asyncio.Lock()
        busy = {slot for slot, _ in jobs}
        for slot in plan.slots:
            if slot.run:
                self._pacer.learn(slot.run)
        for slot in plan.in_reach:
            if slot.run and slot not in busy:
                self._pacer.heed_cap(slot.run)

    async def run(self) -> BatchSummary:
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._now_and_then(PROGRESS_SECONDS, self._report))
                group.create_task(self._now_and_then(WRITE_SECONDS, self._write))
                await self._start_rows(group)
                self._all_ended.set()
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            await self._write()
        await self._report()
        summary = self._summary()
        summary.warnings += closing_warnings(self._plan)
        return summary

    async def _start_rows(self, group: asyncio.TaskGroup) -> None:
        pacer = self._pacer
        while (has_next := self._waiting and pacer.allows(self._waiting[0][1])) or self._in_flight:
            if has_next and pacer.has_room(self._in_flight):
                self._in_flight += 1
                group.create_task(self._work(*self._waiting.popleft()))
            else:
                self._one_ended.clear()
                await self._one_ended.wait()

    async def _work(self, slot: Slot, job: Job) -> None:
        before = slot.run.usage if slot.run and job is Job.GO_ON else Usage()
        slot.is_running = True
        try:
            await do_job(self._driver, self._plan, slot, job)
            assert slot.run
            self._pacer.note(slot.run, before)
        except (InvalidInputError, ConflictError) as error:
            slot.error = RunError(code=error.code, message=error.message)
        finally:
            slot.is_running = False
            self._in_flight -= 1
            self._one_ended.set()
        self._done += 1

    async def _now_and_then(self, seconds: float, action: Callable[[], Awaitable[None]]) -> None:
        took = 0.0
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._all_ended.wait(), max(seconds, took / _SHARE))
                return
            began = time.monotonic()
            await action()
            took = time.monotonic() - began

    async def _write(self) -> None:
        async def write() -> None:
            async with self._writing:
                await asyncio.to_thread(self._plan.output.write, self._plan.slots, self._plan.rules)

        # A thread cannot be cancelled, so the next write must wait for this one.
        await asyncio.shield(write())

    async def _report(self) -> None:
        if on_progress := self._plan.request.on_progress:
            on_progress(self._summary())

    def _summary(self) -> BatchSummary:
        summary = summarise(self._plan, to_do=self._to_do, done_now=self._done, seconds=time.monotonic() - self._began)
        summary.stopped = self._pacer.stopped
        return summary
