"""Each table as an A2A agent, with its card."""

import asyncio
from functools import cache
from importlib import import_module
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from roundtable.domain.errors import NotFoundError, UnauthorizedError, missing_extra
from roundtable.server.holding import HeldResponse, cut_off, held
from roundtable.server.requests import within_limit
from roundtable.server.routing import ServiceDep, identified, table_at

router = APIRouter(prefix="/a2a", include_in_schema=False)


@router.get("/{table:path}/.well-known/agent-card.json")
async def agent_card(table: str, request: Request, service: ServiceDep) -> Response:
    """It needs no key, since it is where a client learns that it needs one. Only a key gets the table's description."""
    try:
        await identified(request)
        description = table_at(service, table).description
    except UnauthorizedError:
        if all(table != known.name for known in service.catalog.tables):
            raise NotFoundError("There is no agent at this address.") from None  # With no hint of other names.
        description = ""
    await _load_sdk()
    from a2a.server.request_handlers.response_helpers import agent_card_to_dict

    from roundtable.server.a2a.tasks import card_of

    url = str(request.url_for("call_agent", table=quote(table)))
    return JSONResponse(agent_card_to_dict(card_of(table, description, url)), headers={"Cache-Control": "no-store"})


@router.post("/{table:path}")
async def call_agent(table: str, request: Request) -> Response:
    service = await identified(request)
    await _load_sdk()
    from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher

    from roundtable.server.a2a.handler import TableAgent

    agent = TableAgent(service.doors, request.state.caller.who, table_at(service, table.removesuffix("/")).name)
    read = await within_limit(request, service.limits.body_bytes)
    response = await held(request, lambda: JsonRpcDispatcher(agent, enable_v0_3_compat=True).handle_requests(read))
    if response is None:
        raise cut_off()
    return response if isinstance(response, JSONResponse) else HeldResponse(request, response)


async def _load_sdk() -> None:
    """Import it in a thread, since that takes a second."""
    if not _import_sdk.cache_info().currsize:
        await asyncio.to_thread(_import_sdk)


@cache
def _import_sdk() -> None:
    try:
        import_module("a2a.server.routes.jsonrpc_dispatcher")
    except ImportError:
        raise missing_extra("a2a", "An A2A agent") from None
