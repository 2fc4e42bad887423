"""The tables as the tools of an MCP server."""

from fastapi import APIRouter, Request, Response

from roundtable.server.holding import HeldResponse
from roundtable.server.routing import identified

router = APIRouter(include_in_schema=False)


@router.api_route("/mcp", methods=["POST", "GET", "DELETE"])
async def mcp(request: Request) -> Response:
    return HeldResponse(request, (await identified(request)).mcp)
