"""Running a batch: as many rows at once as it may, with the output rewritten along the way."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict, replace

import anyio

from roundtable.batch import recorded
from roundtable.batch.changed_reading import earlier_readings
from roundtable.batch.deferred import DeferredRows, calls_expected
from roundtable.batch.items import BatchItem, RowUsage
from roundtable.batch.jobs import Job, do_job, jobs_of
from roundtable.batch.output import OutputFile
from roundtable.batch.pacing import Pacer
from roundtable.batch.plan import Plan, make_plan
from roundtable.batch.request import BatchRequest
from roundtable.batch.reviewing import unused_corrections, write_reviewed
from roundtable.batch.summary import closing_warnings, preview, summarise
from roundtable.domain.batches import BatchSummary
from roundtable.domain.errors import ConflictError, InvalidInputError
from roundtable.domain.runs import WORKING, RunError
from roundtable.runtime import batches
from roundtable.runtime.engine import Engine
from roundtable.telemetry.logs import logger

PROGRESS_SECONDS = 0.25
LOOK_SECONDS = 1.0
WRITE_SECONDS = 5.0
# Reporting and writing each get at most this share of the time, however long the sheet is.
_SHARE = 0.03
# Deferred rows go on only after a look, so a slow one must not put off the next for long.
_LONGEST_LOOK_SECONDS = 3.0


async def run_batch(engine: Engine, request: BatchRequest) -> BatchSummary:
    async with engine.open() as store:
        plan = await make_plan(engine, request)
        if request.dry_run:
            return preview(plan)
        plan.require_decision()
        for warning in plan.repeats:  # The summary would come too late to stop for them.
            logger.warning("Batch %s: %s", plan.name, warning)
        kept = {"keep": plan.rules, "rerun": None, None: plan.account.settings.get("kept_under")}[request.on_change]
        settings = {
            "out": str(request.out_path or ""),
            "data_columns": list(plan.data),
            "kept_under": kept,
            "rows": len(plan.items),
            "unusable_rows": sum(item.error is not None for item in plan.items),
            "counts_scans": plan.counts_scans,
            "task_column": request.task_column,
            "task_template": request.task_template,
            "reading": asdict(request.reading),
            "earlier_readings": earlier_readings(plan.account.settings, request.reading),
            "patience_seconds": request.patience_seconds,
            "deferred": bool(request.deferred),
            "calls_expected": calls_expected(plan),
        }
        await batches.count_lost_calls(engine.services, plan.name)
        account = await batches.save_account(store, plan.name, settings, request.max_cost_usd, request.max_total_tokens)
        current = {item.run.id for item in plan.items if item.run}
        await batches.keep_as_current(store, plan.name, current, plan.run_ids - current)
        await recorded.record(engine.services, plan)
        active = engine.services.batches[plan.name]
        active.connections = plan.table.models
        active.slots = asyncio.Semaphore(request.concurrency)
        return await _Runner(engine, replace(plan, account=account), jobs_of(plan)).run()


class _Runner:
    def __init__(self, engine: Engine, plan: Plan, jobs: list[tuple[BatchItem, Job]]) -> None:
        self._engine = engine
        self._plan = plan
        # Rows that have been paid for in part come first.
        self._waiting = deque(sorted(jobs, key=lambda item: item[1] is Job.LAUNCH))
        self._to_do = len(jobs)
        self._done = 0
        self._began = time.monotonic()
        reservations = engine.services.batches[plan.name].reservations
        self._pacer = Pacer(
            plan.account, reservations, plan.request.concurrency, plan.request.patience_seconds, drives=plan.drives
        )
        self._deferred = DeferredRows(engine, plan, jobs) if plan.defers else None
        self._in_flight = 0
        self._blocked_reason: str | None = None
        self._one_ended = asyncio.Event()
        self._all_ended = asyncio.Event()
        self._writing = asyncio.Lock()
        busy = {item for item, _ in jobs}
        for item in plan.items:
            if item.run:
                self._pacer.learn(item.run)
        for item in plan.selected:
            if item.run and item not in busy:
                self._pacer.stop_at_cap(item.run)

    async def run(self) -> BatchSummary:
        unrecorded_before = self._unrecorded()
        if self._deferred:
            await self._deferred.prepare()
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._repeat(PROGRESS_SECONDS, self._report))
                look_seconds = PROGRESS_SECONDS if self._deferred else LOOK_SECONDS
                group.create_task(self._repeat(look_seconds, self._look, _LONGEST_LOOK_SECONDS))
                group.create_task(self._repeat(WRITE_SECONDS, self._write))
                await self._start_rows(group)
                self._all_ended.set()
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            await self._write()
        if self._unrecorded() != unrecorded_before:
            await recorded.record(self._engine.services, self._plan)
        if self._deferred and self._plan.drives:
            await self._engine.driver.collecting.tidy()
        await self._look()
        await self._report()
        summary = self._summary()
        summary.warnings += [*closing_warnings(self._plan), *unused_corrections(self._plan.items)]
        return summary

    def _unrecorded(self) -> list[object]:
        """What of the rows can change along the way, and is in none of their runs."""
        return [(item.error, item.added) for item in self._plan.items]

    async def _start_rows(self, group: asyncio.TaskGroup) -> None:
        pacer = self._pacer
        while (has_next := self._waiting and pacer.allows(self._waiting[0][1])) or self._has_rows_under_way():
            if has_next and self._has_room(self._waiting[0][1]):
                self._in_flight += 1
                if self._deferred:
                    self._deferred.began(self._waiting[0][0])
                group.create_task(self._work(*self._waiting.popleft()))
            else:
                self._one_ended.clear()
                await self._one_ended.wait()

    def _has_rows_under_way(self) -> bool:
        return bool(self._in_flight or (self._deferred and self._deferred.waiting and self._pacer.allows(Job.GO_ON)))

    def _has_room(self, job: Job) -> bool:
        if self._deferred:
            return self._deferred.has_room(job, self._in_flight)
        return self._pacer.has_room(self._in_flight)

    async def _work(self, item: BatchItem, job: Job) -> None:
        before = item.run.usage if item.run and job is Job.GO_ON else RowUsage()
        item.is_running = True
        try:
            await do_job(self._engine, self._plan, item, job)
            assert item.run
            if self._deferred and item.run.status in WORKING:
                self._deferred.waiting[item.run.id] = item
                if self._deferred.needs_first_look:
                    await self._look()
                return
            self._pacer.finished(item.run, before)
        except (InvalidInputError, ConflictError) as error:
            item.error = RunError(code=error.code, message=error.message)
        finally:
            item.is_running = False
            self._in_flight -= 1
            self._one_ended.set()
        self._done += 1
        if self._deferred:
            self._deferred.ended(item)

    async def _repeat(self, seconds: float, action: Callable[[], Awaitable[None]], longest: float = math.inf) -> None:
        took = 0.0
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._all_ended.wait(), min(max(seconds, took / _SHARE), longest))
                return
            began = time.monotonic()
            await action()
            took = time.monotonic() - began

    async def _write(self) -> None:
        async def write(output: OutputFile) -> None:
            async with self._writing:
                await write_reviewed(self._engine, self._plan.name, output, self._plan.items, self._plan.rules)

        if self._plan.output:
            # A thread cannot be cancelled, so the next write must wait for this one.
            with anyio.CancelScope(shield=True):
                await asyncio.shield(write(self._plan.output))

    async def _look(self) -> None:
        """Read the lost calls and what rows wait for. Only the database knows, as workers may be doing the rows."""
        store = self._engine.services.store
        if account := await batches.account_of(store, self._plan.name):
            self._plan = replace(self._plan, account=account)
            self._pacer.lost = account.lost
        is_direct = self._in_flight and not self._deferred
        reason = await store.batches.blocked_reason(self._plan.name) if is_direct else None
        if self._deferred:
            reason = await self._look_at_deferred(self._deferred)
        if reason and not self._blocked_reason and not self._plan.request.on_progress:
            logger.warning("The batch %s is held up. %s", self._plan.name, reason)
        self._blocked_reason = reason

    async def _look_at_deferred(self, deferred: DeferredRows) -> str | None:
        """Take up the rows whose results have come, before any new one. Returns what the others wait for."""
        due = await deferred.look(self._plan.account)
        self._waiting.extendleft((item, Job.GO_ON) for item in reversed(due))
        self._one_ended.set()
        return deferred.blocked_reason

    async def _report(self) -> None:
        if on_progress := self._plan.request.on_progress:
            on_progress(self._summary())

    def _summary(self) -> BatchSummary:
        summary = summarise(self._plan, to_do=self._to_do, done_now=self._done, seconds=time.monotonic() - self._began)
        summary.stopped = self._pacer.stopped
        summary.blocked_reason = self._blocked_reason
        if self._deferred:
            summary.seconds_left = None  # Its rows end together, so the first say nothing about the last.
            summary._can_be_left = self._deferred.is_with_provider
        return summary
