"""Requests that are kept open while a run works. Each counts as a stream, and ends as one does."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, suppress
from typing import TypeVar

import anyio
from fastapi import Request, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from roundtable.domain.errors import RoundtableError
from roundtable.server.callers import Caller
from roundtable.server.service import Service

LAST_FRAME_SECONDS = 1.0

T = TypeVar("T")


async def held(request: Request, work: Callable[[], Awaitable[T]]) -> T | None:
    """Do the work, once the body has been read. None if the caller left, its key was revoked, or the server stops."""

    async def watch() -> None:
        await until_gone(request.receive)
        end.cancel()

    with _as_stream(request) as end, end:
        watching = asyncio.create_task(watch())  # No task group, which would wrap the work's errors.
        try:
            return await work()
        finally:
            watching.cancel()
    return None


class HeldResponse(Response):
    """The response of another library's application, which may stream for long."""

    def __init__(self, request: Request, app: ASGIApp) -> None:
        self._request = request
        self._app = app
        self.background = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        last: Message | None = None

        async def send_and_note(message: Message) -> None:
            nonlocal last
            await send(message)
            last = message

        with _as_stream(self._request) as end, end:
            await self._app(scope, receive, send_and_note)
        if last is None:
            raise cut_off()
        if last["type"] == "http.response.start" or last.get("more_body"):
            with suppress(OSError), anyio.move_on_after(LAST_FRAME_SECONDS):  # The reader may have stopped reading.
                await send({"type": "http.response.body", "body": b""})


def _as_stream(request: Request) -> AbstractContextManager[anyio.CancelScope]:
    service: Service = request.app.state.service
    caller: Caller = request.state.caller
    return service.open_streams.one_for(caller.who, caller.key.id if caller.key else None)


def cut_off() -> RoundtableError:
    return RoundtableError(
        "The server ended this request early. Its run is kept: send the request again.", code="closed"
    )


async def until_gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
