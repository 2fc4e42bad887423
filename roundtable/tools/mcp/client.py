"""One server as its callers see it: connected on demand, logged in, and failing only with our errors."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import TypeVar

import httpx2
from mcp import Client, types
from mcp.client.oauth import AuthorizationRequiredError, BearerAuth, PreRegistrationRequiredError
from mcp.shared.exceptions import MCPError, SessionNotFoundError

from roundtable.domain.text import excerpt
from roundtable.domain.tooling import McpServer
from roundtable.tools.mcp.connection import LOST, Connection
from roundtable.tools.mcp.environment import Secrets
from roundtable.tools.mcp.logins import Login
from roundtable.tools.mcp.routing import QuestionRouter
from roundtable.tools.mcp.transports import Stderr, over_http, over_stdio
from roundtable.tools.protocol import Answers, InputNeededError, OutcomeUnknownError, ToolError

T = TypeVar("T")
Request = Callable[[Connection], Awaitable[T]]

_QUOTED_CHARS = 600


class RefusedError(ToolError):
    """The server answered a request with a protocol error."""

    def __init__(self, message: str, error: types.ErrorData) -> None:
        super().__init__(message)
        self.error = error


class ServerClient:
    def __init__(self, name: str, config: McpServer, user: str | None) -> None:
        self.name = name
        self.title = f"The MCP server '{name}'"
        self.secrets = Secrets(config)
        self.router = QuestionRouter()
        self._config = config
        self._login = Login(name, config.url, user) if config.url and user is not None else None
        self._stderr = Stderr()
        self._lock = asyncio.Lock()
        self._connection: Connection | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._closed = False

    async def send(self, request: Request[T], answers: Answers | None, *, repeatable: bool) -> T:
        """Make a request. Raises `ToolError`, or `InputNeededError` for a login that `answers` do not complete."""
        try:
            return await self._send_logged_in(request, answers, repeatable)
        except (ToolError, InputNeededError):
            raise
        except MCPError as error:
            raise RefusedError(f"{self.title} refused: {self._cause(error)}", error.error) from None
        except Exception as error:  # The SDK raises many kinds for a server that breaks the protocol.
            raise ToolError(f"{self.title} failed: {self._cause(error)}") from None

    async def aclose(self) -> None:
        self._closed = True
        if self._connection:
            self._connection.close()
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def _send_logged_in(self, request: Request[T], answers: Answers | None, repeatable: bool) -> T:
        may_finish = True
        while True:
            try:
                return await self._send_connected(request, repeatable)
            except AuthorizationRequiredError as refusal:
                if not self._login:
                    raise ToolError(f"{self.title} rejected the key in {self._config.api_key_env}.") from None
                if not (may_finish and await self._login.finish(answers)):
                    raise InputNeededError([await self._login.request(refusal.challenge, answers)]) from None
                may_finish = False

    async def _send_connected(self, request: Request[T], repeatable: bool) -> T:
        may_repeat = True
        while True:
            connection = await self._connect()
            try:
                return await connection.use(request)
            except LOST as error:
                if not (repeatable or _never_arrived(error)):
                    what = "was lost during the call, so its outcome is unknown: it may have taken effect"
                    raise OutcomeUnknownError(await self._explained(what, error)) from None
                if not may_repeat:
                    raise ToolError(await self._explained("was lost during the call", error)) from None
                may_repeat = False

    async def _connect(self) -> Connection:
        async with self._lock:
            if not (self._connection and await self._connection.is_alive()):
                self._replace_connection()
            connection = self._connection
        assert connection is not None
        try:
            await connection.opened()
        except AuthorizationRequiredError:
            raise
        except Exception as error:
            what = f"cannot be reached at {self._config.url}" if self._config.url else "did not start"
            raise ToolError(await self._explained(what, error)) from None
        self.router.is_needed = connection.is_legacy
        return connection

    def _replace_connection(self) -> None:
        if self._closed:
            raise ToolError(f"The connection to the MCP server '{self.name}' is closed.")
        if self._connection:
            self._connection.close()
        self._connection = Connection(self._make_client)
        self._tasks.add(self._connection.task)
        self._connection.task.add_done_callback(self._tasks.discard)

    def _make_client(self, mode: str) -> Client:
        self._stderr = Stderr()
        url = self._config.url
        return Client(
            over_http(url, self._auth(), self.secrets) if url else over_stdio(self._config, self._stderr),
            mode=mode,
            elicitation_callback=self.router.on_question,
            # A call that took effect must not read as failed because of the shape of its result.
            validate_tool_results=False,
            cache=None,
        )

    def _auth(self) -> httpx2.Auth:
        if self._login:
            return self._login.auth
        # The table's author chose both the address and the key, as for a model on a private network.
        return BearerAuth(os.environ.get(self._config.api_key_env or "", "").strip(), allow_insecure_http=True)

    async def _explained(self, what: str, error: Exception) -> str:
        message = f"{self.title} {what} ({self._cause(error)})."
        # Hidden before it is cut, or half of a secret could remain.
        if said := self.secrets.hide_all(await self._stderr.tail()).strip():
            message += f" Its last output: {excerpt(said[-_QUOTED_CHARS:], _QUOTED_CHARS)}"
        return message

    def _cause(self, error: BaseException) -> str:
        if isinstance(error, PreRegistrationRequiredError):
            return "its login is only for programs registered in advance. Give it a token in api_key_env."
        if isinstance(error.__cause__, httpx2.ConnectError):
            error = error.__cause__
        return excerpt(self.secrets.hide_all(str(error)), _QUOTED_CHARS) or type(error).__name__


def _never_arrived(error: Exception) -> bool:
    return isinstance(error, SessionNotFoundError) or isinstance(
        error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout
    )
