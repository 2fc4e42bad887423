"""A claimed run's journal. `Journal.once` is the only "check, run, record", so each call is paid once."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from roundtable.domain.runs import Usage
from roundtable.runtime import entries, spending
from roundtable.runtime.execution.budget import Reservation
from roundtable.runtime.execution.events import EventWriter, NewEvent
from roundtable.runtime.leases import Claim
from roundtable.workflow.state import BUDGET
from roundtable_store import Store
from roundtable_store.journal import Entry
from roundtable_store.transaction import RunHead, Transaction


class Start(NamedTuple):
    """What a call that changes something commits before it runs."""

    key: str
    event: NewEvent


class Reuse(NamedTuple):
    """How a fork, a rerun or a replay may take a call from its parent's journal: only for the same request."""

    # Where the call is recorded if it ended its step.
    outcome_key: str
    # The hashes of the forms that the request may take.
    request_hashes: Callable[[], Iterable[str]] = tuple
    on_mismatch: Callable[[], None] = lambda: None


class InterruptedCallError(Exception):
    """A call that changes something has a start on record and no outcome, so it may have taken effect."""


class DivergedError(Exception):
    """A replay cannot go on: the call at `key` is not on record, or is not the one on record."""

    def __init__(self, key: str, *, missing: bool) -> None:
        super().__init__(
            f"The call {key} is not on record." if missing else f"The request of {key} is not the one on record."
        )
        self.key = key
        self.missing = missing


class ParentJournal:
    """The journal that a fork, a rerun or a replay draws on."""

    def __init__(self, recorded: Mapping[str, Entry]) -> None:
        self.recorded = recorded
        self.calls_reused = 0
        # What each reply's tool calls left, by the reply's key.
        self.below = defaultdict[str, list[Entry]](list)
        for entry in recorded.values():
            if reply_key := entries.reply_key_above(entry):
                self.below[reply_key].append(entry)

    def forget_below(self, prefix: str) -> None:
        self.recorded = {key: entry for key, entry in self.recorded.items() if not key.startswith(prefix)}


class Journal:
    """`on_load` is told of each entry that was not made by this claim."""

    def __init__(self, store: Store, claim: Claim, events: EventWriter, on_load: Callable[[Entry], None]) -> None:
        self.parent: ParentJournal | None = None
        # How many the run had at its last write.
        self.interjections = claim.row.head.notes
        self._store = store
        self._claim = claim
        self._events = events
        self._on_load = on_load
        self._entries: dict[str, Entry] = {}

    async def once(
        self,
        key: str,
        make: Callable[[], Awaitable[Entry]],
        *,
        event: Callable[[Entry], NewEvent] | None = None,
        reservation: Reservation | None = None,
        reuse: Reuse | None = None,
        start: Start | None = None,
    ) -> Entry:
        """The entry under `key`. Only if there is none is `make` called, and its entry committed before it is returned.

        The entry's usage, its `event` and the end of its `reservation` are part of that commit. A call that changes
        something gives a `start`, and raises `InterruptedCallError` rather than run a second time.

        Calls nest, as a turn's model calls do in the turn. The last of them returns the outcome of the whole, under
        the outer key, and leaves it to the outer `once` to commit.
        """
        if entry := self._entries.get(key):
            return entry
        if reuse and self.parent and (entry := await self._reuse(self.parent, key, reuse, event)):
            return entry
        if start and start.key in self._entries:
            raise InterruptedCallError
        if start:
            # Awaited and fenced: from here on its approval is used up, whatever happens.
            await self._commit([Entry(start.key, entries.START, "", {})], start.event)
        elif self._claim.lease.failure:
            raise self._claim.lease.failure  # What could not be recorded must not be paid for.
        entry = await make()
        if entry.key == key:
            await self._commit([entry], event(entry) if event else None, reservation)
        return entry

    async def put(self, entry: Entry) -> None:
        """Record an entry that takes no work to make, unless its key has one."""
        if entry.key not in self._entries:
            await self._commit([entry], None)

    def get(self, key: str) -> Entry | None:
        return self._entries.get(key)

    def __getitem__(self, key: str) -> Entry:
        return self._entries[key]

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def turns(self) -> list[Entry]:
        return [entry for entry in self._entries.values() if entry.kind in (entries.REPLY, entries.FAILURE)]

    def below(self, prefix: str) -> list[Entry]:
        return [entry for key, entry in self._entries.items() if key.startswith(prefix)]

    def tool_results(self) -> list[Entry]:
        return [entry for entry in self._entries.values() if entry.kind == entries.RESULT]

    def load(self, recorded: Iterable[Entry]) -> None:
        """Take in entries that the database has."""
        for entry in recorded:
            self._entries[entry.key] = entry
            self._on_load(entry)

    def add_if_cancelled(self, entry: Entry) -> None:
        """Record an entry after a cancel has ended the lease. It adds no event, since the run has had its last."""
        lease = self._claim.lease

        async def change(tx: Transaction, run: RunHead) -> None:
            if run.status == "cancelled" and run.token == lease.token + 1:
                self._store.journal.add(tx, run, entry)

        # Nobody is left to tell if this fails.
        self._store.writer.write_run(lease.run_pk, change).add_done_callback(lambda write: write.exception())

    async def _reuse(
        self, parent: ParentJournal, key: str, reuse: Reuse, event: Callable[[Entry], NewEvent] | None
    ) -> Entry | None:
        """The parent's entry for this very request, free of charge. A replay has no other way to get one."""
        is_replay = self._claim.is_replay
        entry = parent.recorded.get(key) or parent.recorded.get(reuse.outcome_key)
        if entry is None and is_replay:
            raise DivergedError(reuse.outcome_key, missing=True)
        # A turn that the cap kept from the parent is the fork's to make.
        if entry is None or (entry.data.get("code") == BUDGET and not is_replay):
            return None
        if "request" in entry.data:
            if entry.data["request"] not in reuse.request_hashes():
                if is_replay:
                    raise DivergedError(entry.key, missing=False)
                reuse.on_mismatch()
                return None
            parent.calls_reused += 1
        entry = entries.free_of_charge(entry)
        below = parent.below[entry.key]
        # A tool call with no result is where an unfinished run stands.
        if is_replay and sum(other.kind == entries.RESULT for other in below) < len(entry.data.get("calls", ())):
            raise DivergedError(entry.key, missing=True)
        if entry.key == key:
            # Together, so that a crash cannot part a reply from its tools' results and run one of them again.
            await self._commit([entry, *below], event(entry) if event else None)
            self.load(below)
        return entry

    async def _commit(
        self, new: Sequence[Entry], event: NewEvent | None, reservation: Reservation | None = None
    ) -> None:
        call = reservation.call if reservation else None
        deferred_ids = reservation.deferred_ids if reservation else ()
        usage = Usage(model_calls=1) if reservation and reservation.is_paid else entries.usage_of(new[0])

        async def change(tx: Transaction, run: RunHead) -> int:
            if event:
                self._events.add(tx, run, event)
            for entry in new:
                self._store.journal.add(tx, run, entry)
            for call_id in deferred_ids:
                self._store.deferred.remove(tx, call_id)
            await spending.charge(tx, run, call, usage)
            return run.notes

        if not self._claim.is_replay:
            interjections = await self._store.writer.write_owned(self._claim.lease, change)
            self.interjections = max(self.interjections, interjections)
        if reservation:
            reservation.settled()
            reservation.deferred_ids = []
        for entry in new:
            self._entries[entry.key] = entry
