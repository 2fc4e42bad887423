"""The MCP server on stdin and stdout."""

import asyncio
import os
import sys
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, redirect_stdout, suppress
from pathlib import Path
from typing import Any

from mcp.server.stdio import stdio_server

from roundtable.domain.access import LOCAL_USER, Principal
from roundtable.doors.mcp.server import Client, mcp_server
from roundtable.doors.operations import Doors


async def serve_stdio(doors: Doors, folders: Sequence[Path]) -> None:
    """Serve the local user's client, until it closes stdin or this is cancelled."""
    client = Client(Principal(user_id=LOCAL_USER), folders)
    server = mcp_server(doors, lambda _: client, "Paths of files or folders in the project, to read and quote.")
    lines: Any = _stdin_lines()
    async with AsyncExitStack() as stack:
        with redirect_stdout(sys.__stdout__):  # Commands send what they print to stderr.
            incoming, outgoing = await stack.enter_async_context(stdio_server(lines))
        await server.run(incoming, outgoing, server.create_initialization_options())


async def _stdin_lines() -> AsyncIterator[str]:
    """Read in a thread that nothing waits for. With the SDK's own reader, a signal would wait for the next line."""
    loop = asyncio.get_running_loop()
    lines = asyncio.Queue[str]()

    def read() -> None:
        # RuntimeError says that the loop has closed.
        with suppress(RuntimeError), os.fdopen(os.dup(0), encoding="utf-8", errors="replace") as stdin:
            try:
                for line in stdin:
                    loop.call_soon_threadsafe(lines.put_nowait, line)
            finally:
                loop.call_soon_threadsafe(lines.put_nowait, "")

    threading.Thread(target=read, name="roundtable-stdin", daemon=True).start()
    while line := await lines.get():
        yield line
