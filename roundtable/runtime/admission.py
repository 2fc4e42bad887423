"""Letting a run in: a new one, or a failed one that is resumed."""

from typing import Any

from roundtable.domain import inputs, limits
from roundtable.domain.access import DEFAULT_TENANT, LOCAL_USER
from roundtable.domain.errors import ConflictError
from roundtable.domain.table import Table
from roundtable.domain.text import excerpt
from roundtable.runtime.casting import all_small, cast, default_model, warm_up
from roundtable.runtime.lookup import find_session
from roundtable.runtime.once import is_repeat, remember
from roundtable.runtime.orders import Options, Order, content_hash, options_of, sources_of, table_of
from roundtable.runtime.pauses import expire_overdue
from roundtable.runtime.revisiting.pruning import spare_sources
from roundtable.runtime.services import Services
from roundtable.runtime.snapshots import Snapshot
from roundtable.runtime.transitions import move, requeue
from roundtable.tools.toolbox import Needs, tool_names
from roundtable.workflow.state import MANAGER_DISPATCH
from roundtable_store import ParticipantRow, SessionRow, Store
from roundtable_store.ids import new_id, new_pk
from roundtable_store.runs import Launch, RunFilter, RunRow
from roundtable_store.transaction import RunHead, Transaction


async def admit(services: Services, order: Order, *, check_setup: bool) -> RunRow:
    """Store a run, or return the one that this request made before."""
    store, task = services.store, inputs.text("task", order.task, limits.TASK_CHARS)
    request_id = inputs.name("request_id", order.request_id)
    session = await _session(store, order)
    last = session and await _last_run(store, session)
    options, sources = options_of(order, Options(**last.launch.options) if last else None), sources_of(order)
    table, model = await _table_and_model(services, order, options.model, last or None)
    snapshot = services.snapshots.take(table, small_model=all_small(services.roster, table, model))
    launch = Launch(
        session_id="",
        user_id=session["user_id"] if session else inputs.name("user_id", order.user_id) or LOCAL_USER,
        tenant_id=session["tenant_id"] if session else inputs.name("tenant_id", order.tenant_id) or DEFAULT_TENANT,
        request_id=request_id,
        request_hash=request_id and content_hash(order, table, task, session["id"] if session else None, options),
        batch=order.batch,
        table_name=table.name,
        snapshot=snapshot.digest,
        model=model,
        options={},
        created_at=0,
        metadata=inputs.metadata(order.metadata),
        task=task,
    )
    if check_setup:
        await warm_up(services.roster, table, model)
        cast(services, snapshot, model, options)
    if sources:
        # A repeated request must not need its files again.
        if earlier := await store.writer.write(lambda tx: same_request(store, tx, launch)):
            return earlier
        options.sources = await services.shelf.keep(await services.shelf.read(sources, table.web))
    launch = launch._replace(options=options.model_dump(exclude_defaults=True))
    return await store.writer.write(lambda tx: store_run(store, tx, launch, snapshot, session, options.needs))


async def readmit(store: Store, run_pk: int, key: str | None = None) -> None:
    """Queue a failed run again. Its session may have moved on, so it passes the same check as a new one.

    A run that is waiting for its next attempt waits no longer.
    """

    async def change(tx: Transaction, run: RunHead) -> None:
        if run.status == "cancelled":
            raise ConflictError("This run was cancelled. Start a new one.", code="run_not_resumable")
        if await is_repeat(store, tx, run, key, "resume"):
            return
        if run.retry_at is not None:
            move(tx, run, "queued")
        if run.status == "failed":
            run.last_seq = await enter_session(store, tx, run.session_pk)
            run.error, run.worked_seconds = None, 0.0
            run.attempts += 1
            requeue(store, tx, run, "retry")
            remember(store, tx, run, key, "resume")

    await store.writer.write_run(run_pk, change)


async def store_run(
    store: Store, tx: Transaction, launch: Launch, snapshot: Snapshot, session: SessionRow | None, needs: Needs
) -> RunRow:
    if session and launch.request_id:
        await store.sessions.lock(tx, session["pk"])  # The same request may be getting in just now.
    if earlier := await same_request(store, tx, launch):
        return earlier
    table = snapshot.table
    last_seq = await enter_session(store, tx, session["pk"]) if session else 0
    if sources := launch.options.get("sources"):
        await spare_sources(store, tx, sources)
    session = session or store.sessions.add(tx, session_fields(launch, table))
    run = RunHead(new_pk(tx.now), new_id(), session["pk"], "queued", MANAGER_DISPATCH, last_seq=last_seq)
    launch = launch._replace(session_id=session["id"], created_at=tx.now)
    store.snapshots.add(tx, snapshot.digest, snapshot.body)
    store.participants.add(tx, run.session_pk, _participants(table, launch.model, needs))
    store.events.add(tx, run, "run.queued", {"table": table.name, "kind": "code" if needs.code else "general"})
    store.runs.add(tx, run, launch)
    return RunRow(run.copy(), launch)


async def same_request(store: Store, tx: Transaction, launch: Launch) -> RunRow | None:
    if launch.request_id is None:
        return None
    earlier = await store.runs.by_request(tx, launch.request_id, launch.user_id, launch.tenant_id)
    if earlier and earlier.launch.request_hash != launch.request_hash:
        raise ConflictError(
            f"The request id '{launch.request_id}' belongs to run {earlier.head.id}, which has another task, "
            "table, model, session, sources or starting point. Use a new request id.",
            code="idempotency_conflict",
        )
    return earlier


async def enter_session(store: Store, tx: Transaction, session_pk: int) -> int:
    """The session's last event number, if the session is free."""
    await store.sessions.lock(tx, session_pk)
    last_seq, active, status = await store.runs.activity(tx, session_pk)
    if status == "waiting_input":
        message = f"The session's run {active} is waiting for an answer. Answer it or cancel it first."
        raise ConflictError(message, code="pause_pending")
    if active:
        message = f"The session's run {active} is not finished. Resume it or cancel it first."
        raise ConflictError(message, code="session_busy")
    return last_seq


async def _session(store: Store, order: Order) -> SessionRow | None:
    if order.session_id is None:
        return None
    owner = RunFilter(
        user_id=inputs.name("user_id", order.user_id), tenant_id=inputs.name("tenant_id", order.tenant_id)
    )
    session = await find_session(store, order.session_id, owner)
    await expire_overdue(store)
    return session


async def _last_run(store: Store, session: SessionRow) -> RunRow | None:
    return next(iter(await store.runs.newest(RunFilter(session_pk=session["pk"]), limit=1)), None)


async def _table_and_model(
    services: Services, order: Order, model: str | None, last: RunRow | None
) -> tuple[Table, str]:
    if order.table is None and last:
        return (await services.snapshots.load(last.launch.snapshot)).table_as_given(), model or last.launch.model
    table = table_of(order.table)
    return table, default_model(table, model, order.usual_model)


def session_fields(launch: Launch, table: Table) -> dict[str, Any]:
    return {
        "user_id": launch.user_id,
        "tenant_id": launch.tenant_id,
        "task_text": excerpt(launch.task[:200], 80),
        "mode": table.mode,
        "manager_agent_id": table.manager.id,
        "max_rounds": table.max_rounds,
    }


def _participants(table: Table, model: str, needs: Needs) -> list[ParticipantRow]:
    tools = {seat.id: tool_names(table, seat, needs) for seat in table.seats}
    return [
        {
            "agent_id": agent.id,
            "role": type(agent).__name__.lower(),
            "sort_order": place,
            "capability_snapshot": {"model": agent.model or model, "tools": tools.get(agent.id, [])},
            "thread_id": None,
        }
        for place, agent in enumerate(table.agents)
    ]
