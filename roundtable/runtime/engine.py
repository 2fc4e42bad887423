"""What an open `Roundtable` is: a database, models and tools, and the operations on runs.

Python, the command line, HTTP and batches all call these operations, and only translate. `who` is a server's
caller, who sees and changes only what `access` allows. Without it, the caller may do everything.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import anyio

from roundtable.domain import inputs
from roundtable.domain.access import DEFAULT_TENANT, LOCAL_USER, Principal
from roundtable.domain.batches import ReviewQueue
from roundtable.domain.errors import InvalidInputError, RoundtableError
from roundtable.domain.events import Event
from roundtable.domain.flow import Definition
from roundtable.domain.inbox import PauseGroup, grouped
from roundtable.domain.offers import McpPrompt
from roundtable.domain.queue import QueueStatus
from roundtable.domain.runs import ModelCheck, Pause, Pruned, Receipt, Replay, Run
from roundtable.domain.table import Table
from roundtable.models.registry import ModelRegistry
from roundtable.runtime import access, answers, control, group_answers, mcp_prompts, queries, reviews
from roundtable.runtime.answer_forms import Decisions, Reply
from roundtable.runtime.archive import forks, pruning, replay, transfer
from roundtable.runtime.driver import Driver, check_drivable
from roundtable.runtime.flow_registry import FlowRegistry
from roundtable.runtime.launch import launch_run
from roundtable.runtime.pauses import expire_overdue
from roundtable.runtime.programs import load_program, prepared_program
from roundtable.runtime.requests import ForkRequest, Launchable, LaunchRequest
from roundtable.runtime.retries import RetryPolicy
from roundtable.runtime.services import Services, store_errors
from roundtable.runtime.table.check import OnLoading, check_table
from roundtable.runtime.table.resolve import models_used
from roundtable.runtime.views import asking_run_of, pause_view, run_view
from roundtable.runtime.workers import recovery, temporal
from roundtable.runtime.workers.pool import RunPool, WorkerOptions
from roundtable.runtime.workers.status import queue_status
from roundtable.runtime.workers.worker import Worker
from roundtable.tools.registry import ToolRegistry
from roundtable_store import Store

Who = Principal | None
Statuses = str | Sequence[str] | None


@dataclass(kw_only=True, eq=False)
class Engine:
    """The database opens at the first operation, and stays open until `close`."""

    db: str | PathLike[str]
    models: ModelRegistry
    tools: ToolRegistry
    flows: FlowRegistry
    deps: Any = field(repr=False)
    max_concurrent_runs: int
    # Whether a caller who waits for a run also drives it. If not, that is left to workers.
    drives: bool
    migrate: bool
    approvals: bool
    is_closed: bool = False
    # The batches that were reviewed from Python since their output files were written.
    outdated_outputs: set[str] = field(default_factory=set)
    _driver: Driver | None = None
    _pools: set[RunPool] = field(default_factory=set)
    _opening: asyncio.Lock = field(default_factory=asyncio.Lock)

    # Opening and closing

    @property
    def is_open(self) -> bool:
        return self._driver is not None

    @property
    def driver(self) -> Driver:
        if self._driver is None:
            raise _closed()
        return self._driver

    @property
    def services(self) -> Services:
        return self.driver.services

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Store]:
        """Enclose an operation: open the database if need be, and raise its errors as Roundtable's."""
        with store_errors():
            if self._driver is None:
                await self._connect()
            if self.driver.loop is not asyncio.get_running_loop():
                raise InvalidInputError(
                    "This Roundtable is open on another event loop. Use SyncRoundtable in a script."
                )
            yield self.services.store

    async def close(self) -> None:
        """Hand unfinished runs back, and close the database, the models and the tools."""
        self.is_closed = True
        with anyio.CancelScope(shield=True):
            async with self._opening:
                driver = self._driver
                self._driver = None
            await asyncio.shield(self._shut_down(driver))

    async def finish_calls(self) -> None:
        """Hand back the runs that are driven here, once their calls in flight have ended, so that none is lost."""
        if driver := self._driver:
            await driver.finish_calls()

    # Launching and waiting

    async def start(self, request: LaunchRequest, *, will_drive: bool = False) -> Run:
        """Store a run. If the caller `will_drive` it, one that this process could not drive is refused."""
        async with self.open() as store:
            row = await launch_run(self.services, request, check_setup=will_drive and self.drives)
            return await queries.view(store, row)

    async def run(self, request: LaunchRequest, *, drive: bool = True, until_deferred: bool = False) -> Run:
        """`start`, then `wait`."""
        drive = drive and self.drives
        async with self.open():
            driver = self.driver
            # A batch has checked the set-up once for all its rows.
            row = await launch_run(driver.services, request, check_setup=drive and not request.batch)
            return await driver.wait(row, drive=drive, until_deferred=until_deferred)

    async def wait(
        self, run_id: str, timeout: float | None = None, *, drive: bool = True, until_deferred: bool = False
    ) -> Run:
        """The run, once it waits for a person or ends, or as it stands when the time is up."""
        async with self.open() as store:
            row = await queries.find_run(store, run_id)
            with suppress(TimeoutError):
                async with asyncio.timeout(inputs.timeout(timeout)):
                    return await self.driver.wait(row, drive=drive and self.drives, until_deferred=until_deferred)
            return await queries.current(store, row)

    # Answering and steering

    async def answer(
        self,
        pause_id: str,
        given: Reply | Decisions,
        who: Who = None,
        *,
        key: str | None = None,
        expected_version: int | None = None,
    ) -> Receipt:
        async with self.open() as store:
            pause = await access.own_pause(store, who, pause_id)
            return await answers.answer(self.services, pause, given, key, expected_version, who.via if who else None)

    async def answer_all(
        self, given: group_answers.GroupAnswer, who: Who = None, *, key: str | None = None
    ) -> list[Receipt]:
        async with self.open():
            return await group_answers.answer_all(self.services, given, who, key)

    async def has_answer(self, run_id: str, key: str) -> bool:
        """Whether one of the run's questions was answered with this idempotency key."""
        async with self.open() as store:
            row = await queries.find_run(store, run_id)
            return any(pause.idempotency_key == key for pause in await store.pauses.of_runs([row.head.pk]))

    async def wake(self, run_id: str, input_id: str, who: Principal) -> Run:
        """Call the workers to a run whose answer has this receipt."""
        async with self.open() as store:
            row = await access.run_to_wake(store, who, run_id)
            await answers.wake(self.services, row, input_id)
            return await queries.current(store, row)

    async def cancel(self, run_id: str, who: Who = None) -> Run:
        async with self.open() as store:
            row = await access.visible_run(store, who, run_id)
            user_id = who.user_id if who else row.launch.user_id
            by = {} if user_id == row.launch.user_id else {"reason": "operator", "cancelled_by": user_id}
            await store.writer.write_run(row.head.pk, lambda tx, run: control.cancel(store, tx, run, **by))
            if row.head.awaited_calls and self.drives:
                self.driver.collecting.start()  # To cancel the provider's batch, if no other run has calls in it.
            return await queries.current(store, row)

    async def resume(self, run_id: str, who: Who = None, *, key: str | None = None, will_drive: bool = False) -> Run:
        """Queue a failed run again. `will_drive` is as for `start`."""
        async with self.open() as store:
            await expire_overdue(store)
            row = await access.visible_run(store, who, run_id)
            if row.head.status == "failed" and will_drive and self.drives:
                await check_drivable(self.services, row)
            await control.resume(store, row.head.pk, key)
            return await queries.current(store, row)

    async def ask_absent_seats(self, run_id: str, *, will_drive: bool = False) -> None:
        """Queue a run that succeeded with a short panel again, to ask the seats that were absent."""
        async with self.open() as store:
            row = await queries.find_run(store, run_id)
            if (row.head.result or {}).get("absent") and (checkpoint := await store.runs.checkpoint(row.head.pk)):
                find_program = prepared_program if will_drive and self.drives else load_program
                program = await find_program(self.services, row.launch)
                await control.reopen_at(store, row.head, program.checkpoint_for_absent(row, checkpoint).text)

    async def interject(self, run_id: str, text: str, who: Who = None, *, key: str | None = None) -> Run:
        async with self.open() as store:
            row = await access.own_run(store, who, run_id)
            await control.interject(store, row.head.pk, text, key)
            return await queries.current(store, row)

    # Reviewing

    async def review(
        self,
        run_id: str,
        who: Who = None,
        *,
        verdict: object = None,
        data: object = None,
        note: object = None,
        replace: bool = True,
    ) -> Run:
        async with self.open() as store:
            row = await access.visible_run(store, who, run_id)
            await reviews.review(self.services, row, who, verdict, data, note, replace=replace)
            return await queries.view(store, row)

    async def undo_review(self, run_id: str, who: Who = None) -> Run:
        async with self.open() as store:
            row = await access.visible_run(store, who, run_id)
            await reviews.undo(store, row)
            return await queries.view(store, row)

    async def to_review(self, batch: str, request: reviews.ReviewRequest, who: Who = None) -> ReviewQueue:
        async with self.open():
            return await reviews.offer(self.services, batch, who, request)

    # Reading

    async def get(self, run_id: str, who: Who = None) -> Run:
        async with self.open() as store:
            return await queries.view(store, await access.visible_run(store, who, run_id))

    async def by_request_id(self, who: Principal, request_id: str) -> Run | None:
        """The run that the caller launched with this request id, if there is one."""
        async with self.open() as store:
            row = await store.runs.committed_by_request(request_id, who.user_id, who.tenant_id)
            return await queries.view(store, row) if row else None

    async def models_of(self, run_id: str) -> list[str]:
        """The models that the run's agents are set to use."""
        async with self.open() as store:
            launch = (await access.visible_run(store, None, run_id)).launch
            return models_used((await self.services.snapshots.load(launch.snapshot)).table, launch.model)

    async def get_with_events(self, run_id: str, who: Who = None) -> tuple[Run, list[Event]]:
        """The run, and the events that led to it as it stands."""
        async with self.open() as store:
            row = await access.visible_run(store, who, run_id)
            run = await queries.view(store, row)
            return run, [event async for event in queries.stored_events(store, row, 0, run.last_seq)]

    async def events(self, run_id: str, after: int, who: Who = None, *, follow: bool = False) -> AsyncGenerator[Event]:
        """The run's stored events above `after`. With `follow` it is a `wait`, and has the live ones too."""
        after = inputs.whole_number("after", after, 0, 2**62)
        async with self.open() as store:
            row = await access.visible_run(store, who, run_id)
            if follow:
                events = self.driver.follow(row, after, drive=self.drives)
            else:
                events = queries.stored_events(store, row, after, row.head.last_seq)
            async with aclosing(events):
                async for event in events:
                    yield event

    async def runs(
        self, filters: Mapping[str, Any], who: Who = None, *, status: Statuses, after: str | None, limit: int
    ) -> list[Run]:
        async with self.open() as store:
            where = await access.visible_among(store, who, filters)
            return await queries.list_runs(store, where, status=status, after=after, limit=limit) if where else []

    async def pauses(
        self,
        filters: Mapping[str, Any],
        who: Who = None,
        *,
        status: Statuses,
        run_id: str | None,
        after: str | None,
        limit: int,
    ) -> list[Pause]:
        async with self.open() as store:
            if not (where := await access.visible_among(store, who, filters)):
                return []
            return await queries.list_pauses(store, where, status=status, run_id=run_id, after=after, limit=limit)

    async def pause(self, pause_id: str, who: Who = None) -> Pause:
        async with self.open() as store:
            await expire_overdue(store)
            pause = await queries.find_pause(store, pause_id, access.visible_to(who))
            return pause_view(pause, asking_run_of(await store.runs.get(pause.run_pk)))

    async def inbox(self, filters: Mapping[str, Any], who: Who = None) -> list[PauseGroup]:
        async with self.open() as store:
            where = await access.visible_among(store, who, filters)
            return grouped([pause async for pause in queries.open_pauses(store, where)]) if where else []

    # Stored runs

    async def fork(self, run_id: str, request: ForkRequest, who: Who = None) -> Run:
        async with self.open() as store:
            parent = await access.own_run(store, who, run_id)
            return await queries.view(store, await forks.fork(self.services, parent, request))

    async def replay(self, run_id: str, table: Launchable, who: Who = None) -> Replay:
        async with self.open() as store:
            return await replay.replay(self.services, await access.visible_run(store, who, run_id), table)

    async def export_run(self, run_id: str, who: Who = None) -> dict[str, Any]:
        async with self.open() as store:
            row = await access.visible_run(store, who, run_id)
            access.require_admin(who)
            return await transfer.export_run(self.services, row)

    async def import_run(self, document: Mapping[str, Any]) -> Run:
        async with self.open() as store:
            return await queries.view(store, await transfer.import_run(self.services, document))

    async def prune(self, older_than_days: float, *, dry_run: bool, reviewed: bool) -> Pruned:
        async with self.open() as store:
            return await pruning.prune(store, older_than_days, dry_run=dry_run, reviewed=reviewed)

    # Workers

    async def work(self, options: WorkerOptions, temporal_address: str | None = None) -> None:
        """Be a worker, until cancelled or closed."""
        async with self.open():
            if not self.drives:
                raise InvalidInputError("A Roundtable with drive=False cannot be a worker.")
            pool = RunPool(self.services, options, self.driver.collecting)
            self._pools.add(pool)
            try:
                await pool.serve(temporal.serve(temporal_address, pool) if temporal_address else Worker(pool).serve())
            finally:
                self._pools.discard(pool)

    async def queue(self, tenant_id: str | None) -> QueueStatus:
        async with self.open():
            return await queue_status(self.services, tenant_id)

    async def recover(self, retries: RetryPolicy, *, dry_run: bool) -> list[Run]:
        async with self.open():
            return [run_view(row) for row in await recovery.recover_stale(self.services, retries, dry_run=dry_run)]

    # Tables. These need no database.

    async def check(self, table: Table, model: str | None, on_loading: OnLoading | None) -> list[ModelCheck]:
        return await check_table(self.models, self.tools, table, model, _login_of(None), on_loading)

    async def prompts(self, table: Definition, who: Who = None) -> list[McpPrompt]:
        return await mcp_prompts.list_prompts(self.tools.servers, table, _login_of(who))

    async def render_prompt(self, table: Definition, name: str, arguments: Mapping[str, str], who: Who = None) -> str:
        return await mcp_prompts.render_prompt(self.tools.servers, table, _login_of(who), name, arguments)

    async def _connect(self) -> None:
        async with self._opening:
            if self.is_closed:
                raise _closed()
            if self._driver is None:
                services = await Services.open(
                    self.db,
                    self.models,
                    self.tools,
                    self.flows,
                    deps=self.deps,
                    migrate=self.migrate,
                    approvals=self.approvals,
                )
                self._driver = Driver(services, self.max_concurrent_runs)

    async def _shut_down(self, driver: Driver | None) -> None:
        async with AsyncExitStack() as last_first:
            last_first.push_async_callback(self.models.aclose)
            last_first.push_async_callback(self.tools.servers.aclose)
            if driver:
                last_first.push_async_callback(driver.services.close)
                await asyncio.gather(driver.close(), *(pool.close() for pool in self._pools))


def _closed() -> RoundtableError:
    return RoundtableError("This Roundtable is closed. Open a new one.", code="closed")


def _login_of(who: Who) -> str:
    return mcp_prompts.login_name(*((who.tenant_id, who.user_id) if who else (DEFAULT_TENANT, LOCAL_USER)))
