"""News between the processes that share a database. It only saves waiting: any of it may be lost."""

import asyncio
import json
import logging
import sqlite3
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from typing import Any, Protocol

from sqlalchemy.ext.asyncio import AsyncEngine

from roundtable_store.dialects import ENGINE_OPTIONS
from roundtable_store.ids import new_id

# Gets a message from another process, or None for "anything may have changed, so look".
Listener = Callable[[Any], None]

CHANNEL = "roundtable"

# A payload must be under 8,000 bytes.
_PART_CHARS = 7900
_MAX_UNSENT = 10_000
_RECONNECT_SECONDS = 0.2
_CLOSE_SECONDS = 2
_POLL_SECONDS = 0.025
# After a restart of the server, each connection in the pool fails once.
_TRIES = ENGINE_OPTIONS["pool_size"] + 1

logger = logging.getLogger("roundtable")


class Feed(Protocol):
    # If not, `send` does nothing, and listeners only ever hear None.
    carries_messages: bool

    def listen(self, listener: Listener) -> None:
        """Start listening. The first call of `listener` is with None, once nothing more can be missed."""

    def send(self, message: Any) -> None:
        """Send JSON data to the other listeners, in order, without waiting."""

    async def close(self) -> None: ...


class FileFeed:
    """The feed on SQLite. It polls for commits, which only reads shared memory."""

    carries_messages = False

    def __init__(self, path: str) -> None:
        self._path = path
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    def listen(self, listener: Listener) -> None:
        arguments = asyncio.get_running_loop(), listener
        self._thread = threading.Thread(target=self._watch, args=arguments, name="roundtable-feed", daemon=True)
        self._thread.start()

    def send(self, message: Any) -> None:
        pass

    async def close(self) -> None:
        self._closed.set()
        if self._thread:
            await asyncio.to_thread(self._thread.join)

    def _watch(self, loop: asyncio.AbstractEventLoop, listener: Listener) -> None:
        seen = None
        with closing(sqlite3.connect(self._path, timeout=0)) as db:
            while not (self._closed.is_set() or loop.is_closed()):
                with suppress(sqlite3.Error):  # Real reads and writes report what is wrong.
                    if (version := db.execute("PRAGMA data_version").fetchall()) != seen:
                        seen = version
                        loop.call_soon_threadsafe(listener, None)
                self._closed.wait(_POLL_SECONDS)


class NotifyFeed:
    """The feed on PostgreSQL, over LISTEN and NOTIFY.

    Messages go out after a commit, since a transaction that notifies locks the whole server until it is on disk.
    Those that are waiting are sent as one JSON list, cut in parts that arrive together and in order.
    """

    carries_messages = True

    def __init__(self, engine: AsyncEngine) -> None:
        self._engine = engine
        self._id = new_id()
        self._unsent: deque[Any] = deque(maxlen=_MAX_UNSENT)
        self._parts: list[str] = []
        self._sending: asyncio.Task[None] | None = None
        self._listening: asyncio.Task[None] | None = None

    def listen(self, listener: Listener) -> None:
        self._listening = asyncio.create_task(self._listen(listener), name="roundtable-listen")

    def send(self, message: Any) -> None:
        self._unsent.append(message)
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send(), name="roundtable-notify")

    async def close(self) -> None:
        if self._sending:
            await asyncio.wait([self._sending], timeout=_CLOSE_SECONDS)
        tasks = [task for task in (self._sending, self._listening) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _send(self) -> None:
        while self._unsent:
            text = json.dumps(list(self._unsent), separators=(",", ":"))
            self._unsent.clear()
            starts = range(0, len(text), _PART_CHARS)
            await self._notify([f"{self._id} {at} {len(text)} {text[at : at + _PART_CHARS]}" for at in starts])

    async def _notify(self, parts: list[str]) -> None:
        for _ in range(_TRIES):
            try:
                async with self._connection() as db:
                    await db.execute("SELECT pg_notify($1, part) FROM unnest($2::text[]) AS part", CHANNEL, parts)
                return
            except Exception as error:
                logger.debug("Could not tell the other processes: %s", error)
        await asyncio.sleep(_RECONNECT_SECONDS)

    async def _listen(self, listener: Listener) -> None:
        while True:
            try:
                async with self._connection(discard=True) as db:
                    lost = asyncio.Event()
                    db.add_termination_listener(lambda _, lost=lost: lost.set())
                    await db.add_listener(CHANNEL, lambda *notice: self._receive(notice[-1], listener))
                    listener(None)
                    await lost.wait()
            except Exception as error:
                logger.debug("Could not listen to the other processes: %s", error)
            await asyncio.sleep(_RECONNECT_SECONDS)

    def _receive(self, payload: str, listener: Listener) -> None:
        try:
            sender, at, length, part = payload.split(" ", 3)
            if sender == self._id:
                return
            self._parts = [*self._parts, part] if int(at) else [part]
            if int(at) + len(part) == int(length):
                text = "".join(self._parts)
                self._parts = []
                for message in json.loads(text):
                    listener(message)
        except (ValueError, TypeError):
            logger.debug("Ignored a notice that is not Roundtable's.")  # Anyone may notify on a channel.

    @asynccontextmanager
    async def _connection(self, *, discard: bool = False) -> AsyncIterator[Any]:
        """Borrow asyncpg's own connection. The pool does not see it fail, so it is told."""
        async with self._engine.connect() as db:
            try:
                yield (await db.get_raw_connection()).driver_connection
            except BaseException:
                discard = True
                raise
            finally:
                if discard:
                    await db.invalidate()
