"""A user's conversation with a table, across its runs."""

from fastapi import Response
from pydantic import BaseModel, StrictInt

from roundtable.domain.sessions import Session
from roundtable.runtime.service import sessions
from roundtable.server import sse
from roundtable.server.routing import CallerDep, IdempotencyKey, ServiceDep, Who, api_router

router = api_router("sessions")


class Takeover(BaseModel, extra="forbid"):
    expected_control_version: StrictInt


@router.post("/sessions", status_code=201)
async def open_session(who: Who, key: IdempotencyKey, service: ServiceDep) -> Session:
    """An empty session, to subscribe to before its first run."""
    return await sessions.snapshot(service.store, who, await sessions.open_session(service.store, who, key))


@router.get("/sessions/{session_id}")
async def get_session(session_id: str, who: Who, service: ServiceDep) -> Session:
    """A snapshot. Stream from its `cursor` to miss nothing and repeat nothing."""
    return await sessions.snapshot(service.store, who, session_id)


@router.get("/sessions/{session_id}/events", response_class=Response, responses=sse.documented("an Event"))
async def stream_session(session_id: str, caller: CallerDep, service: ServiceDep, after: sse.Cursor) -> Response:
    """Stored and live events of all its runs, for as long as the reader stays."""
    events = await service.streams.of_session(caller.who, session_id, after)
    return sse.EventStream(service, caller, events, sse.frame_of, after=after)


@router.post("/sessions/{session_id}/takeover")
async def take_over(session_id: str, body: Takeover, who: Who, key: IdempotencyKey, service: ServiceDep) -> Session:
    """For operators: cancel the session's active run, and record who did."""
    await sessions.take_over(service.store, who, session_id, body.expected_control_version, key)
    return await sessions.snapshot(service.store, who, session_id)
