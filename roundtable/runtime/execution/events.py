"""Writing a claimed run's events, so that a step that runs again adds none."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from roundtable.runtime.leases import Claim
from roundtable.runtime.live.hub import live_event
from roundtable.runtime.services import Services
from roundtable_store.transaction import RunHead, Transaction
from roundtable_store.writer import RunChange


class NewEvent(NamedTuple):
    """An event to store. `key` is its place in the run, and `scope` the seats that lead to a nested table."""

    type: str
    agent_id: str | None
    key: str | None
    data: dict[str, Any] | None = None
    scope: Sequence[str] = ()


class EventWriter:
    """An event is committed with the journal entry or the checkpoint that it reports, or else once for its key."""

    def __init__(self, services: Services, claim: Claim) -> None:
        self._store = services.store
        self._hub = services.hub
        self._claim = claim
        self._is_unattended = services.retries is not None
        self._stored: set[tuple[str, str | None, str | None]] = set()
        self._of_step: list[NewEvent] = []

    @property
    def is_watched(self) -> bool:
        return not self._claim.is_replay and self._hub.is_watched(self._claim.row.head.session_pk)

    @property
    def wants_text(self) -> bool:
        """Whether models should stream. A worker's do, since a watcher may come at any moment, except in a batch."""
        return self.is_watched or (self._is_unattended and not self._claim.batch)

    def load(self, stored: Iterable[tuple[str, str, dict[str, Any] | None]]) -> None:
        self._stored.update(_identity(*event) for event in stored)

    def add(self, tx: Transaction, run: RunHead, event: NewEvent) -> None:
        kind, agent_id, key, data, scope = event
        self._store.events.add(tx, run, kind, data, agent_id=agent_id, key=key, scope=list(scope))

    def add_to_step(self, event: NewEvent) -> None:
        """Hold an event for the next checkpoint."""
        self._of_step.append(event)

    def take_step_events(self) -> list[NewEvent]:
        events = self._of_step
        self._of_step = []
        return events

    def post(self, event: NewEvent) -> None:
        """Queue an event, unless its place has it already."""
        if self._is_new(event):
            self._store.writer.post(self._claim.lease, self._adding(event))

    async def post_before_live(self, event: NewEvent) -> None:
        """Like `post`, but a watcher gets it before any live event that follows."""
        if not self.is_watched:
            self.post(event)
        elif self._is_new(event):
            await self._store.writer.write_owned(self._claim.lease, self._adding(event))

    def publish(self, kind: str, agent_id: str, data: dict[str, Any], scope: Sequence[str]) -> None:
        """Send an event that is only live."""
        self._hub.publish(self._claim.row.head.session_pk, live_event(self._claim.row, kind, agent_id, data, scope))

    def _is_new(self, event: NewEvent) -> bool:
        identity = _identity(event.type, event.key, event.data)
        is_new = identity not in self._stored
        self._stored.add(identity)
        return is_new and not self._claim.is_replay

    def _adding(self, event: NewEvent) -> RunChange[None]:
        async def change(tx: Transaction, run: RunHead) -> None:
            self.add(tx, run, event)

        return change


def _identity(kind: str, key: str | None, data: dict[str, Any] | None) -> tuple[str, str | None, str | None]:
    return kind, key, data.get("call_id") if data else None
