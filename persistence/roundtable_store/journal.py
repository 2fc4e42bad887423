"""The journal: each reply, tool result or final failure, under a key that names its place in the run."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import select

from roundtable_store.repository import Repository
from roundtable_store.schema import journal, runs
from roundtable_store.transaction import RunHead, Transaction

_INSERT = journal.insert()


class Entry(NamedTuple):
    key: str
    kind: str
    text: str
    data: dict[str, Any]


ENTRY_COLUMNS = tuple(journal.c[Entry._fields])


def joined_entry(columns: Any) -> Entry | None:
    """The entry in the `ENTRY_COLUMNS` of an outer join, if it found one."""
    return None if columns[0] is None else Entry(*columns)


class Journal(Repository):
    def add(self, tx: Transaction, run: RunHead, entry: Entry) -> None:
        key, kind, text, data = entry
        tx.queue(_INSERT, {"run_pk": run.pk, "seq": run.last_seq, "key": key, "kind": kind, "text": text, "data": data})

    async def load(
        self,
        run_pk: int,
        keys: Collection[str] | None = None,
        *,
        before_seq: int | None = None,
        or_below: Collection[str] = (),
    ) -> dict[str, Entry]:
        """`or_below` lets later entries pass `before_seq`: those under one of these keys, or below it."""
        query = select(*ENTRY_COLUMNS, journal.c.seq).where(journal.c.run_pk == run_pk)
        if keys is not None:
            query = query.where(journal.c.key.in_(keys))
        rows = await self._read(query)
        if before_seq is not None:
            kept = set(or_below)
            rows = [row for row in rows if row.seq < before_seq or row.key.partition("/")[0] in kept]
        return {row.key: Entry(*row[:-1]) for row in rows}

    async def load_many(self, run_pks: Collection[int], keys: Collection[str]) -> dict[int, dict[str, Entry]]:
        """For each of these runs, the entries that it has under any of the keys."""
        query = select(journal.c.run_pk, *ENTRY_COLUMNS).where(journal.c.key.in_(keys))
        found: dict[int, dict[str, Entry]] = {run_pk: {} for run_pk in run_pks}
        for run_pk, *columns in await self._read_in(query, journal.c.run_pk, run_pks):
            entry = Entry(*columns)
            found[run_pk][entry.key] = entry
        return found

    async def within(self, tx: Transaction, run: RunHead, key: str) -> Entry | None:
        """An entry as this transaction sees it."""
        query = select(*ENTRY_COLUMNS).where(journal.c.run_pk == run.pk, journal.c.key == key)
        return next((Entry(*row) for row in await tx.fetch(query)), None)

    async def of_kind(self, run_pk: int, kind: str) -> list[Entry]:
        query = select(*ENTRY_COLUMNS).where(journal.c.run_pk == run_pk, journal.c.kind == kind)
        return [Entry(*row) for row in await self._read(query.order_by(journal.c.key))]

    async def without_text(self, batch: str) -> list[tuple[str, Entry]]:
        """The entries of each run in a batch, without their text, each with its run's id."""
        query = select(runs.c.id, journal.c.key, journal.c.kind, journal.c.data).join(runs)
        rows = await self._read(query.where(runs.c.batch == batch))
        return [(row.id, Entry(row.key, row.kind, "", row.data)) for row in rows]
