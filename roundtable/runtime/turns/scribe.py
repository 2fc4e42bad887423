"""Writing a table's turns to the store, under the run's lease."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from roundtable.domain.runs import Usage, add_costs
from roundtable.runtime import entries
from roundtable.runtime.ledger import Amount
from roundtable.runtime.live.hub import live_event
from roundtable.runtime.turns.budget import Purse
from roundtable.runtime.turns.work import Work
from roundtable_store.journal import Entry
from roundtable_store.transaction import RunHead, Transaction
from roundtable_store.writer import RunChange


class Note(NamedTuple):
    """An event to store."""

    type: str
    agent_id: str | None
    key: str
    data: dict[str, Any] | None = None


class Scribe:
    def __init__(self, work: Work, scope: tuple[str, ...]) -> None:
        self._work, self._scope = work, list(scope)
        self._store, self._lease = work.services.store, work.claim.lease
        self._session_pk = work.claim.row.head.session_pk

    @property
    def is_watched(self) -> bool:
        return not self._work.is_replay and self._work.services.hub.is_watched(self._session_pk)

    @property
    def wants_text(self) -> bool:
        """Whether models should stream. A worker's do, since a watcher may come at any moment, except in a batch."""
        return self.is_watched or (self._work.services.unattended and not self._work.claim.batch)

    def speaking(self, repeat: Callable[[], None]) -> AbstractContextManager[None]:
        return self._work.services.hub.speaking(self._session_pk, repeat)

    def find(self, key: str) -> Entry | None:
        return self._work.record.journal.get(key)

    def check_lease(self) -> None:
        """Call before spending: what could not be recorded must not be paid for."""
        if self._lease.failure:
            raise self._lease.failure

    async def write(self, entry: Entry, note: Note | None = None, purse: Purse | None = None) -> Entry:
        """Commit an entry with its usage and its event, and settle what was set aside for it."""
        work = self._work
        if not work.is_replay:
            change = self._change(entry, note, purse.held if purse else None)
            work.notes = max(await self._store.writer.write_owned(self._lease, change), work.notes)
        if purse:
            purse.release()
        work.record.journal[entry.key] = entry
        return entry

    async def inherit(self, adopted: Sequence[Entry]) -> None:
        """Commit a reply together with its tools' results, so that a crash cannot part them and run one again."""

        async def change(tx: Transaction, run: RunHead) -> None:
            for entry in adopted:
                self._store.journal.add(tx, run, entry)

        if not self._work.is_replay:
            await self._store.writer.write_owned(self._lease, change)
        for entry in adopted:
            self._work.record.journal[entry.key] = entry
            self._work.add_sources(entry)

    def tell(self, note: Note) -> None:
        """Queue an event, unless its place has it already."""
        if self._is_new(note):
            self._store.writer.post(self._lease, self._change(None, note))

    async def announce(self, note: Note) -> None:
        """Like `tell`, but a watcher gets it before any live event that follows."""
        if not self.is_watched:
            self.tell(note)
        elif self._is_new(note):
            await self._store.writer.write_owned(self._lease, self._change(None, note))

    def keep_if_cancelled(self, entry: Entry) -> None:
        """Not under the lease, which the cancel has ended. It adds no event, since the run has had its last."""

        async def change(tx: Transaction, run: RunHead) -> None:
            if run.status == "cancelled" and run.token == self._lease.token + 1:
                self._store.journal.add(tx, run, entry._replace(data=entry.data | {"scope": self._scope}))

        # Nobody is left to tell if this fails.
        self._store.writer.write_run(self._lease.run_pk, change).add_done_callback(lambda write: write.exception())

    def publish(self, kind: str, agent_id: str, data: dict[str, Any]) -> None:
        """Send an event that is only live."""
        event = live_event(self._work.claim.row, kind, agent_id, data, self._scope)
        self._work.services.hub.publish(self._session_pk, event)

    def _is_new(self, note: Note) -> bool:
        mark, told = (note.type, note.key, (note.data or {}).get("call_id")), self._work.record.told
        new = mark not in told
        told.add(mark)
        return new and not self._work.is_replay

    def _change(self, entry: Entry | None, note: Note | None, held: Amount | None = None) -> RunChange[int]:
        async def change(tx: Transaction, run: RunHead) -> int:
            if note:
                add = self._store.events.add
                add(tx, run, note.type, note.data, agent_id=note.agent_id, key=note.key, scope=self._scope)
            if entry:
                usage = entries.usage_of(entry)
                used = Amount(usage.cost_usd or 0, usage.input_tokens + usage.output_tokens)
                self._store.journal.add(tx, run, entry)
                _charge(run, usage)
                await self._work.budget.charge(tx, run, held or Amount(), used)
            return run.notes

        return change


def _charge(run: RunHead, usage: Usage) -> None:
    run.model_calls += usage.model_calls
    run.input_tokens += usage.input_tokens
    run.output_tokens += usage.output_tokens
    run.cost_usd = add_costs(run.cost_usd, usage.cost_usd)
    run.estimated |= usage.estimated
