"""One session with a server, from its opening to its end."""

import asyncio
import contextvars
import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
from mcp import Client, ClientSession, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError

OPEN_SECONDS = 60.0
PROBE_SECONDS = 10.0
CLOSE_SECONDS = 5.0
MAX_PAGES = 100

# The ways in which a request ends without the server's verdict on it.
LOST = (ConnectionClosedError, SessionNotFoundError, RequestTimeoutError)

T = TypeVar("T")
Page = TypeVar("Page", bound=types.PaginatedResult)


class Connection:
    """A session with a server. It has a task of its own, since the SDK's client must end in the task that began it."""

    session: ClientSession
    tools: list[types.Tool]

    def __init__(self, make_client: Callable[[str], Client]) -> None:
        self._prompts: list[types.Prompt] | None = None
        self._failure: BaseException | None = None
        self._settled = asyncio.Event()
        self._closing = asyncio.Event()
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + OPEN_SECONDS)
        self._in_flight = 0
        self._in_doubt = False
        # A blank context, since the connection outlives the run that happened to open it.
        self.task = asyncio.create_task(self._run(make_client), name="mcp", context=contextvars.Context())

    @property
    def is_legacy(self) -> bool:
        """Whether the server speaks a protocol from before 2026-07-28."""
        return self.session.initialize_result is not None

    async def opened(self) -> None:
        await self._settled.wait()
        if self._failure:
            raise self._failure

    async def is_alive(self) -> bool:
        if self.task.done():
            return False
        # A server that is busy with a call may be too busy to answer, and must not be ended for that.
        if not self._settled.is_set() or (self._in_flight and not self._in_doubt):
            return True
        try:
            with anyio.fail_after(PROBE_SECONDS):
                await self._probe()
        except (*LOST, TimeoutError):
            return False
        except MCPError:
            pass  # A refusal is a sign of life too.
        self._in_doubt = False
        return True

    async def use(self, request: Callable[["Connection"], Awaitable[T]]) -> T:
        self._in_flight += 1
        try:
            return await request(self)
        except LOST:
            self._in_doubt = True
            raise
        finally:
            self._in_flight -= 1

    async def prompts(self) -> list[types.Prompt]:
        if self._prompts is None:
            with anyio.fail_after(OPEN_SECONDS):
                pages = await self._pages(self.session.list_prompts) if self._offers.prompts else []
            self._prompts = [prompt for page in pages for prompt in page.prompts]
        return self._prompts

    def close(self) -> None:
        """Begin to close. `task` is done once that is over."""
        self._closing.set()
        self._scope.deadline = anyio.current_time() + (CLOSE_SECONDS if self._settled.is_set() else 0)

    @property
    def _offers(self) -> types.ServerCapabilities:
        return self.session.server_capabilities or types.ServerCapabilities()

    async def _probe(self) -> None:
        if self.is_legacy:
            await self.session.send_ping()
        else:
            await self.session.send_discover(str(self.session.protocol_version))

    async def _run(self, make_client: Callable[[str], Client]) -> None:
        self._failure = TimeoutError(f"no answer in {OPEN_SECONDS:g} seconds")
        try:
            with self._scope:
                try:
                    await self._hold(make_client("auto"))
                except* ConnectionClosedError:
                    if self._settled.is_set():
                        raise
                    # Servers made with early SDKs crash when they are asked which protocol they speak.
                    await self._hold(make_client("legacy"))
        except Exception as error:
            self._failure = _first(error)
        finally:
            self._settled.set()

    async def _hold(self, client: Client) -> None:
        async with client:
            self.session = client.session
            # Listed on every connection, as the SDK learns from the list which arguments go in headers.
            pages = await self._pages(self.session.list_tools) if self._offers.tools else []
            self.tools = [tool for page in pages for tool in page.tools]
            self._failure = None
            self._scope.deadline = math.inf
            self._settled.set()
            await self._closing.wait()

    async def _pages(self, fetch: Callable[..., Awaitable[Page]]) -> list[Page]:
        # Some old servers end a list with an empty cursor. Since 2026-07-28 that is a cursor like any other.
        ends = (None, "") if self.is_legacy else (None,)
        pages = [await fetch()]
        while (cursor := pages[-1].next_cursor) not in ends:
            if len(pages) == MAX_PAGES:
                raise ValueError(f"its list goes on for more than {MAX_PAGES} pages")
            pages.append(await fetch(params=types.PaginatedRequestParams(cursor=cursor)))
        return pages


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
