"""A table as an AG-UI agent."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from ag_ui.core import BaseEvent, RunAgentInput
from ag_ui.encoder import EventEncoder
from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from roundtable.runtime.service import threads
from roundtable.server import sse
from roundtable.server.ag_ui import requests
from roundtable.server.ag_ui.translation import CUT_OFF, Translation
from roundtable.server.routes.runs import Launch
from roundtable.server.routing import CallerDep, ServiceDep, api_router

router = api_router("ag-ui")


@router.post("/ag-ui/{table}", response_class=Response, responses=sse.documented("an AG-UI event"))
async def run_agent(table: str, body: RunAgentInput, caller: CallerDep, service: ServiceDep) -> Response:
    """Launch the last user message, or resume, and stream until the run waits or ends. It is safe to repeat."""
    launch = _launch(service.catalog.table(table).name, body)
    thread = threads.Thread(service.engine, service.catalog, caller.who, body.thread_id, body.run_id)
    position = await thread.go_on(requests.last_message(body.messages), requests.replies(body), launch)

    async def events() -> AsyncGenerator[BaseEvent]:
        translation = Translation(body)
        yield translation.start(position.row.head.id, position.row.launch.session_id)
        async with aclosing(threads.follow(service.services, service.streams, position)) as items:
            async for item in items:
                for event in translation.of(item):
                    yield event

    return sse.EventStream(service, caller, events(), _frame_of, if_cut=CUT_OFF)


def _frame_of(event: BaseEvent) -> bytes:
    return EventEncoder().encode(event).encode()


def _launch(table: str, body: RunAgentInput) -> dict[str, Any]:
    try:
        return Launch.model_validate(requests.launch_options(body) | {"task": "", "table": table}).model_dump()
    except ValidationError as error:
        place = ("body", "forwardedProps", "roundtable")
        raise RequestValidationError([e | {"loc": (*place, *e["loc"])} for e in error.errors()]) from None
