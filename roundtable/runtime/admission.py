"""Letting a run in: a new one, or a failed one that is resumed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

from roundtable.domain import limits
from roundtable.domain.errors import ConflictError, InvalidInputError, NotFoundError
from roundtable.domain.table import Table
from roundtable.domain.text import excerpt, fingerprint
from roundtable.runtime import inputs
from roundtable.runtime.casting import all_small, cast, default_model
from roundtable.runtime.lookup import find_session
from roundtable.runtime.pauses import expire_overdue
from roundtable.runtime.services import Services
from roundtable.runtime.snapshots import Snapshot
from roundtable.runtime.transitions import requeue
from roundtable.workflow.state import MANAGER_DISPATCH
from roundtable_store import ParticipantRow, SessionRow, Store
from roundtable_store.ids import new_id, new_pk
from roundtable_store.runs import Launch, RunFilter, RunRow
from roundtable_store.sessions import DEFAULT_TENANT
from roundtable_store.transaction import RunHead, Transaction

LOCAL_USER = "local"

TableSource = Table | str | PathLike[str] | None


@dataclass(frozen=True, slots=True)
class Order:
    """What a caller asks for, as the caller gave it."""

    table: TableSource
    task: str
    request_id: str | None = None
    session_id: str | None = None
    user_id: str | None = None
    tenant_id: str | None = None
    metadata: Mapping[str, Any] | None = None
    model: str | None = None
    force_panel: bool = False


async def admit(services: Services, order: Order, *, check_models: bool) -> RunRow:
    """Store a run, or return the one that this request made before."""
    task = inputs.text("task", order.task, limits.TASK_CHARS)
    request_id = inputs.name("request_id", order.request_id)
    session = await _session(services.store, order)
    table, model = await _table_and_model(services, order, session)
    snapshot = services.snapshots.take(table, small_model=all_small(services.roster, table, model))
    if check_models:
        cast(services.roster, snapshot.table, model)
    flags = {"force_panel": order.force_panel, "joins_session": session}
    launch = Launch(
        session_id="",
        user_id=session["user_id"] if session else inputs.name("user_id", order.user_id) or LOCAL_USER,
        tenant_id=session["tenant_id"]
        if session
        else inputs.name("tenant_id", order.tenant_id) or DEFAULT_TENANT,
        request_id=request_id,
        request_hash=request_id and _content_hash(order, task, session),
        table_name=table.name,
        snapshot=snapshot.digest,
        model=model,
        options={name: True for name, value in flags.items() if value},
        created_at=0,
        metadata=inputs.metadata(order.metadata),
        task=task,
    )
    return await services.store.writer.write(lambda tx: _admit(services.store, tx, launch, snapshot, session))


async def readmit(store: Store, run_pk: int) -> None:
    """Queue a failed run again. Its session may have moved on, so it passes the same check as a new one."""

    async def change(tx: Transaction, run: RunHead) -> None:
        if run.status == "cancelled":
            raise ConflictError("This run was cancelled. Start a new one.", code="run_not_resumable")
        if run.status == "failed":
            run.last_seq = await _enter_session(store, tx, run.session_pk)
            run.error, run.worked_seconds = None, 0.0
            run.attempts += 1
            requeue(store, tx, run, "retry")

    await store.writer.write_run(run_pk, change)


async def _admit(
    store: Store, tx: Transaction, launch: Launch, snapshot: Snapshot, session: SessionRow | None
) -> RunRow:
    if earlier := await _same_request(store, tx, launch):
        return earlier
    table = snapshot.table
    if session:
        last_seq = await _enter_session(store, tx, session["pk"])
    else:
        last_seq, session = 0, store.sessions.add(tx, _session_fields(launch, table))
    run = RunHead(new_pk(), new_id(), session["pk"], "queued", MANAGER_DISPATCH, last_seq=last_seq)
    launch = launch._replace(session_id=session["id"], created_at=tx.now)
    store.snapshots.add(tx, snapshot.digest, snapshot.body)
    store.participants.add(tx, run.session_pk, _participants(table, launch.model))
    store.events.add(tx, run, "run.queued", {"table": table.name})
    store.runs.add(tx, run, launch)
    return RunRow(replace(run), launch)


async def _same_request(store: Store, tx: Transaction, launch: Launch) -> RunRow | None:
    if launch.request_id is None:
        return None
    earlier = await store.runs.by_request(tx, launch.request_id, launch.user_id, launch.tenant_id)
    if earlier and earlier.launch.request_hash != launch.request_hash:
        raise ConflictError(
            f"The request id '{launch.request_id}' belongs to run {earlier.head.id}, which has another task, "
            "table, model or session. Use a new request id.",
            code="idempotency_conflict",
        )
    return earlier


async def _enter_session(store: Store, tx: Transaction, session_pk: int) -> int:
    """The session's last event number, if the session is free."""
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
    session = await find_session(store, order.session_id)
    if order.user_id not in (None, session["user_id"]) or order.tenant_id not in (None, session["tenant_id"]):
        raise NotFoundError(f"There is no session '{order.session_id}' in this database.")
    await expire_overdue(store)
    return session


async def _table_and_model(services: Services, order: Order, session: SessionRow | None) -> tuple[Table, str]:
    source, model = order.table, inputs.name("model", order.model)
    if source is None and session:
        for last in await services.store.runs.newest(RunFilter(session_pk=session["pk"]), limit=1):
            source = (await services.snapshots.load(last.launch.snapshot)).table_as_given()
            model = model or last.launch.model
    if not isinstance(source, Table | str | PathLike | None):
        raise InvalidInputError("The table must be a Table, a file's path or a built-in table's name.")
    table = source if isinstance(source, Table) else Table.load("default" if source is None else source)
    return table, default_model(table, model)


def _content_hash(order: Order, task: str, session: SessionRow | None) -> str:
    # Addresses and metadata may differ between two tries of one request, so they do not count.
    table: Any = order.table
    if isinstance(table, Table):
        table = table.model_dump(mode="json", exclude_defaults=True, exclude={"models", "prompts_dir"})
    elif table is not None:
        table = str(table)
    return fingerprint([task, table, order.model, session and session["id"], order.force_panel])


def _session_fields(launch: Launch, table: Table) -> dict[str, Any]:
    return {
        "user_id": launch.user_id,
        "tenant_id": launch.tenant_id,
        "task_text": excerpt(launch.task[:200], 80),
        "mode": table.mode,
        "manager_agent_id": table.manager.id,
        "max_rounds": table.max_rounds,
    }


def _participants(table: Table, model: str) -> list[ParticipantRow]:
    return [
        {
            "agent_id": agent.id,
            "role": type(agent).__name__.lower(),
            "sort_order": place,
            "capability_snapshot": {"model": agent.model or model},
            "thread_id": None,
        }
        for place, agent in enumerate(table.agents)
    ]
