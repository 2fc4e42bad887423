"""Driving a run: claim it, execute its program, and store how it stops."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Iterable
from contextlib import nullcontext, suppress
from functools import partial

import anyio

from roundtable.domain.errors import RoundtableError, SetupError
from roundtable.domain.events import Event
from roundtable.domain.limits import PATIENCE_SECONDS
from roundtable.domain.runs import WORKING, Run
from roundtable.domain.text import clean_text
from roundtable.runtime import deferred_calls, leases, results
from roundtable.runtime.collecting.service import Collecting
from roundtable.runtime.execution import working_time
from roundtable.runtime.execution.context import RunContext, RunLimits
from roundtable.runtime.execution.program import Deferred, Failed, Finished, Outcome, Postponed, Program, Waiting
from roundtable.runtime.execution.tracing import log_fields, traced
from roundtable.runtime.leases import Claim, LeaseKeeper
from roundtable.runtime.live.reader import EventReader
from roundtable.runtime.pauses import park
from roundtable.runtime.programs import prepared_program
from roundtable.runtime.queries import stored_events, view
from roundtable.runtime.retries import wait_for_model
from roundtable.runtime.services import Services
from roundtable.runtime.transitions import fail, move
from roundtable.telemetry.logs import logger
from roundtable.telemetry.tracing import code_of
from roundtable.workflow.turns import PostponedError, StepFailedError
from roundtable_store import StoreError
from roundtable_store.errors import LeaseLostError
from roundtable_store.runs import RunRow
from roundtable_store.transaction import RunHead, Transaction

# How soon a caller who could take a run over notices a dead owner. Commits wake it sooner.
POLL_SECONDS = 0.1
_WATCH_SECONDS = 2.0
# A burst of runs starts in waves. So the first calls go out early, and a process that is short of CPU time finishes
# runs while it starts others, and does not hold them all half done.
_STARTS_IN_A_COMMIT = 48


class Driver:
    """Drives the runs that this process's callers wait for, and watches those that another process drives.

    Each run has a task of its own, so a caller who stops waiting loses no call in flight.
    """

    def __init__(self, services: Services, max_concurrent_runs: int) -> None:
        self.services = services
        self.loop = asyncio.get_running_loop()
        self.collecting = Collecting(services)
        self._slots = asyncio.Semaphore(max_concurrent_runs)
        self._starting = asyncio.Semaphore(_STARTS_IN_A_COMMIT)
        self._tasks: dict[int, asyncio.Task[RunRow | None]] = {}
        self._keeper = LeaseKeeper(services.store)
        self._is_closed = False
        services.store.writer.listeners.append(self._stop_if_cancelled)

    async def wait(self, row: RunRow, *, drive: bool, until_deferred: bool = False) -> Run:
        """The run, once it waits for a person or ends. With `drive`, it is driven here if nobody else does.

        With `until_deferred` it also returns once it waits for a provider's batch, or at once if workers drive it.
        """
        was_working = row.head.status in WORKING
        while True:
            if self._is_closed:
                raise RoundtableError("Roundtable was closed. The run is kept, and can be resumed.", code="closed")
            if until_deferred and (deferred_calls.is_waiting(row.head) or not drive):
                return await view(self.services.store, row)
            if row.head.status in WORKING:
                row = await self._next(row, drive=drive)
            elif (run := await view(self.services.store, row, has_just_run=was_working)).status in WORKING:
                row = await self.services.store.runs.get(row.head.pk)
            else:
                return run

    async def follow(self, row: RunRow, after: int, *, drive: bool) -> AsyncGenerator[Event]:
        """Like `wait`, but yields the run's stored and live events meanwhile, in the order that they happened."""
        hub = self.services.hub
        with hub.watch(row.head.session_pk, row.head.last_seq, live=True) as watch:
            reader = EventReader(hub, watch, partial(stored_events, self.services.store, row), after, row.head.id)
            watch.unread.appendleft(row.head.last_seq)
            # No task group, which must not stay open across a yield.
            waiting = asyncio.create_task(self.wait(row, drive=drive))
            waiting.add_done_callback(lambda _: watch.changed.set())
            try:
                while True:
                    async for event in reader.unread():
                        yield event
                    if waiting.done():
                        break
                    await watch.changed.wait()
                async for event in reader.stored(waiting.result().last_seq):
                    yield event
            finally:
                waiting.cancel()
                await asyncio.gather(waiting, return_exceptions=True)

    async def close(self) -> None:
        """Stop the calls in flight and hand the runs back. Replies that already came are still recorded."""
        self._is_closed = True
        await self._stop_all()
        await self._keeper.close()
        await self.collecting.close()

    async def finish_calls(self) -> None:
        """Start no more calls, wait for those in flight, and hand the runs back."""
        try:
            await self.services.in_flight.drain(math.inf)
        finally:
            with anyio.CancelScope(shield=True):
                await self._stop_all()
            self.services.in_flight.reopen()

    async def _stop_all(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _next(self, row: RunRow, *, drive: bool) -> RunRow:
        """The run after its task here has ended, or after a moment's watch on another process."""
        services = self.services
        run = row.head
        if drive and run.pk not in self._tasks and leases.is_free(services, run, services.store.clock.now()):
            self._tasks[run.pk] = asyncio.create_task(self._drive(row), name=f"roundtable-run-{run.id}")
            self._tasks[run.pk].add_done_callback(partial(self._forget, row))
        if drive and (task := self._tasks.get(run.pk)):
            await asyncio.wait([task])
            stopped = None if task.cancelled() else task.result()
            if stopped and stopped.head.version > run.version:
                return stopped
        else:
            due_in = run.retry_at - services.store.clock.now() if run.retry_at else POLL_SECONDS
            if drive and deferred_calls.is_waiting(run):
                self.collecting.start()
                due_in = POLL_SECONDS + (services.store.clock.now() - run.updated_at) / 10
            seconds = due_in if drive else _WATCH_SECONDS
            with services.hub.watch(run.session_pk, run.last_seq, live=False) as watch, suppress(TimeoutError):
                await asyncio.wait_for(watch.changed.wait(), min(seconds, _WATCH_SECONDS))
        return row if self._is_closed else await services.store.runs.get(run.pk)

    async def _drive(self, row: RunRow) -> RunRow | None:
        services = self.services
        async with self._slots:
            try:
                program = await check_drivable(services, row)
            except SetupError as error:
                await leases.mark_blocked(services.store, row.head.pk, error.message)
                raise
            try:
                async with self._starting:
                    claim = await leases.claim(services, row)
                if not claim:
                    return None
                with self._keeper.holding(claim):
                    return await execute(services, claim, program)
            except LeaseLostError:
                return None
            except (Exception, asyncio.CancelledError):
                with suppress(StoreError):
                    await leases.hand_back(services, row.head.pk)
                raise

    def _forget(self, row: RunRow, task: asyncio.Task[RunRow | None]) -> None:
        del self._tasks[row.head.pk]
        if not task.cancelled() and (error := task.exception()):
            logger.info("Stopped driving run %s (%s).", row.head.id, code_of(error), extra=log_fields(row))

    def _stop_if_cancelled(self, runs: Iterable[RunHead]) -> None:
        """Stop cancelled runs, also those that still wait for a slot, which the keeper does not know."""
        for run in runs:
            if run.status == "cancelled" and (task := self._tasks.get(run.pk)):
                task.cancel()


async def check_drivable(services: Services, row: RunRow) -> Program:
    """The run's program, ready to run. Raises, having changed nothing, if this process cannot go on with the run."""
    program = await prepared_program(services, row.launch)
    if row.head.token and (checkpoint := await services.store.runs.checkpoint(row.head.pk)) is not None:
        program.check(row, checkpoint)
    return program


async def execute(services: Services, claim: Claim, program: Program) -> RunRow:
    """Run a claimed run's program until it waits or ends, and return the run as it then is."""
    with traced(claim) as trace:
        context = await RunContext.load(services, claim, program.limits)
        outcome = await _outcome(context, program)
        head = await context.save_last(outcome.checkpoint, partial(_stop, services, claim, program.limits, outcome))
        row = RunRow(head, claim.row.launch, context.journal.get(head.answer_key or ""))
        trace.ended(row, outcome.error if isinstance(outcome, Failed | Postponed) else None)
        return results.with_texts_of(row, outcome.result) if isinstance(outcome, Finished) else row


async def _outcome(context: RunContext, program: Program) -> Outcome:
    claim = context.claim
    seconds = program.limits.run_timeout_seconds
    try:
        async with context.services.batches[claim.batch.name].slots if claim.batch else nullcontext():
            claim.began = time.monotonic()  # Waiting for a batch's slot is not working time.
            async with working_time.limited_to(seconds, claim):
                return await program.run(context)
    except (StoreError, RoundtableError):
        raise
    except PostponedError as error:
        failure = error.failure
        error.__traceback__ = None  # Its frames refer to it, and would keep the whole claim for the cycle collector.
        if failure.code in (deferred_calls.FOR_RESULT, deferred_calls.FOR_ROOM):
            return Deferred(await program.checkpoint_after(context, failure), failure)
        if error.retry_after is not None:
            return Postponed(await program.checkpoint_after(context, failure), failure, error.retry_after)
    except StepFailedError as error:
        failure = error
    except Exception as error:
        if isinstance(error, TimeoutError) and seconds:
            message = f"The run worked for longer than {seconds:g} seconds (run_timeout_seconds)."
            failure = StepFailedError("run_timeout", message)
        else:
            logger.exception("Run %s hit an unexpected error", claim.row.head.id)
            failure = StepFailedError("internal_error", clean_text(f"{type(error).__name__}: {error}"))
    return Failed(await program.checkpoint_after(context, failure), failure)


async def _stop(
    services: Services, claim: Claim, limits: RunLimits, outcome: Outcome, tx: Transaction, run: RunHead
) -> None:
    """Change the run's status, in the transaction that stores its last checkpoint."""
    store = services.store
    match outcome:
        case Waiting(_, questions, stage):
            seconds = limits.pause_timeout_seconds
            park(store, tx, run, questions, stage=stage, timeout_seconds=seconds, on_timeout=limits.on_pause_timeout)
        case Failed(_, error):
            give_up = services.retries.after_failure if services.retries and error.passing else fail
            give_up(store, tx, run, error.code, error.message)
        case Postponed(_, error, retry_after):
            patience = (claim.batch.settings if claim.batch else {}).get("patience_seconds", PATIENCE_SECONDS)
            # Time spent on a try that hung counts as waiting too.
            run.waited_seconds += time.monotonic() - claim.began if run.waited_seconds else 0
            wait_for_model(store, tx, run, error.code, error.message, retry_after, patience)
        case Deferred(_, why):
            await deferred_calls.queue_until_ready(store, tx, run, claim.row.launch.batch, why)
        case Finished(_, result, answer_key, interjections_seen, pointers):
            move(tx, run, "succeeded")
            late = ["A note came too late for the panel to see it."] if run.notes > interjections_seen else []
            run.result = results.stored_form(result, pointers) | {"warnings": [*result.warnings, *late]}
            run.answer_key = answer_key
            summary = result.model_dump(
                include={"verdict", "agreement", "stop_reason", "tally", "confidence", "accepted"}
            )
            store.events.add(tx, run, "run.succeeded", summary, key=answer_key)
