"""Joins this process's hub to its own commits, and to the other processes on the database."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from roundtable.domain.events import Event
from roundtable.runtime.live.hub import Hub
from roundtable_store import Store, StoreError
from roundtable_store.database import open_feed
from roundtable_store.transaction import RunHead

# The feed may lose messages, so every so often one query looks at all that is watched.
LOOK_SECONDS = 2.0


class Relay:
    def __init__(self, store: Store) -> None:
        self.hub = Hub(self)
        self._store = store
        self._feed = open_feed(store)
        self._to_look_at: set[int] = set()
        self._wakeup = asyncio.Event()
        self._looking: asyncio.Task[None] | None = None
        self._closed = False
        store.writer.listeners.append(self.announce)

    def listen(self) -> None:
        if not (self._looking or self._closed):
            self._looking = asyncio.create_task(self._keep_looking(), name="roundtable-relay")
            self._feed.listen(self._receive)

    def catch_up(self, session_pk: int) -> None:
        self.listen()
        self._to_look_at.add(session_pk)
        self._wakeup.set()

    def ask_for_text(self, session_pk: int) -> None:
        self._feed.send(["repeat", session_pk])

    def publish(self, session_pk: int, event: Event) -> None:
        self._feed.send(["live", session_pk, event.model_dump(mode="json")])

    async def close(self) -> None:
        self._closed = True
        if self._looking:
            self._looking.cancel()
            await asyncio.gather(self._looking, return_exceptions=True)
        await self._feed.close()

    def announce(self, runs: Sequence[RunHead]) -> None:
        changes = [(run.session_pk, run.last_seq, run.status) for run in runs]
        self._tell_hub(changes)
        self._feed.send(["stored", changes])

    def _tell_hub(self, changes: Sequence[Sequence[Any]]) -> None:
        for change in changes:
            self.hub.stored(*change)
        self.hub.wake({status for *_, status in changes})

    def _receive(self, message: Any) -> None:
        hub = self.hub
        match message:
            case None:
                self._look_at_all()
                hub.wake(None)
                self._make_up_for_lost_text()
            case ["listening"]:
                self._say_what_is_watched()
            case ["stored", changes]:
                self._tell_hub(changes)
            case ["watching", session_pks]:
                hub.watched_elsewhere(session_pks)
            case ["repeat", session_pk]:
                hub.watched_elsewhere([session_pk])
                hub.repeat_text(session_pk)
            case ["live", session_pk, event] if hub.is_watched_here(session_pk):
                hub.deliver(session_pk, Event.model_validate(event))

    def _look_at_all(self) -> None:
        self._to_look_at.update(self.hub.watches)
        self._wakeup.set()
        self._say_what_is_watched()

    def _say_what_is_watched(self) -> None:
        if self._feed.carries_messages and (live := self._watched_live()):
            self._feed.send(["watching", live])

    def _make_up_for_lost_text(self) -> None:
        """Ask again for what this process missed while it was not listening: live text, and who is watching."""
        if self._feed.carries_messages:
            self._feed.send(["listening"])
            self.hub.repeat_all_text()
            for session_pk in self._watched_live():
                self.ask_for_text(session_pk)

    def _watched_live(self) -> list[int]:
        return [pk for pk in self.hub.watches if self.hub.is_watched_here(pk)]

    async def _keep_looking(self) -> None:
        due = time.monotonic() + LOOK_SECONDS
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(due - time.monotonic()):
                    await self._wakeup.wait()
            if time.monotonic() >= due:
                due = time.monotonic() + LOOK_SECONDS
                self._look_at_all()
                self.hub.watched_elsewhere(())
            self._wakeup.clear()
            session_pks = list(self._to_look_at)
            self._to_look_at = set()
            with suppress(StoreError):  # The next look makes up for it.
                for progress in await self._store.runs.progress(session_pks):
                    self.hub.stored(*progress)
