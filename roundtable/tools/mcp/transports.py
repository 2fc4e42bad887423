"""The two ways to a server: a child process, and streamable HTTP."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TextIO

import httpx2
from mcp.client._transport import TransportStreams
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from roundtable.domain.tooling import McpServer
from roundtable.tools.mcp.environment import Secrets, find_command, variables
from roundtable.tools.processes import tied_to_us

_STDERR_BYTES = 32_768
_EVENT_BYTES = 32 * 1024 * 1024


class Stderr:
    """The end of what a child wrote to its standard error."""

    def __init__(self) -> None:
        self._tail = b""
        self._reader: threading.Thread | None = None

    @contextmanager
    def capture(self) -> Iterator[TextIO]:
        source, sink = os.pipe()
        self._reader = threading.Thread(target=self._drain, args=(source,), name="mcp-stderr", daemon=True)
        self._reader.start()
        with os.fdopen(sink, "w") as file:
            yield file

    async def tail(self) -> str:
        if self._reader:
            await asyncio.to_thread(self._reader.join, 0.5)
        return self._tail.decode(errors="replace")

    def _drain(self, source: int) -> None:
        with os.fdopen(source, "rb", buffering=0) as pipe:
            while chunk := pipe.read(_STDERR_BYTES):
                self._tail = (self._tail + chunk)[-_STDERR_BYTES:]


@asynccontextmanager
async def over_stdio(config: McpServer, stderr: Stderr) -> AsyncIterator[TransportStreams]:
    if not (program := find_command(config)):
        raise FileNotFoundError(f"the program '{config.command}' was not found")
    command, *args = tied_to_us([program, *config.args])
    child = StdioServerParameters(command=command, args=args, env=variables(config), cwd=config.cwd)
    with stderr.capture() as sink:
        async with stdio_client(child, errlog=sink) as streams:
            yield streams


@asynccontextmanager
async def over_http(url: str, auth: httpx2.Auth | None, secrets: Secrets) -> AsyncIterator[TransportStreams]:
    async def remember_token(request: httpx2.Request) -> None:
        secrets.add(request.headers.get("Authorization", "").removeprefix("Bearer "))

    # No limit on reading: how long a call may take is the caller's decision.
    timeout = httpx2.Timeout(30, read=None)
    async with (
        httpx2.AsyncClient(auth=auth, timeout=timeout, event_hooks={"request": [remember_token]}) as http,
        streamable_http_client(
            url, http_client=http, max_sse_event_size=_EVENT_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams
