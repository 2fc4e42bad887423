"""Telling those who watch a session what is happening. A slow watcher never slows a run."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Protocol

from roundtable.domain.events import Event
from roundtable.domain.runs import WORKING
from roundtable_store.runs import RunRow

MAX_UNREAD = 2000
# How long another process counts as watching after it last said so.
WATCHED_SECONDS = 10.0


def live_event(row: RunRow, kind: str, agent_id: str | None, data: dict[str, Any], scope: Sequence[str] = ()) -> Event:
    return Event(
        seq=None,
        type=kind,
        session_id=row.launch.session_id,
        run_id=row.head.id,
        scope=list(scope),
        agent_id=agent_id,
        at=datetime.now(UTC),
        data=data,
    )


class Watch:
    """One reader's unread items. A number means that events up to that `seq` are stored.

    One that is not `live` only waits: it hears nothing until the session's run stops working.
    """

    def __init__(self, session_pk: int, seq: int, *, live: bool) -> None:
        self.session_pk = session_pk
        self.seq = seq
        self.live = live
        self.unread: deque[Event | int] = deque()
        self.has_gap = False
        self.changed = asyncio.Event()

    def stored(self, seq: int) -> None:
        if seq > self.seq:
            self.seq = seq
            if self.unread and isinstance(self.unread[-1], int):
                self.unread.pop()
            self.put(seq)

    def put(self, item: Event | int) -> None:
        if len(self.unread) >= MAX_UNREAD:
            # Stored events can be read later, so only live ones are lost.
            self.unread.clear()
            self.unread.append(self.seq)
            self.has_gap = True
        self.unread.append(item)
        self.changed.set()


class OtherProcesses(Protocol):
    """The hub's way to the other processes on the database."""

    def listen(self) -> None: ...

    def catch_up(self, session_pk: int) -> None:
        """Find what the session has stored since its watchers last heard."""

    def ask_for_text(self, session_pk: int) -> None: ...

    def publish(self, session_pk: int, event: Event) -> None: ...


class Hub:
    def __init__(self, others: OtherProcesses) -> None:
        self.watches: dict[int, list[Watch]] = {}
        self._others = others
        self._watched_elsewhere: dict[int, float] = {}
        self._streaming: dict[int, list[Callable[[], None]]] = {}
        self._wakeups: dict[asyncio.Event, Collection[str]] = {}

    @contextmanager
    def watch(self, session_pk: int, seq: int, *, live: bool) -> Iterator[Watch]:
        """Watch a session, from the last event that the reader knows of."""
        watch = Watch(session_pk, seq, live=live)
        with Appended(self.watches, session_pk, watch):
            self._others.catch_up(session_pk)
            if live:
                self.ask_for_text(session_pk)
            yield watch

    @contextmanager
    def wakeup(self, *statuses: str) -> Iterator[asyncio.Event]:
        """An event that is set whenever a run, in whichever process, may have come to one of these statuses."""
        self._others.listen()
        self._wakeups[wakeup := asyncio.Event()] = statuses
        try:
            yield wakeup
        finally:
            del self._wakeups[wakeup]

    def wake(self, statuses: Collection[str] | None) -> None:
        for wakeup, wanted in self._wakeups.items():
            if statuses is None or any(status in statuses for status in wanted):
                wakeup.set()

    def stored(self, session_pk: int, seq: int, status: str | None) -> None:
        for watch in self.watches.get(session_pk, ()):
            if watch.live or status not in WORKING:
                watch.stored(seq)

    def is_watched_here(self, session_pk: int) -> bool:
        return session_pk in self.watches and any(watch.live for watch in self.watches[session_pk])

    def is_watched(self, session_pk: int) -> bool:
        return session_pk in self._watched_elsewhere or self.is_watched_here(session_pk)

    def watched_elsewhere(self, session_pks: Iterable[int]) -> None:
        """Remember that these are watched, and forget those that nobody has named for a while."""
        now = time.monotonic()
        for pk in session_pks:
            is_new = pk not in self._watched_elsewhere
            self._watched_elsewhere[pk] = now
            if is_new:
                self.repeat_text(pk)
        self._watched_elsewhere = {pk: at for pk, at in self._watched_elsewhere.items() if now - at < WATCHED_SECONDS}

    def publish(self, session_pk: int, event: Event) -> None:
        self.deliver(session_pk, event)
        if session_pk in self._watched_elsewhere:
            self._others.publish(session_pk, event)

    def deliver(self, session_pk: int, event: Event) -> None:
        for watch in self.watches.get(session_pk, ()):
            if watch.live:
                watch.put(event)

    def streaming(self, session_pk: int, repeat: Callable[[], None]) -> AbstractContextManager[None]:
        """Register a turn that is being written. `repeat` publishes its text so far, for a watcher that came late."""
        return Appended(self._streaming, session_pk, repeat)

    def ask_for_text(self, session_pk: int) -> None:
        self.repeat_text(session_pk)
        self._others.ask_for_text(session_pk)

    def repeat_all_text(self) -> None:
        for session_pk in self._watched_elsewhere:
            self.repeat_text(session_pk)

    def repeat_text(self, session_pk: int) -> None:
        for repeat in self._streaming.get(session_pk, ()):
            repeat()


@dataclass(slots=True)
class Appended:
    """Keeps an item in the list under `key` while a block runs."""

    lists: dict[Any, list[Any]]
    key: object
    item: object

    def __enter__(self) -> None:
        self.lists.setdefault(self.key, []).append(self.item)

    def __exit__(self, *_: object) -> None:
        self.lists[self.key].remove(self.item)
        if not self.lists[self.key]:
            del self.lists[self.key]
