"""Launching runs, steering them, and reading them."""

from contextlib import aclosing
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field, StrictBool, StrictFloat, StrictInt

from roundtable.domain.events import Event
from roundtable.domain.limits import ATTACHED_PICTURES, WAIT_SECONDS
from roundtable.domain.runs import WORKING, ExpectedFile, Replay, Run, RunStatus
from roundtable.server import sse
from roundtable.server.holding import held
from roundtable.server.routing import (
    CallerDep,
    IdempotencyKey,
    Limit,
    Page,
    Paged,
    ServiceDep,
    Who,
    api_router,
    page_of,
)

router = api_router("runs")

Wait = Annotated[
    float, Query(ge=0, le=WAIT_SECONDS, description="Answer once the run waits or ends, or after this many seconds.")
]


class Launch(BaseModel, extra="forbid"):
    task: str
    table: str | None = Field(None, description="A name from /v1/tables. By default the session's, or the first.")
    model: str | None = Field(None, description="One of that table's `models`. It stays with the session.")
    session_id: str | None = Field(None, description="Makes the run a follow-up.")
    request_id: str | None = Field(None, description="By default the Idempotency-Key.")
    metadata: dict[str, Any] | None = None
    force_panel: StrictBool = False
    sources: list[str] | None = Field(None, description="Ids from POST /v1/sources. A follow-up keeps the last ones.")
    attachments: list[str] | None = Field(
        None,
        max_length=ATTACHED_PICTURES,
        description="Ids from POST /v1/attachments. A follow-up keeps the last ones.",
    )
    workspace: StrictBool = Field(False, description="Work in the user's workspace, even if no seat has file tools.")
    expected_files: list[ExpectedFile | str] | None = Field(
        None, max_length=1_000, description="Paths in that workspace."
    )
    context: Any = Field(None, description="For Python tools. It comes from the caller, so they must not trust it.")
    kind: Literal["general", "code"] = "general"
    task_type: str | None = None
    max_cost_usd: StrictFloat | None = None
    max_total_tokens: StrictInt | None = None
    output_schema: dict[str, Any] | None = Field(
        None, description="A JSON Schema for `result.data`, in place of the table's."
    )


class Fork(BaseModel, extra="forbid"):
    round_number: StrictInt | None = Field(default=None, alias="round")
    pause_id: str | None = None
    answer: str | None = None
    table: str | None = None
    model: str | None = None
    request_id: str | None = Field(default=None, description="By default the Idempotency-Key.")
    key: str | None = Field(default=None, description="The key of a flow's call.")
    note: str | None = Field(default=None, description="Every agent reads it from the fork's point on.")


class Note(BaseModel, extra="forbid"):
    text: str


class Wake(BaseModel, extra="forbid"):
    input_id: str | None = Field(None, description="With `runs:resume`: the receipt of an answer to this run.")


class Rehearsal(BaseModel, extra="forbid"):
    table: str | None = None


class RunQuery(Paged):
    status: list[RunStatus] = []


@router.post(
    "/runs", status_code=202, responses={200: {"model": Run, "description": "With `wait`: it waits or has ended."}}
)
async def start_run(
    body: Launch,
    who: Who,
    key: IdempotencyKey,
    service: ServiceDep,
    request: Request,
    response: Response,
    wait: Wait = 0,
) -> Run:
    """Store a run, for a worker to take."""
    asked = body.model_dump() | {"request_id": key if body.request_id is None else body.request_id}
    launch = await service.catalog.launch_request(who, asked)
    if not wait:
        return await service.engine.start(launch)
    service.open_streams.require_room(who)
    started = await service.engine.start(launch)
    run = await held(request, lambda: service.engine.wait(started.id, wait, drive=False)) or started
    response.status_code = 202 if run.status in WORKING else 200
    return run


@router.get("/runs")
async def list_runs(query: Annotated[RunQuery, Query()], who: Who, service: ServiceDep) -> Page[Run]:
    """Newest first."""
    found = await service.engine.runs(
        query.keywords(), who, status=query.status or None, after=query.after, limit=query.limit + 1
    )
    return page_of(found, query.limit, lambda run: run.id)


@router.get("/runs/{run_id}")
async def get_run(run_id: str, who: Who, service: ServiceDep) -> Run:
    return await service.engine.get(run_id, who)


@router.post("/runs/{run_id}/cancel")
async def cancel_run(run_id: str, who: Who, service: ServiceDep) -> Run:
    """Stop it, and keep what has been said. An ended run is unchanged."""
    return await service.engine.cancel(run_id, who)


@router.post("/runs/{run_id}/resume", status_code=202)
async def resume_run(run_id: str, who: Who, key: IdempotencyKey, service: ServiceDep, body: Wake | None = None) -> Run:
    """Queue a failed run again. With a receipt, only call the workers to a run that was answered."""
    if body and body.input_id is not None:
        return await service.engine.wake(run_id, body.input_id, who)
    return await service.engine.resume(run_id, who, key=key)


@router.post("/runs/{run_id}/interject", status_code=202)
async def interject(run_id: str, body: Note, who: Who, key: IdempotencyKey, service: ServiceDep) -> Run:
    """Give the manager a note, which is read from the run's next step on."""
    return await service.engine.interject(run_id, body.text, who, key=key)


@router.post("/runs/{run_id}/fork", status_code=202)
async def fork_run(run_id: str, who: Who, key: IdempotencyKey, service: ServiceDep, body: Fork | None = None) -> Run:
    """Store a new run that starts from a round, a pause or a flow's key of this one."""
    asked = (body or Fork()).model_dump()
    asked["request_id"] = key if asked["request_id"] is None else asked["request_id"]
    return await service.engine.fork(run_id, await service.catalog.fork_request(who, run_id, asked), who)


@router.post("/runs/{run_id}/replay")
async def replay_run(run_id: str, who: Who, service: ServiceDep, body: Rehearsal | None = None) -> Replay:
    """Derive the run again from its journal. It calls no model and changes nothing."""
    table = service.catalog.table(body.table) if body and body.table is not None else None
    return await service.engine.replay(run_id, table, who)


@router.get("/runs/{run_id}/export")
async def export_run(run_id: str, who: Who, service: ServiceDep) -> dict[str, Any]:
    """For admins, since it shows the table's instructions and addresses."""
    return await service.engine.export_run(run_id, who)


@router.get("/runs/{run_id}/history")
async def run_history(run_id: str, who: Who, service: ServiceDep, after: sse.Cursor, limit: Limit = 200) -> Page[Event]:
    """The stored events, as a list."""
    found: list[Event] = []
    async with aclosing(service.engine.events(run_id, after, who)) as events:
        while len(found) <= limit and (event := await anext(events, None)):
            found.append(event)
    return page_of(found, limit, lambda event: event.seq)


@router.get(
    "/runs/{run_id}/events",
    response_class=Response,
    responses=sse.documented("an Event") | {204: {"description": "The run has ended, and the reader has it all."}},
)
async def stream_run(run_id: str, caller: CallerDep, service: ServiceDep, after: sse.Cursor) -> Response:
    """Stored and live events. The stream stays open while the run waits, and closes when it ends."""
    if not (events := await service.streams.of_run(caller.who, run_id, after)):
        return Response(status_code=204)  # This is what stops a browser from reconnecting.
    return sse.EventStream(service, caller, events, sse.frame_of, after=after)
