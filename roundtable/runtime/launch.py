"""Storing a new run: once for each request id, and only in a session that is free."""

from roundtable.domain import inputs, limits
from roundtable.domain.access import DEFAULT_TENANT, LOCAL_USER
from roundtable.domain.errors import ConflictError, InvalidInputError
from roundtable.domain.flow import Definition
from roundtable.domain.source_files import list_attachments
from roundtable.domain.text import excerpt
from roundtable.runtime.attachments import AttachedFile, attached_digests
from roundtable.runtime.execution.program import Program
from roundtable.runtime.pauses import expire_overdue
from roundtable.runtime.programs import definition_of, pin_program
from roundtable.runtime.queries import find_session
from roundtable.runtime.requests import LaunchRequest, RunOptions, content_hash, options_of, sources_of
from roundtable.runtime.services import Services
from roundtable.runtime.sources import protect_from_prune
from roundtable.runtime.table.resolve import default_model
from roundtable.runtime.transitions import enter_session
from roundtable.runtime.views import local_date
from roundtable.tools.threads import in_thread
from roundtable_store import SessionRow, Store
from roundtable_store.ids import new_id, new_pk
from roundtable_store.runs import Launch, RunFilter, RunRow
from roundtable_store.transaction import RunHead, Transaction


async def launch_run(services: Services, request: LaunchRequest, *, check_setup: bool) -> RunRow:
    """Store a run, or return the one that this request made before.

    With `check_setup`, a run that this process could not drive is refused before it is stored.
    """
    store = services.store
    task = inputs.text("task", request.task, limits.TASK_CHARS)
    request_id = inputs.name("request_id", request.request_id)
    user_id = inputs.name("user_id", request.user_id)
    tenant_id = inputs.name("tenant_id", request.tenant_id)
    session, last = await _session(store, request.session_id, RunFilter(user_id=user_id, tenant_id=tenant_id))
    options = options_of(request, RunOptions(**last.launch.options) if last else None)
    options.date = request.date or local_date(store.clock.now())
    sources = sources_of(request.sources)
    table, model = await _table_and_model(services, request, options.model, last)
    program = pin_program(services, table, model, options)
    options.flow_version = program.snapshot.flow_version
    user_id = session["user_id"] if session else user_id or LOCAL_USER
    tenant_id = session["tenant_id"] if session else tenant_id or DEFAULT_TENANT
    if request.attached is not None or request.attachments is not None:
        first_try = RunFilter(user_id=user_id, tenant_id=tenant_id, request_id=request_id)
        options.attachments = await _attachments(services, request, table, first_try)
    launch = Launch(
        session_id="",
        user_id=user_id,
        tenant_id=tenant_id,
        request_id=request_id,
        request_hash=request_id and content_hash(request, table, task, session["id"] if session else None, options),
        batch=request.batch,
        table_name=table.name,
        snapshot=program.snapshot.digest,
        model=model,
        options={},
        created_at=0,
        metadata=inputs.metadata(request.metadata),
        task=task,
    )
    if check_setup:
        await program.prepare()
    elif not request.batch:
        await program.refuse_if_hopeless()
    given = request.source_list
    if sources or (given and not given.documents):
        # A repeated request must not need its files again.
        if earlier := await store.writer.write(lambda tx: same_request(store, tx, launch)):
            return earlier
        given = given or await services.sources.read(sources, table.web)
    if given:
        given.require_readable()
        options.sources = await services.sources.save_list(given)
    launch = launch._replace(options=options.model_dump(exclude_defaults=True))
    return await store.writer.write(lambda tx: store_run(store, tx, launch, program, session))


async def store_run(
    store: Store, tx: Transaction, launch: Launch, program: Program, session: SessionRow | None
) -> RunRow:
    """Add a queued run to the transaction, in a new session unless one is given."""
    if session and launch.request_id:
        await store.sessions.lock(tx, session["pk"])  # The same request may be getting in just now.
    if earlier := await same_request(store, tx, launch):
        return earlier
    last_seq = await enter_session(store, tx, session["pk"]) if session else 0
    if launch.options.keys() & {"sources", "attachments"}:
        await protect_from_prune(store, tx, launch.options.get("sources"), attached_digests(launch.options))
    session = session or add_session(store, tx, launch, program)
    run = RunHead(new_pk(tx.now), new_id(), session["pk"], "queued", program.first_stage, last_seq=last_seq)
    launch = launch._replace(session_id=session["id"], created_at=tx.now)
    store.snapshots.add(tx, program.snapshot.digest, program.snapshot.body)
    store.participants.add(tx, run.session_pk, program.participants())
    store.events.add(tx, run, "run.queued", {"table": launch.table_name, "kind": launch.options.get("kind", "general")})
    store.runs.add(tx, run, launch)
    return RunRow(run.copy(), launch)


async def same_request(store: Store, tx: Transaction, launch: Launch) -> RunRow | None:
    """The run that this request id made before. Refuses if that was for something else."""
    if launch.request_id is None:
        return None
    earlier = await store.runs.by_request(tx, launch.request_id, launch.user_id, launch.tenant_id)
    if earlier and earlier.launch.request_hash != launch.request_hash:
        raise ConflictError(
            f"The request id '{launch.request_id}' belongs to run {earlier.head.id}, which has another task, "
            "table, model, session, sources, attachments or starting point. Use a new request id.",
            code="idempotency_conflict",
        )
    return earlier


def add_session(store: Store, tx: Transaction, launch: Launch, program: Program, **fields: str) -> SessionRow:
    about = {"user_id": launch.user_id, "tenant_id": launch.tenant_id, "task_text": excerpt(launch.task[:200], 80)}
    return store.sessions.add(tx, {**about, **program.session_fields(), **fields})


async def _session(store: Store, session_id: str | None, owner: RunFilter) -> tuple[SessionRow | None, RunRow | None]:
    """The session that a follow-up joins, and its last run."""
    if session_id is None:
        return None, None
    session = await find_session(store, session_id, owner)
    await expire_overdue(store)
    return session, next(iter(await store.runs.newest(RunFilter(session_pk=session["pk"]), limit=1)), None)


async def _attachments(
    services: Services, request: LaunchRequest, table: Definition, first_try: RunFilter
) -> list[AttachedFile]:
    """The request's attachments, stored. A request that is repeated after its files have gone has its first try's."""
    files = list(request.attached or ())
    try:
        entries = await in_thread(lambda: list_attachments(request.attachments))
    except InvalidInputError:
        for earlier in await services.store.runs.newest(first_try, limit=1) if first_try.request_id else ():
            return RunOptions(**earlier.launch.options).attachments
        raise
    files += await services.attachments.read(entries, table.web)
    await services.attachments.check_count(files)
    return files


async def _table_and_model(
    services: Services, request: LaunchRequest, model: str | None, last: RunRow | None
) -> tuple[Definition, str]:
    if request.table is None and last:
        return (await services.snapshots.load(last.launch.snapshot)).table_as_given(), model or last.launch.model
    table = definition_of(services.flows, request.table)
    return table, default_model(table, model, request.usual_model)
