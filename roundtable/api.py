"""`Roundtable`: launch runs, wait for them, and answer their questions. Each call is one of the engine's operations."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing
from os import PathLike
from typing import Any, Literal, Self, Unpack

from roundtable.batch import report_rows
from roundtable.batch.calibrating import CalibrationRequest, calibrate_stored
from roundtable.batch.request import BatchRequest, Rows
from roundtable.batch.reviewing import update_outdated
from roundtable.batch.runner import run_batch
from roundtable.domain import inputs
from roundtable.domain.access import DEFAULT_TENANT, Grant, Key, NewKey, Role
from roundtable.domain.batches import Batch, BatchSummary, ReviewQueue
from roundtable.domain.calibration import ACCURACY, RISK, Calibration
from roundtable.domain.errors import InvalidInputError, NotFoundError
from roundtable.domain.events import Event
from roundtable.domain.flow import Flow
from roundtable.domain.frames import RowFormat
from roundtable.domain.inbox import PauseGroup, reference_to
from roundtable.domain.keywords import BatchOptions, Filters, LaunchOptions, known
from roundtable.domain.offers import McpPrompt
from roundtable.domain.queue import QueueStatus
from roundtable.domain.runs import Pause, Pruned, Receipt, Replay, ReviewOrder, Run
from roundtable.models.agents import AgentFunction
from roundtable.models.protocol import Model
from roundtable.models.registry import ModelRegistry
from roundtable.report.batches import batch_report
from roundtable.report.pairs import pair_report
from roundtable.report.runs import run_report
from roundtable.runtime import batches, keys, retries
from roundtable.runtime.answer_forms import Decisions, Reply
from roundtable.runtime.engine import Engine
from roundtable.runtime.flow_registry import FlowRegistry
from roundtable.runtime.group_answers import GroupAnswer
from roundtable.runtime.requests import ForkRequest, Launchable, LaunchRequest, TableSource, table_of
from roundtable.runtime.reviews import ReviewRequest
from roundtable.runtime.service import outputs
from roundtable.runtime.workers import pool
from roundtable.tools.registry import GivenTools, ToolRegistry

DEFAULT_DB = ".roundtable/roundtable.db"


class Roundtable:
    """A database of runs, and the means to drive them. Use it with `async with`, or call `close`.

    `db` is a path or an SQLAlchemy URL. `models` and `tools` are found by name, before a table's own.
    `agents` are functions from a prompt to text, which take the seats that name them.
    With `drive=False` it stores and reads, but never calls a model. With `approvals=False`, calls that need
    approval are refused. `flows` can be launched by name, and their runs resumed. `deps` is handed to tools and
    flows, and is never stored. Any id may be cut to a unique prefix.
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
        agents: Mapping[str, AgentFunction] | None = None,
        flows: Sequence[Flow] = (),
        deps: Any = None,
    ) -> None:
        self._engine = Engine(
            db=db,
            models=ModelRegistry(models or {}, agents or {}),
            tools=ToolRegistry(tools or ()),
            flows=FlowRegistry(flows or ()),
            deps=deps,
            max_concurrent_runs=inputs.whole_number("max_concurrent_runs", max_concurrent_runs, 1, 30_000),
            drives=drive,
            migrate=migrate,
            approvals=approvals,
        )

    async def __aenter__(self) -> Self:
        self._engine.is_closed = False
        async with self._engine.open():
            return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Hand unfinished runs back, to be resumed by any process, and close the database."""
        try:
            await update_outdated(self._engine)
        finally:
            await self._engine.close()

    async def start(self, table: Launchable, task: str, **options: Unpack[LaunchOptions]) -> Run:
        """Store a run, and return it without working on it.

        `table` is a Table, a file, a built-in name, a flow or its name, or None for the session's last table or the
        default. The same user and `request_id` always give the same run. `session_id` makes it a follow-up.
        """
        return await self._engine.start(LaunchRequest(table, task, **known(options, LaunchOptions)))

    async def run(self, table: Launchable, task: str, **options: Unpack[LaunchOptions]) -> Run:
        """Store a run and work on it: `start`, then `wait`. A run that fails is returned, not raised."""
        return await self._engine.run(LaunchRequest(table, task, **known(options, LaunchOptions)))

    async def wait(self, run_id: str, timeout: float | None = None) -> Run:
        """Return once the run waits or ends, and drive it if no live process does.

        After `timeout` seconds it returns the run as it stands, and the run goes on.
        """
        return await self._engine.wait(run_id, timeout)

    async def get(self, run_id: str) -> Run:
        """Read a run as it stands, without working on it."""
        return await self._engine.get(run_id)

    async def runs(
        self,
        *,
        status: str | Sequence[str] | None = None,
        limit: int = 100,
        after: str | None = None,
        **filters: Unpack[Filters],
    ) -> list[Run]:
        """List runs, the newest first. For the next page, give the last run's id as `after`."""
        return await self._engine.runs(known(filters, Filters), status=status, after=after, limit=limit)

    async def pauses(
        self,
        *,
        status: str | Sequence[str] | None = "open",
        run_id: str | None = None,
        limit: int = 100,
        after: str | None = None,
        **filters: Unpack[Filters],
    ) -> list[Pause]:
        """List pauses, the oldest first. `status=None` includes closed ones, and `after` takes a page's last id."""
        where = known(filters, Filters)
        return await self._engine.pauses(where, status=status, run_id=run_id, after=after, limit=limit)

    async def pause(self, pause_id: str) -> Pause:
        """Read one pause, whether it is open or closed."""
        return await self._engine.pause(pause_id)

    async def inbox(self, **filters: Unpack[Filters]) -> list[PauseGroup]:
        """All open pauses, with equal questions grouped."""
        return await self._engine.inbox(known(filters, Filters))

    async def events(self, run_id: str, after: int = 0, follow: bool = False) -> AsyncIterator[Event]:
        """The run's events with a `seq` above `after`. With `follow` it is a `wait` that shows live text too."""
        async with aclosing(self._engine.events(run_id, after, follow=follow)) as events:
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
        reply = Reply(text, action, data)
        return await self._engine.answer(pause_id, reply, key=idempotency_key, expected_version=expected_version)

    async def answer_all(
        self,
        question: str | Pause | PauseGroup,
        text: str | None = None,
        *,
        batch: str | None = None,
        standing: bool = False,
        action: Literal["accept", "decline"] = "accept",
        data: Any = None,
    ) -> list[Receipt]:
        """Answer all equal open questions at once. `question` is their text, their group, or one of their pauses.

        If `standing`, the `batch` gets the same answer whenever it asks that later.
        """
        return await self._engine.answer_all(
            GroupAnswer(reference_to(question), Reply(text, action, data), batch, standing)
        )

    async def decide(
        self,
        pause_id: str,
        decisions: Sequence[Mapping[str, Any]],
        *,
        idempotency_key: str | None = None,
        expected_version: int | None = None,
    ) -> Receipt:
        """Like `answer`, for tool calls. Each has a `call_id`, a `decision` and perhaps a `reason`."""
        given = Decisions(decisions)
        return await self._engine.answer(pause_id, given, key=idempotency_key, expected_version=expected_version)

    async def cancel(self, run_id: str) -> Run:
        """Stop the run, in whichever process it is, and keep its finished turns. An ended run is unchanged."""
        return await self._engine.cancel(run_id)

    async def resume(self, run_id: str) -> Run:
        """Queue a failed run again, then `wait`. Only the calls that failed are made anew."""
        queued = await self._engine.resume(run_id, will_drive=True)
        return await self._engine.wait(queued.id)

    async def interject(self, run_id: str, text: str) -> Run:
        """Give the manager a note. It, and every agent after it, reads that from the run's next step on."""
        return await self._engine.interject(run_id, text)

    async def review(
        self, run_id: str, *, verdict: str | float | None = None, data: Any = None, note: str | None = None
    ) -> Run:
        """Confirm a result, or correct its `verdict` or some fields of its `data`. `result` stays the panel's."""
        return self._reviewed(await self._engine.review(run_id, verdict=verdict, data=data, note=note))

    async def undo_review(self, run_id: str) -> Run:
        """Remove the review of a run's result."""
        return self._reviewed(await self._engine.undo_review(run_id))

    def _reviewed(self, run: Run) -> Run:
        """Note that the output of the run's batch is behind. To rewrite it for each review would be slow."""
        if run.batch:
            self._engine.outdated_outputs.add(run.batch)
        return run

    async def to_review(
        self,
        batch: str | PathLike[str],
        *,
        order: ReviewOrder = "random",
        limit: int = 10,
        reviewer: str | None = None,
        skip: Sequence[str] = (),
    ) -> ReviewQueue:
        """The batch's next rows to review. No other `reviewer` gets them, until this one asks again."""
        name = await report_rows.name_of(self._engine, inputs.target("batch", batch))
        return await self._engine.to_review(name, ReviewRequest(order, limit, reviewer, skip))

    async def fork(
        self,
        run_id: str,
        *,
        round: int | None = None,  # noqa: A002
        pause_id: str | None = None,
        answer: str | None = None,
        table: Launchable = None,
        model: str | None = None,
        request_id: str | None = None,
        key: str | None = None,
        note: str | None = None,
    ) -> Run:
        """Store a new run that starts from a round, a pause or a flow's key of this one, and pays only from there.

        Like `start`, it does not work on it: `wait` does. The same `request_id` gives the same fork.
        """
        request = ForkRequest(round, pause_id, answer, table, model, request_id, key, note)
        return await self._engine.fork(run_id, request)

    async def replay(self, run_id: str, *, table: Launchable = None) -> Replay:
        """Derive the run again from its journal, offline, and name the first call that differs."""
        return await self._engine.replay(run_id, table)

    async def export_run(self, run_id: str) -> dict[str, Any]:
        """The whole run as versioned JSON, with the text of its sources."""
        return await self._engine.export_run(run_id)

    async def import_run(self, document: Mapping[str, Any]) -> Run:
        """Store an exported run. Its table can name programs and addresses, so go on only with runs that you trust."""
        return await self._engine.import_run(document)

    async def prune(self, older_than_days: float = 30, *, dry_run: bool = False, reviewed: bool = False) -> Pruned:
        """Remove the sessions whose runs all ended that long ago. Those with a review go only with `reviewed`."""
        return await self._engine.prune(older_than_days, dry_run=dry_run, reviewed=reviewed)

    async def batch(
        self,
        file: Rows,
        table: Launchable = None,
        *,
        out: str | PathLike[str] | None = None,
        **options: Unpack[BatchOptions],
    ) -> BatchSummary:
        """Run the tasks in a file, a list or a data frame. Run it again, and it goes on.

        The results are written to `out`. Without one, give the batch a `name`, and read them with `rows`.
        """
        return await run_batch(self._engine, BatchRequest(file, table, out, **known(options, BatchOptions)))

    async def rows(self, batch: str | PathLike[str], format: RowFormat = "dicts") -> Any:  # noqa: A002
        """A batch's input with the results beside it, as they stand now: a list of dicts, or a data frame."""
        await update_outdated(self._engine)
        return await report_rows.rows_as(self._engine, inputs.target("batch", batch), format)

    async def calibrate(
        self,
        batch: str | PathLike[str],
        *,
        expected_column: str | None = None,
        accuracy: float = ACCURACY,
        risk: float = RISK,
        recall: Mapping[str, float] | None = None,
    ) -> Calibration:
        """Learn from a column, or else from the batch's reviews, how to weigh the seats. No model is called.

        With a chance of at least `1 - risk`, accepted rows are right at least `accuracy` of the time.
        """
        request = CalibrationRequest(expected_column, accuracy, risk, recall)
        return await calibrate_stored(self._engine, inputs.target("batch", batch), request)

    async def batches(self) -> list[Batch]:
        """List the database's batches."""
        async with self._engine.open():
            return await batches.list_batches(self._engine.services)

    async def report(
        self,
        target: str | PathLike[str],
        other: str | PathLike[str] | None = None,
        *,
        format: Literal["html", "markdown"] = "html",  # noqa: A002
        expected_column: str | None = None,
    ) -> str:
        """The report of a run, by its id, or of a batch, by its name or its output file.

        With `other`, it compares two batches on the rows that they share.
        """
        if format not in ("html", "markdown"):
            raise InvalidInputError("The format must be 'html' or 'markdown'.")
        name = inputs.target("run or batch", target)
        await update_outdated(self._engine)
        if other is not None:
            first = await report_rows.one_of_pair(self._engine, name, expected_column)
            second = await report_rows.one_of_pair(self._engine, inputs.target("batch", other), expected_column)
            return await asyncio.to_thread(pair_report, first, second, format, expected_column)
        if found := await report_rows.of_stored_batch(self._engine, name, expected_column):
            return await asyncio.to_thread(batch_report, found, format)
        try:
            run, events, quotes, given = await outputs.for_report(self._engine, None, name)
        except NotFoundError:
            raise NotFoundError(f"There is no run or batch '{name}' in this database.") from None
        if expected_column is not None:
            raise InvalidInputError("An expected column goes with a batch, not with one run.")
        return await asyncio.to_thread(run_report, run, events, format, quotes, given)

    async def work(
        self,
        *,
        concurrency: int = pool.CONCURRENCY,
        retry_delays: Sequence[float] = retries.DELAYS,
        max_attempts: int = retries.MAX_ATTEMPTS,
        drain_seconds: float = pool.DRAIN_SECONDS,
        temporal: str | None = None,
    ) -> None:
        """Be a worker: take any queued run whose models and tools this process has, until cancelled or closed.

        Then the calls in flight get `drain_seconds` to finish, and the runs are handed back.
        With `temporal`, a host:port, that Temporal server schedules the runs.
        """
        options = pool.WorkerOptions(concurrency, drain_seconds, retries.RetryPolicy(retry_delays, max_attempts))
        await self._engine.work(options, inputs.name("address of Temporal", temporal))

    async def queue(self, *, tenant_id: str | None = None) -> QueueStatus:
        """Count the runs by status, and say what holds the queued ones up."""
        return await self._engine.queue(inputs.name("tenant_id", tenant_id))

    async def recover(self, *, dry_run: bool = False, max_attempts: int = retries.MAX_ATTEMPTS) -> list[Run]:
        """Queue the runs whose owners are dead or silent, or fail those out of attempts. Workers do so themselves."""
        return await self._engine.recover(retries.RetryPolicy(max_attempts=max_attempts), dry_run=dry_run)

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
        holder = keys.principal(user_id, DEFAULT_TENANT if tenant_id is None else tenant_id, role, grants)
        async with self._engine.open() as store:
            return await keys.create_key(store, holder, name)

    async def keys(self, *, tenant_id: str | None = None) -> list[Key]:
        """List the API keys, without their secrets."""
        async with self._engine.open() as store:
            return await keys.list_keys(store, tenant_id)

    async def revoke_key(self, key_id: str) -> Key:
        """Revoke an API key, and the tokens and browser logins that came from it."""
        async with self._engine.open() as store:
            return await keys.revoke(store, key_id, None)

    async def prompts(self, table: TableSource) -> list[McpPrompt]:
        """The prompts that the table's MCP servers offer."""
        return await self._engine.prompts(table_of(table))

    async def render_prompt(self, table: TableSource, name: str, arguments: Mapping[str, str] | None = None) -> str:
        """The text of a prompt that one of the table's MCP servers offers, to use as a task."""
        return await self._engine.render_prompt(table_of(table), name, arguments or {})


def engine_of(rt: Roundtable) -> Engine:
    """The engine behind the facade, for the server and the command line. It is not public."""
    return rt._engine
