"""`Roundtable`: launch runs, wait for them, and answer their questions. The rules live in the runtime."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing
from os import PathLike, fspath
from typing import Any, Literal, Self, Unpack

from roundtable.batch import reading_back
from roundtable.batch.request import BatchRequest, Rows
from roundtable.batch.runner import run_batch
from roundtable.domain import inputs
from roundtable.domain.access import DEFAULT_TENANT, LOCAL_USER, Grant, Key, NewKey, Role
from roundtable.domain.batches import Batch, BatchSummary
from roundtable.domain.errors import InvalidInputError, NotFoundError
from roundtable.domain.events import Event
from roundtable.domain.inbox import PauseGroup
from roundtable.domain.keywords import BatchOptions, Filters, LaunchOptions, known
from roundtable.domain.mcp_prompts import McpPrompt
from roundtable.domain.queue import QueueStatus
from roundtable.domain.runs import ModelCheck, Pause, Pruned, Receipt, Replay, Run
from roundtable.domain.table import Table
from roundtable.models.protocol import Model
from roundtable.models.roster import Roster
from roundtable.report.batches import batch_report
from roundtable.report.runs import run_report
from roundtable.runtime import (
    admission,
    answer_forms,
    answers,
    batches,
    mcp_prompts,
    notes,
    queries,
    retries,
    transitions,
)
from roundtable.runtime.host import Host
from roundtable.runtime.live.follow import follow as follow_run
from roundtable.runtime.lookup import find_pause, find_run
from roundtable.runtime.orders import Order, TableSource, table_of
from roundtable.runtime.revisiting import forks, pruning, replay, transfer
from roundtable.runtime.serving.keys import create_key, list_keys, principal, revoke
from roundtable.runtime.temporal import serve as serve_temporal
from roundtable.runtime.trial import Loading, try_table
from roundtable.runtime.workers import operating, shift
from roundtable.runtime.workers.worker import Worker
from roundtable.tools.toolbox import GivenTools, Toolbox

DEFAULT_DB = ".roundtable/roundtable.db"
_LOCAL_LOGIN = mcp_prompts.login_name(DEFAULT_TENANT, LOCAL_USER)


class Roundtable:
    """A database of runs, and the means to drive them. Use it with `async with`, or call `close`.

    `db` is a path or an SQLAlchemy URL. `models` and `tools` are found by name, before a table's own.
    With `drive=False` it stores and reads, but never calls a model. With `approvals=False`, calls that need
    approval are refused. Any id may be cut to a unique prefix.
    """

    def __init__(
        self,
        db: str | PathLike[str] = DEFAULT_DB,
        *,
        models: Mapping[str, Model] | None = None,
        tools: GivenTools | None = None,
        max_concurrent_runs: int = 256,
        drive: bool = True,
        migrate: bool = True,
        approvals: bool = True,
    ) -> None:
        self._host = Host(
            db=db,
            roster=Roster(models or {}),
            toolbox=Toolbox(tools or ()),
            max_concurrent_runs=inputs.whole_number("max_concurrent_runs", max_concurrent_runs, 1, 30_000),
            drives=drive,
            migrate=migrate,
            approvals=approvals,
        )

    async def __aenter__(self) -> Self:
        self._host.is_closed = False
        async with self._host.open():
            return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Hand unfinished runs back, to be resumed by any process, and close the database."""
        await self._host.close()

    async def start(self, table: TableSource, task: str, **options: Unpack[LaunchOptions]) -> Run:
        """Store a run, and return it without working on it.

        `table` is a Table, a file, a built-in name, or None for the session's last table or the default.
        The same user and `request_id` always give the same run. `session_id` makes it a follow-up.
        """
        async with self._host.open() as driver:
            row = await admission.admit(driver.services, _order(table, task, options), check_setup=False)
            return await queries.view(driver.services.store, row)

    async def run(self, table: TableSource, task: str, **options: Unpack[LaunchOptions]) -> Run:
        """`start`, then `wait`. A run that fails is returned, not raised."""
        async with self._host.open() as driver:
            return await driver.settle(await driver.admit(_order(table, task, options)))

    async def wait(self, run_id: str, timeout: float | None = None) -> Run:
        """Return once the run waits or ends, and drive it if no live process does.

        After `timeout` seconds it returns the run as it stands, and the run goes on.
        """
        async with self._host.open() as driver:
            return await driver.settle_within(await find_run(driver.services.store, run_id), timeout)

    async def get(self, run_id: str) -> Run:
        async with self._host.open() as driver:
            store = driver.services.store
            return await queries.view(store, await find_run(store, run_id))

    async def runs(
        self,
        *,
        status: str | Sequence[str] | None = None,
        limit: int = 100,
        after: str | None = None,
        **filters: Unpack[Filters],
    ) -> list[Run]:
        """Newest first. For the next page, give the last run's id as `after`."""
        async with self._host.open() as driver:
            store = driver.services.store
            where = await queries.run_filter(store, **known(filters, Filters))
            return await queries.list_runs(store, where, status=status, after=after, limit=limit)

    async def pauses(
        self,
        *,
        status: str | Sequence[str] | None = "open",
        run_id: str | None = None,
        limit: int = 100,
        after: str | None = None,
        **filters: Unpack[Filters],
    ) -> list[Pause]:
        """Oldest first; `status=None` includes closed ones. For the next page, give the last id as `after`."""
        async with self._host.open() as driver:
            store = driver.services.store
            where = await queries.run_filter(store, **known(filters, Filters))
            return await queries.list_pauses(store, where, status=status, run_id=run_id, after=after, limit=limit)

    async def pause(self, pause_id: str) -> Pause:
        async with self._host.open() as driver:
            return await queries.one_pause(driver.services.store, pause_id)

    async def inbox(self, **filters: Unpack[Filters]) -> list[PauseGroup]:
        """All open pauses, with equal questions grouped."""
        async with self._host.open() as driver:
            store = driver.services.store
            return await queries.inbox(store, await queries.run_filter(store, **known(filters, Filters)))

    async def events(self, run_id: str, after: int = 0, follow: bool = False) -> AsyncIterator[Event]:
        """The run's events with a `seq` above `after`. With `follow` it is a `wait` that shows live text too."""
        after = inputs.whole_number("after", after, 0, 2**62)
        async with self._host.open() as driver:
            store = driver.services.store
            row = await find_run(store, run_id)
            events = (
                follow_run(driver, row, after)
                if follow
                else queries.stored_events(store, row, after, row.head.last_seq)
            )
            async with aclosing(events):
                async for event in events:
                    yield event

    async def answer(
        self,
        pause_id: str,
        text: str | None = None,
        *,
        action: Literal["accept", "decline"] = "accept",
        data: Any = None,
        idempotency_key: str | None = None,
        expected_version: int | None = None,
    ) -> Receipt:
        """Store the answer and queue the run; `wait` drives it on. Declining goes on with the assumption."""
        async with self._host.open() as driver:
            pause = await find_pause(driver.services.store, pause_id)
            content = answer_forms.answer_content(pause, text, action, data)
            return await answers.answer(driver.services, pause, content, idempotency_key, expected_version)

    async def decide(
        self,
        pause_id: str,
        decisions: Sequence[Mapping[str, Any]],
        *,
        idempotency_key: str | None = None,
        expected_version: int | None = None,
    ) -> Receipt:
        """Like `answer`, for tool calls. Each has a `call_id`, a `decision` and perhaps a `reason`."""
        async with self._host.open() as driver:
            pause = await find_pause(driver.services.store, pause_id)
            content = answer_forms.decisions_content(pause, decisions)
            return await answers.answer(driver.services, pause, content, idempotency_key, expected_version)

    async def cancel(self, run_id: str) -> Run:
        """Stop the run, in whichever process it is, and keep its finished turns. An ended run is unchanged."""
        async with self._host.open() as driver:
            store = driver.services.store
            row = await find_run(store, run_id)
            await transitions.cancel(store, row.head.pk)
            return await queries.current(store, row)

    async def resume(self, run_id: str) -> Run:
        """Queue a failed run again, then `wait`. Only the calls that failed are made anew."""
        async with self._host.open() as driver:
            return await driver.settle(await driver.requeue(await find_run(driver.services.store, run_id)))

    async def interject(self, run_id: str, text: str) -> Run:
        """Give the manager a note. It, and every agent after it, reads that from the run's next step on."""
        async with self._host.open() as driver:
            store = driver.services.store
            row = await find_run(store, run_id)
            await notes.interject(store, row.head.pk, text)
            return await queries.current(store, row)

    async def fork(
        self,
        run_id: str,
        *,
        round: int | None = None,  # noqa: A002
        pause_id: str | None = None,
        answer: str | None = None,
        table: TableSource = None,
        model: str | None = None,
        request_id: str | None = None,
    ) -> Run:
        """Store a new run that starts from a round or a pause of this one, and pays only from there.

        Like `start`, it does not work on it: `wait` does. The same `request_id` gives the same fork.
        """
        async with self._host.open() as driver:
            services = driver.services
            parent = await find_run(services.store, run_id)
            row = await forks.fork(
                services,
                parent,
                round_number=round,
                pause_id=pause_id,
                answer=answer,
                table=table,
                model=model,
                request_id=request_id,
            )
            return await queries.view(services.store, row)

    async def replay(self, run_id: str, *, table: TableSource = None) -> Replay:
        """Derive the run again from its journal, offline, and name the first call that differs."""
        async with self._host.open() as driver:
            row = await find_run(driver.services.store, run_id)
            return await replay.replay(driver.services, row, None if table is None else table_of(table))

    async def export_run(self, run_id: str) -> dict[str, Any]:
        """The whole run as versioned JSON, with the text of its sources."""
        async with self._host.open() as driver:
            return await transfer.export_run(driver.services, await find_run(driver.services.store, run_id))

    async def import_run(self, document: Mapping[str, Any]) -> Run:
        """Store an exported run. Its table can name programs and addresses, so go on only with runs that you trust."""
        async with self._host.open() as driver:
            return await queries.view(driver.services.store, await transfer.import_run(driver.services, document))

    async def prune(self, older_than_days: float = 30, *, dry_run: bool = False) -> Pruned:
        """Remove the sessions whose runs all ended that long ago."""
        async with self._host.open() as driver:
            return await pruning.prune(driver.services.store, older_than_days, dry_run=dry_run)

    async def batch(
        self, file: Rows, table: TableSource = None, *, out: str | PathLike[str], **options: Unpack[BatchOptions]
    ) -> BatchSummary:
        """Run a sheet of tasks, or a list of them, and write the results to `out`. Run it again, and it goes on."""
        request = BatchRequest(file, table, out, **known(options, BatchOptions))
        async with self._host.open() as driver:
            return await run_batch(driver, request)

    async def batches(self) -> list[Batch]:
        async with self._host.open() as driver:
            return await batches.list_batches(driver.services)

    async def report(
        self,
        target: str | PathLike[str],
        *,
        format: Literal["html", "markdown"] = "html",  # noqa: A002
        expected_column: str | None = None,
    ) -> str:
        """The report of a run, by its id, or of a batch, by its name or its output file."""
        if format not in ("html", "markdown"):
            raise InvalidInputError("The format must be 'html' or 'markdown'.")
        name = inputs.text("run or batch", fspath(target) if isinstance(target, PathLike) else target, 4096)
        async with self._host.open() as driver:
            if found := await reading_back.find_batch(driver.services, name):
                rows, vote = await reading_back.rows_of(driver.services, *found, expected_column)
                return await asyncio.to_thread(batch_report, found[0], rows, vote, format)
            try:
                row = await find_run(driver.services.store, name)
            except NotFoundError:
                raise NotFoundError(f"There is no run or batch '{name}' in this database.") from None
            if expected_column is not None:
                raise InvalidInputError("An expected column goes with a batch, not with one run.")
            return run_report(*await queries.with_events(driver.services.store, row), format)

    async def work(
        self,
        *,
        concurrency: int = shift.CONCURRENCY,
        retry_delays: Sequence[float] = retries.DELAYS,
        max_attempts: int = retries.MAX_ATTEMPTS,
        drain_seconds: float = shift.DRAIN_SECONDS,
        temporal: str | None = None,
    ) -> None:
        """Be a worker: take any queued run whose models and tools this process has, until cancelled or closed.

        Then the calls in flight get `drain_seconds` to finish, and the runs are handed back.
        With `temporal`, a host:port, that Temporal server schedules the runs.
        """
        terms = shift.Terms(concurrency, drain_seconds, retries.Retries(retry_delays, max_attempts))
        address = inputs.name("address of Temporal", temporal)
        async with self._host.open() as driver:
            await driver.work(terms, lambda on: serve_temporal(address, on) if address else Worker(on).serve())

    async def queue(self, *, tenant_id: str | None = None) -> QueueStatus:
        async with self._host.open() as driver:
            return await operating.queue_status(driver.services, inputs.name("tenant_id", tenant_id))

    async def recover(self, *, dry_run: bool = False, max_attempts: int = retries.MAX_ATTEMPTS) -> list[Run]:
        """Queue the runs whose owners are dead or silent, or fail those out of attempts. Workers do so themselves."""
        async with self._host.open() as driver:
            policy = retries.Retries(max_attempts=max_attempts)
            return await operating.recover_stale(driver.services, policy, dry_run=dry_run)

    async def create_key(
        self,
        user_id: str,
        *,
        tenant_id: str | None = None,
        role: Role = "user",
        grants: Sequence[Grant] = (),
        name: str | None = None,
    ) -> NewKey:
        """An API key for a server on this database. Its secret, `key`, is shown this once."""
        who = principal(user_id, DEFAULT_TENANT if tenant_id is None else tenant_id, role, grants)
        async with self._host.open() as driver:
            return await create_key(driver.services.store, who, name)

    async def keys(self, *, tenant_id: str | None = None) -> list[Key]:
        async with self._host.open() as driver:
            return await list_keys(driver.services.store, tenant_id)

    async def revoke_key(self, key_id: str) -> Key:
        """With it go the tokens and browser logins that came from it."""
        async with self._host.open() as driver:
            return await revoke(driver.services.store, key_id, None)

    async def prompts(self, table: TableSource) -> list[McpPrompt]:
        """The prompts that the table's MCP servers offer."""
        return await mcp_prompts.list_prompts(self._host.toolbox.servers, table_of(table), _LOCAL_LOGIN)

    async def render_prompt(self, table: TableSource, name: str, arguments: Mapping[str, str] | None = None) -> str:
        """The text of one of them, to use as a task."""
        servers = self._host.toolbox.servers
        return await mcp_prompts.render_prompt(servers, table_of(table), _LOCAL_LOGIN, name, arguments or {})

    # The command line shows a run between the two halves of `run` and `resume`. These are not public.

    async def _start_checked(self, table: TableSource, task: str, **options: Unpack[LaunchOptions]) -> Run:
        """The first half of `run`."""
        async with self._host.open() as driver:
            return await queries.view(driver.services.store, await driver.admit(_order(table, task, options)))

    async def _requeue(self, run_id: str) -> Run:
        """The first half of `resume`."""
        async with self._host.open() as driver:
            store = driver.services.store
            return await queries.view(store, await driver.requeue(await find_run(store, run_id)))

    async def _try_models(self, table: Table, model: str | None, on_loading: Loading | None = None) -> list[ModelCheck]:
        return await try_table(self._host.roster, self._host.toolbox, table, model, _LOCAL_LOGIN, on_loading)


def _order(table: TableSource, task: str, options: LaunchOptions) -> Order:
    return Order(table, task, **known(options, LaunchOptions))
