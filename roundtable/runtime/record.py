"""What a run has on record when it is claimed. It is read once, and for a new run not at all."""

from dataclasses import dataclass, field

from roundtable.runtime import entries
from roundtable.runtime.closed import Closed
from roundtable.runtime.history import History, load_history
from roundtable.runtime.ownership import Claim
from roundtable.workflow.turns import Spoken
from roundtable_store import Store
from roundtable_store.journal import Entry

# An event's type, its key, and its call id if it has one.
Mark = tuple[str, str | None, str | None]


@dataclass(slots=True)
class Record:
    history: History
    checkpoint: str | None = None
    journal: dict[str, Entry] = field(default_factory=dict)
    closed: Closed = field(default_factory=Closed)
    # Events already stored, so that coming by their place again adds none.
    told: set[Mark] = field(default_factory=set)
    _spoken: dict[str, Spoken] = field(default_factory=dict)

    def spoken(self, key: str) -> Spoken:
        """Kept, since a reply is read many times and parsed once."""
        if key not in self._spoken:
            self._spoken[key] = entries.spoken_of(self.journal[key])
        return self._spoken[key]


async def load_record(store: Store, claim: Claim) -> Record:
    history, head = await load_history(store, claim.row), claim.row.head
    if claim.is_first:
        return Record(history)
    return Record(
        history,
        checkpoint=await store.runs.checkpoint(head.pk),
        journal=await store.journal.load(head.pk),
        closed=Closed.of(await store.pauses.of_runs([head.pk])),
        told={(kind, key, (data or {}).get("call_id")) for kind, key, data in await store.events.keyed(head)},
    )
