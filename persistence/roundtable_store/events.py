"""Events, numbered without gaps in each session. They point at journal text and do not copy it."""

from typing import Any, NamedTuple

from sqlalchemy import bindparam, select

from roundtable_store.journal import ENTRY_COLUMNS, Entry, joined_entry
from roundtable_store.outbox import SENT_EVENTS, post_last_event
from roundtable_store.repository import Repository
from roundtable_store.schema import events, journal, runs
from roundtable_store.transaction import RunHead, Transaction

_INSERT = events.insert()


class EventRow(NamedTuple):
    seq: int
    type: str
    agent_id: str | None
    scope: list[str] | None
    key: str | None
    at: float
    data: dict[str, Any] | None
    run_pk: int
    run_id: str
    entry: Entry | None


_COLUMNS = (*events.c[EventRow._fields[:-2]], runs.c.id)
_OF_SESSION = (
    select(*_COLUMNS, *ENTRY_COLUMNS)
    .join_from(events, runs, runs.c.pk == events.c.run_pk)
    .outerjoin(journal, (journal.c.run_pk == events.c.run_pk) & (journal.c.key == events.c.key))
    .where(events.c.session_pk == bindparam("session"))
    .where(events.c.seq > bindparam("after"), events.c.seq <= bindparam("until"))
    .order_by(events.c.seq)
    .limit(bindparam("most"))
)
_OF_RUN = _OF_SESSION.where(events.c.run_pk == bindparam("run"))


class Events(Repository):
    def add(
        self,
        tx: Transaction,
        run: RunHead,
        kind: str,
        data: dict[str, Any] | None = None,
        *,
        agent_id: str | None = None,
        key: str | None = None,
        scope: list[str] | None = None,
    ) -> None:
        """Store the run's next event. `key` is its place in the run, and names the journal entry read with it."""
        run.last_seq += 1
        run.updated_at = tx.now
        row = {
            "session_pk": run.session_pk,
            "seq": run.last_seq,
            "run_pk": run.pk,
            "type": kind,
            "agent_id": agent_id,
            "scope": scope or None,
            "key": key,
            "at": tx.now,
            "data": data or None,
        }
        tx.queue(_INSERT, row)
        if kind in SENT_EVENTS:
            post_last_event(tx, run)

    async def page(self, session_pk: int, run_pk: int | None, *, after: int, until: int, limit: int) -> list[EventRow]:
        given = {"session": session_pk, "run": run_pk, "after": after, "until": until, "most": limit}
        rows = await self._read(_OF_SESSION if run_pk is None else _OF_RUN, given)
        split = len(_COLUMNS)
        return [EventRow._make((*row[:split], joined_entry(row[split:]))) for row in rows]

    async def with_keys(self, run: RunHead) -> list[tuple[str, str, dict[str, Any] | None]]:
        """The type, key and data of each event that has a place in the run."""
        query = select(events.c.type, events.c.key, events.c.data).filter_by(session_pk=run.session_pk, run_pk=run.pk)
        return list(await self._read(query.where(events.c.key.is_not(None))))

    async def places(self, run: RunHead) -> list[tuple[int, str, str]]:
        """The number, type and key of the same events, in order."""
        query = select(events.c.seq, events.c.type, events.c.key).filter_by(session_pk=run.session_pk, run_pk=run.pk)
        return list(await self._read(query.where(events.c.key.is_not(None)).order_by(events.c.seq)))
