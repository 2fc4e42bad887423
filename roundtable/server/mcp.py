"""The MCP server over streamable HTTP. The SDK is loaded, and its sessions are begun, at the first request."""

import asyncio
from typing import TYPE_CHECKING

from starlette.types import Receive, Scope, Send

from roundtable.domain.errors import missing_extra
from roundtable.domain.text import fingerprint
from roundtable.doors.operations import Doors

if TYPE_CHECKING:
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager


class McpEndpoint:
    """An ASGI application for requests whose caller is known."""

    def __init__(self, doors: Doors, body_bytes: int) -> None:
        self._doors = doors
        self._body_bytes = body_bytes
        self._starting = asyncio.Lock()
        self._manager: StreamableHTTPSessionManager | None = None
        self._sessions: asyncio.Task[None] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        manager = await self._started()
        from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
        from mcp.server.auth.provider import AccessToken

        state = scope["state"]
        who = state["caller"].who
        # The SDK keeps each session to the user who began it.
        user = AuthenticatedUser(AccessToken(token="", client_id=fingerprint([who.tenant_id, who.user_id]), scopes=[]))
        state["has_ended"] = False
        try:
            await manager.handle_request({**scope, "user": user}, receive, send)
        finally:
            state["has_ended"] = True

    async def close(self) -> None:
        if self._sessions:
            self._sessions.cancel()
            await asyncio.wait([self._sessions])

    async def _started(self) -> "StreamableHTTPSessionManager":
        async with self._starting:
            if self._manager is None:
                manager = await asyncio.to_thread(self._new_manager)  # The import takes a second.
                is_ready = asyncio.Event()

                async def keep_sessions() -> None:
                    async with manager.run():
                        is_ready.set()
                        await asyncio.Future()

                self._sessions = asyncio.create_task(keep_sessions(), name="roundtable-mcp")
                await is_ready.wait()
                self._manager = manager
            return self._manager

    def _new_manager(self) -> "StreamableHTTPSessionManager":
        try:
            from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

            from roundtable.doors.mcp.server import Client, Context, mcp_server
        except ImportError:
            raise missing_extra("mcp", "The MCP server") from None

        def client_of(context: Context) -> Client:
            assert context.request
            state = context.request.state
            return Client(state.caller.who, has_left=lambda: state.has_ended)

        server = mcp_server(self._doors, client_of, "Ids of files that were sent to POST /v1/sources. Never paths.")
        return StreamableHTTPSessionManager(server, max_request_body_size=self._body_bytes)
