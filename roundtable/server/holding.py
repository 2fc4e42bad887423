"""Requests that are kept open while a run works. Each counts as a stream, and ends as one does."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from fastapi import Request
from starlette.types import Receive

from roundtable.domain.errors import RoundtableError
from roundtable.server.callers import Caller
from roundtable.server.service import Service

T = TypeVar("T")


async def held(request: Request, work: Callable[[], Awaitable[T]]) -> T | None:
    """Do the work, once the body has been read. None if the caller left, its key was revoked, or the server stops."""
    service: Service = request.app.state.service
    caller: Caller = request.state.caller

    async def watch() -> None:
        await until_gone(request.receive)
        end.cancel()

    with service.open_streams.one_for(caller.who, caller.key.id if caller.key else None) as end, end:
        watching = asyncio.create_task(watch())  # No task group, which would wrap the work's errors.
        try:
            return await work()
        finally:
            watching.cancel()
    return None


def cut_off() -> RoundtableError:
    return RoundtableError(
        "The server ended this request early. Its run is kept: send the request again.", code="closed"
    )


async def until_gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
