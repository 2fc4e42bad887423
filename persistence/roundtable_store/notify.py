"""The feed on PostgreSQL, over LISTEN and NOTIFY.

News is sent after a commit and not inside it, since a transaction that notifies holds a lock on the whole server
until it is on disk.
"""

import asyncio
import json
import logging
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from sqlalchemy.ext.asyncio import AsyncEngine

from roundtable_store.dialects import ENGINE_OPTIONS
from roundtable_store.feed import Hear
from roundtable_store.ids import new_id

CHANNEL = "roundtable"

# A payload must be under 8,000 bytes.
_PART_CHARS = 7900
_MAX_UNSENT = 10_000
_RECONNECT_SECONDS = 0.2
_CLOSE_SECONDS = 2
# After a restart of the server, each connection in the pool fails once.
_TRIES = ENGINE_OPTIONS["pool_size"] + 1

logger = logging.getLogger("roundtable")


class NotifyFeed:
    """The messages that are waiting go out as one JSON list, cut in parts that arrive together and in order."""

    carries_messages = True

    def __init__(self, engine: AsyncEngine) -> None:
        self._engine = engine
        self._id = new_id()
        self._unsent: deque[Any] = deque(maxlen=_MAX_UNSENT)
        self._parts: list[str] = []
        self._sending: asyncio.Task[None] | None = None
        self._listening: asyncio.Task[None] | None = None

    def listen(self, hear: Hear) -> None:
        self._listening = asyncio.create_task(self._listen(hear), name="roundtable-listen")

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

    async def _listen(self, hear: Hear) -> None:
        while True:
            try:
                async with self._connection(for_good=True) as db:
                    lost = asyncio.Event()
                    db.add_termination_listener(lambda _, lost=lost: lost.set())
                    await db.add_listener(CHANNEL, lambda *notice: self._receive(notice[-1], hear))
                    hear(None)
                    await lost.wait()
            except Exception as error:
                logger.debug("Could not listen to the other processes: %s", error)
            await asyncio.sleep(_RECONNECT_SECONDS)

    def _receive(self, payload: str, hear: Hear) -> None:
        try:
            sender, at, length, part = payload.split(" ", 3)
            if sender == self._id:
                return
            self._parts = [*self._parts, part] if int(at) else [part]
            if int(at) + len(part) == int(length):
                text = "".join(self._parts)
                self._parts = []
                for message in json.loads(text):
                    hear(message)
        except (ValueError, TypeError):
            logger.debug("Ignored a notice that is not Roundtable's.")  # Anyone may notify on a channel.

    @asynccontextmanager
    async def _connection(self, *, for_good: bool = False) -> AsyncIterator[Any]:
        """asyncpg's own. The pool does not see it fail, so it is told."""
        async with self._engine.connect() as db:
            try:
                yield (await db.get_raw_connection()).driver_connection
            except BaseException:
                for_good = True
                raise
            finally:
                if for_good:
                    await db.invalidate()
