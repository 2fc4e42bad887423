"""A session's events across its runs, with each message's text and each question shown once."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import aclosing
from typing import Self

from roundtable.client import following, wire
from roundtable.client.api import Api
from roundtable.client.following import stream
from roundtable.client.problems import bad_response
from roundtable.client.transcript import Transcript
from roundtable.domain.events import Event
from roundtable.domain.runs import WORKING
from roundtable.domain.sessions import Session


class Subscription:
    """An async iterator of events. If it fails it raises once, and then it has ended.

    `snapshot` is the session as it stood at the start. `cursor` is how far it has been read.
    """

    def __init__(
        self, link: Api, snapshot: Session, after: int | None, on_close: Callable[["Subscription"], None]
    ) -> None:
        self.session_id = snapshot.id
        self.snapshot = snapshot
        self.cursor = snapshot.cursor if after is None else after
        self._api = link
        self._path = f"sessions/{wire.segment('session', snapshot.id)}"
        self._on_close = on_close
        self._transcript = Transcript(self.cursor)
        self._unread = deque(self._transcript.questions(snapshot) if after is None else ())
        self._cursor_once_read = self.cursor
        self._failure: Exception | None = None
        self._changed = asyncio.Event()
        self._emptied = asyncio.Event()
        self._is_over = False
        # A task of its own, so that a reader who gives up waiting loses nothing.
        self._reading = asyncio.create_task(self._read(), name="roundtable-subscription")

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not (self._unread or self._is_over):
            self._changed.clear()
            await self._changed.wait()
        if not self._unread:
            failure = self._failure
            self._failure = None
            raise failure or StopAsyncIteration
        if len(self._unread) == 1:
            self.cursor = self._cursor_once_read
            self._emptied.set()
        return self._unread.popleft()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """End the subscription. Nothing more comes, not even what had arrived. The session's runs go on."""
        self._unread.clear()
        self._end(None)
        self._on_close(self)
        self._reading.cancel()
        await asyncio.wait([self._reading])

    async def _read(self) -> None:
        try:
            while True:
                await self._read_to_a_gap()
                await self._show(self._transcript.recover(await self._settled_snapshot()))
        except Exception as error:
            is_malformed = isinstance(error, LookupError | TypeError | ValueError)
            failure = bad_response(f"an event has the wrong data ({error!r})") if is_malformed else error
            self._end(None if self._is_over else failure)

    def _end(self, failure: Exception | None) -> None:
        self._failure = failure
        self._is_over = True
        self._changed.set()

    async def _read_to_a_gap(self) -> None:
        transcript = self._transcript
        async with aclosing(stream(self._api, f"{self._path}/events", transcript.cursor)) as events:
            async for event in events:
                if transcript.has_gap_before(event):
                    return
                task = (await following.current(self._api, event.run_id)).task if event.type == "run.queued" else ""
                await self._show(transcript.see(event, task))
        raise bad_response("it ended a session's stream")

    async def _settled_snapshot(self) -> Session:
        """Get a snapshot once no run works, since one taken earlier lacks the messages that are half written."""
        while not (snapshot := await self._api.get(Session, self._path)).settled:
            if not (working := [run for run in snapshot.runs if run.status in WORKING]):
                raise bad_response("a session is unsettled, though none of its runs works")
            await following.wait_for(self._api, working[-1])
        return snapshot

    async def _show(self, events: list[Event]) -> None:
        """Hand events over once the last are read, so that a slow reader's pile up at the server, which bounds them."""
        if self._unread:
            self._emptied.clear()
            await self._emptied.wait()
        if self._is_over:  # A library below may have swallowed the cancellation.
            raise asyncio.CancelledError
        self._unread.extend(events)
        self._cursor_once_read = self._transcript.cursor
        self._changed.set()
