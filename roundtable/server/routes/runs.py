"""Launching runs, steering them, and reading them."""

from contextlib import aclosing
from typing import Annotated, Any, Literal

from fastapi import Query, Response
from pydantic import BaseModel, Field, StrictBool, StrictFloat, StrictInt

from roundtable.domain.events import Event
from roundtable.domain.runs import ENDED, ExpectedFile, Replay, Run, RunStatus
from roundtable.runtime import admission, answers, notes, queries, transitions
from roundtable.runtime.pauses import expire_overdue
from roundtable.runtime.revisiting import replay, transfer
from roundtable.runtime.serving import access
from roundtable.server import sse
from roundtable.server.paging import Limit, Page, Paged, page_of
from roundtable.server.routing import Calling, IdempotencyKey, Served, Who, api_router

router = api_router("runs")


class Launch(BaseModel, extra="forbid"):
    task: str
    table: str | None = Field(None, description="A name from /v1/tables. By default the session's, or the first.")
    model: str | None = Field(None, description="One of that table's `models`. It stays with the session.")
    session_id: str | None = Field(None, description="Makes the run a follow-up.")
    request_id: str | None = Field(None, description="By default the Idempotency-Key.")
    metadata: dict[str, Any] | None = None
    force_panel: StrictBool = False
    sources: list[str] | None = Field(None, description="Ids from POST /v1/sources. A follow-up keeps the last ones.")
    workspace: StrictBool = Field(False, description="Work in the user's workspace, even if no seat has file tools.")
    expected_files: list[ExpectedFile | str] | None = Field(
        None, max_length=1_000, description="Paths in that workspace."
    )
    context: Any = Field(None, description="For Python tools. It comes from the caller, so they must not trust it.")
    kind: Literal["general", "code"] = "general"
    task_type: str | None = None
    max_cost_usd: StrictFloat | None = None
    max_total_tokens: StrictInt | None = None


class Fork(BaseModel, extra="forbid"):
    round_number: StrictInt | None = Field(default=None, alias="round")
    pause_id: str | None = None
    answer: str | None = None
    table: str | None = None
    model: str | None = None
    request_id: str | None = Field(default=None, description="By default the Idempotency-Key.")


class Note(BaseModel, extra="forbid"):
    text: str


class Wake(BaseModel, extra="forbid"):
    input_id: str | None = Field(None, description="With `runs:resume`: the receipt of an answer to this run.")


class Rehearsal(BaseModel, extra="forbid"):
    table: str | None = None


class RunQuery(Paged):
    status: list[RunStatus] = []


@router.post("/runs", status_code=202)
async def start_run(body: Launch, who: Who, key: IdempotencyKey, served: Served) -> Run:
    """Store a run, for a worker to take."""
    asked = body.model_dump() | {"request_id": key if body.request_id is None else body.request_id}
    return await queries.view(served.store, await served.catalog.launch(served.services, who, asked))


@router.get("/runs")
async def list_runs(query: Annotated[RunQuery, Query()], who: Who, served: Served) -> Page[Run]:
    """Newest first."""
    if (where := await access.seen_among(served.store, who, query.keywords())) is None:
        return Page(items=[])
    found = await queries.list_runs(
        served.store, where, status=query.status or None, after=query.after, limit=query.limit + 1
    )
    return page_of(found, query.limit, lambda run: run.id)


@router.get("/runs/{run_id}")
async def get_run(run_id: str, who: Who, served: Served) -> Run:
    return await queries.view(served.store, await access.seen_run(served.store, who, run_id))


@router.post("/runs/{run_id}/cancel")
async def cancel_run(run_id: str, who: Who, served: Served) -> Run:
    """Stop it, and keep what has been said. An ended run is unchanged."""
    row = await access.seen_run(served.store, who, run_id)
    await transitions.cancel(served.store, row.head.pk)
    return await queries.current(served.store, row)


@router.post("/runs/{run_id}/resume", status_code=202)
async def resume_run(run_id: str, who: Who, key: IdempotencyKey, served: Served, body: Wake | None = None) -> Run:
    """Queue a failed run again. With a receipt, only call the workers to a run that was answered."""
    if body and body.input_id is not None:
        row = await access.run_to_wake(served.store, who, run_id)
        await answers.wake(served.services, row, body.input_id)
    else:
        row = await access.seen_run(served.store, who, run_id)
        await expire_overdue(served.store)
        await admission.readmit(served.store, row.head.pk, key)
    return await queries.current(served.store, row)


@router.post("/runs/{run_id}/interject", status_code=202)
async def interject(run_id: str, body: Note, who: Who, key: IdempotencyKey, served: Served) -> Run:
    """Give the manager a note, which is read from the run's next step on."""
    row = await access.own_run(served.store, who, run_id)
    await notes.interject(served.store, row.head.pk, body.text, key)
    return await queries.current(served.store, row)


@router.post("/runs/{run_id}/fork", status_code=202)
async def fork_run(run_id: str, who: Who, key: IdempotencyKey, served: Served, body: Fork | None = None) -> Run:
    """Store a new run that starts from a round or a pause of this one."""
    parent, asked = await access.own_run(served.store, who, run_id), (body or Fork()).model_dump()
    asked["request_id"] = key if asked["request_id"] is None else asked["request_id"]
    return await queries.view(served.store, await served.catalog.fork(served.services, parent, asked))


@router.post("/runs/{run_id}/replay")
async def replay_run(run_id: str, who: Who, served: Served, body: Rehearsal | None = None) -> Replay:
    """Derive the run again from its journal. It calls no model and changes nothing."""
    row = await access.seen_run(served.store, who, run_id)
    table = served.catalog.table(body.table) if body and body.table is not None else None
    return await replay.replay(served.services, row, table)


@router.get("/runs/{run_id}/export")
async def export_run(run_id: str, who: Who, served: Served) -> dict[str, Any]:
    """For admins, since it shows the table's instructions and addresses."""
    row = await access.seen_run(served.store, who, run_id)
    access.require_admin(who)
    return await transfer.export_run(served.services, row)


@router.get("/runs/{run_id}/history")
async def run_history(run_id: str, who: Who, served: Served, after: sse.Cursor, limit: Limit = 200) -> Page[Event]:
    """The stored events, as a list."""
    row, found = await access.seen_run(served.store, who, run_id), list[Event]()
    async with aclosing(queries.stored_events(served.store, row, after, row.head.last_seq)) as events:
        while len(found) <= limit and (event := await anext(events, None)):
            found.append(event)
    return page_of(found, limit, lambda event: event.seq)


@router.get(
    "/runs/{run_id}/events",
    response_class=Response,
    responses=sse.documented("an Event") | {204: {"description": "The run has ended, and the reader has it all."}},
)
async def stream_run(run_id: str, caller: Calling, served: Served, after: sse.Cursor) -> Response:
    """Stored and live events. The stream stays open while the run waits, and closes when it ends."""
    row = await access.seen_run(served.store, caller.who, run_id)
    if row.head.status in ENDED and after == row.head.last_seq:
        return Response(status_code=204)  # This is what stops a browser from reconnecting.
    return sse.EventStream(served, caller, served.streams.of_run(row, after), sse.frame_of, after=after)
