"""Telling those who watch a run in this process what is happening. A slow watcher never slows the run."""

import asyncio
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from roundtable.domain.events import Event
from roundtable_store.runs import RunRow
from roundtable_store.transaction import RunHead

MAX_UNREAD = 2000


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
    """One reader's unread items. A number means that events up to that `seq` are stored."""

    def __init__(self, row: RunRow, *, live: bool) -> None:
        self.live = live
        self.unread: deque[Event | int] = deque()
        self.stirred = asyncio.Event()
        self._row = row

    def put(self, item: Event | int) -> None:
        if len(self.unread) >= MAX_UNREAD:
            # Stored events can be read later, so only live ones are lost.
            stored = max((seq for seq in self.unread if isinstance(seq, int)), default=0)
            self.unread.clear()
            self.unread += [live_event(self._row, "stream.gap", None, {}), stored]
        self.unread.append(item)
        self.stirred.set()


class Hub:
    def __init__(self) -> None:
        self._watches: dict[int, list[Watch]] = {}

    @contextmanager
    def watch(self, row: RunRow, *, live: bool) -> Iterator[Watch]:
        watch, pk = Watch(row, live=live), row.head.pk
        self._watches.setdefault(pk, []).append(watch)
        try:
            yield watch
        finally:
            self._watches[pk].remove(watch)
            if not self._watches[pk]:
                del self._watches[pk]

    def is_watched(self, run_pk: int) -> bool:
        return run_pk in self._watches and any(watch.live for watch in self._watches[run_pk])

    def publish(self, run_pk: int, event: Event) -> None:
        for watch in self._watches.get(run_pk, ()):
            if watch.live:
                watch.put(event)

    def stored(self, run: RunHead) -> None:
        for watch in self._watches.get(run.pk, ()):
            watch.put(run.last_seq)
