"""Server-sent events. A frame is made only when the last has been taken, so a slow reader holds none back."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Annotated, Any, Generic, TypeVar

import anyio
from fastapi import Depends, Header, Query, Response
from fastapi.sse import format_sse_event
from pydantic import BaseModel
from starlette.types import Receive, Scope, Send

from roundtable.domain.errors import RoundtableError
from roundtable.domain.events import Event
from roundtable.domain.limits import HEARTBEAT_SECONDS
from roundtable.runtime.services import store_errors
from roundtable.server.callers import Caller
from roundtable.server.holding import LAST_FRAME_SECONDS, until_gone
from roundtable.server.service import Service
from roundtable.telemetry.logs import logger

_RECONNECT_MS = 1000
_SEQ: dict[str, Any] = {"ge": 0, "le": 2**53}

T = TypeVar("T")


async def _cursor(
    after: Annotated[int, Query(description="The last `seq` that the reader has.", **_SEQ)] = 0,
    last: Annotated[int | None, Header(alias="Last-Event-ID", description="It wins over `after`.", **_SEQ)] = None,
) -> int:
    return after if last is None else last


Cursor = Annotated[int, Depends(_cursor)]


def documented(model: str) -> dict[int | str, dict[str, Any]]:
    description = f"Server-sent events. The `data` of each is JSON: {model}."
    return {200: {"description": description, "content": {"text/event-stream": {"schema": {"type": "string"}}}}}


def frame_of(item: BaseModel) -> bytes:
    """An item as a frame. It has no `event` name, so a browser's `onmessage` gets new types of event too."""
    seq = (item.data.get("cursor") if item.type == "stream.gap" else item.seq) if isinstance(item, Event) else None
    return format_sse_event(data_str=item.model_dump_json(), id=None if seq is None else str(seq))


class EventStream(Response, Generic[T]):
    """A response that sends items as events.

    `after` is the reader's cursor. `if_cut` is the last item of a stream that the server ends before its time.
    Only a reader that `reconnects` is told when to, since others take that frame for an empty event.
    """

    def __init__(
        self,
        service: Service,
        caller: Caller,
        items: AsyncGenerator[T],
        encode: Callable[[T], bytes],
        *,
        after: int = 0,
        if_cut: T | None = None,
        reconnects: bool = True,
        heartbeat_seconds: float | None = None,
    ) -> None:
        self._service = service
        self._caller = caller
        self._items = items
        self._encode = encode
        self._after = after
        self._retry = _RECONNECT_MS if reconnects else None
        self._heartbeat_seconds = heartbeat_seconds or HEARTBEAT_SECONDS
        self._last_frame = b"" if if_cut is None else encode(if_cut)
        self.status_code = 200
        self.media_type = "text/event-stream"
        self.background = None
        self.init_headers({"Cache-Control": "no-store, no-transform", "X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(frame: bytes) -> None:
            await send({"type": "http.response.body", "body": frame, "more_body": True})

        key = self._caller.key
        with self._service.open_streams.one_for(self._caller.who, key.id if key else None) as end:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            # By the standard, a reader's last id is wiped if a new connection's first frame has none.
            cursor = str(self._after) if self._after else None
            await write(format_sse_event(comment="open", id=cursor, retry=self._retry))
            with end:
                async with anyio.create_task_group() as group:
                    for work in (
                        self._send_items(write),
                        _send_heartbeats(write, self._heartbeat_seconds),
                        until_gone(receive),
                    ):
                        group.start_soon(_then_cancel, work, end)
        with suppress(OSError), anyio.move_on_after(LAST_FRAME_SECONDS):  # The reader may have stopped reading.
            await send({"type": "http.response.body", "body": self._last_frame})

    async def _send_items(self, write: Callable[[bytes], Any]) -> None:
        """Send the items. On a failure the stream just ends. Its reader reconnects, and is then told or served."""
        try:
            with store_errors(), suppress(OSError):
                async with aclosing(self._items) as items:
                    async for item in items:
                        await write(self._encode(item))
                self._last_frame = b""
        except Exception as error:
            logger.warning("A stream ended early: %s", error, exc_info=not isinstance(error, RoundtableError))


async def _then_cancel(work: Awaitable[None], scope: anyio.CancelScope) -> None:
    with suppress(OSError):
        await work
    scope.cancel()


async def _send_heartbeats(write: Callable[[bytes], Any], seconds: float) -> None:
    while True:
        await anyio.sleep(seconds)
        await write(format_sse_event(comment="heartbeat"))
