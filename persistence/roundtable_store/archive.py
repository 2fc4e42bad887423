"""Whole runs as plain rows, to move them between databases or to remove them."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

from sqlalchemy import Column, Executable, Insert, Table, case, func, literal, select

from roundtable_store import schema
from roundtable_store.dialects import locking
from roundtable_store.repository import Repository, in_parts
from roundtable_store.schema import ACTIVE, documents, journal, runs, sessions, snapshots
from roundtable_store.transaction import Transaction, add_to_ended_counts

Row = dict[str, Any]

_OF_RUN = {"journal": schema.journal, "pauses": schema.pauses, "events": schema.events}


@cache
def _insert(table: Table) -> Insert:
    return table.insert()


def check_columns(rows: Mapping[str, Sequence[Row]]) -> None:
    """Raises ValueError if a row from outside lacks a column that a run's own rows have."""
    for name, table in {**_OF_RUN, "participants": schema.participants}.items():
        wanted = {column.name for column in table.c if not column.name.endswith("pk")}
        for row in rows[name]:
            if lacking := wanted - row.keys():
                raise ValueError(f"one of its {name} has no {min(lacking)}")


class Archive(Repository):
    async def rows_of(self, tx: Transaction, run_pk: int, session_pk: int) -> dict[str, list[Row]]:
        """A run's journal, pauses and events, as one transaction sees them."""
        order = {"journal": journal.c.seq, "pauses": schema.pauses.c.pk, "events": schema.events.c.seq}
        rows = {}
        for name, table in _OF_RUN.items():
            query = select(table).where(table.c.run_pk == run_pk).order_by(order[name])
            if table is schema.events:
                query = query.where(table.c.session_pk == session_pk)
            rows[name] = [row._asdict() for row in await tx.fetch(query)]
        return rows

    def add_rows(self, tx: Transaction, rows: Mapping[str, Sequence[Row]]) -> None:
        for name, table in _OF_RUN.items():
            for row in rows[name]:
                tx.queue(_insert(table), {column.name: row[column.name] for column in table.c})

    async def idle_sessions(self, tx: Transaction, since: float) -> dict[int, int]:
        """The sessions whose runs all ended before `since`, each with its number of runs. They are locked.

        Those that were opened before then and hold nothing at all are among them.
        """
        active = func.sum(case((runs.c.status.in_(ACTIVE), 1), else_=0))
        ended = select(runs.c.session_pk, func.count()).group_by(runs.c.session_pk)
        empty = select(sessions.c.pk, literal(0)).where(sessions.c.created_at < since)
        for table in (runs, schema.participants):
            empty = empty.where(~select(table.c.session_pk).where(table.c.session_pk == sessions.c.pk).exists())
        query = ended.having(active == 0, func.max(runs.c.updated_at) < since).union_all(empty)
        found = dict(await tx.fetch(query))
        if tx.dialect == "sqlite":
            return found
        for some in in_parts(found):
            await tx.fetch(locking(select(sessions.c.pk).where(sessions.c.pk.in_(some))))
        # One of them may have let a run in before the lock.
        return {pk: count for pk, count in await tx.fetch(query) if pk in found}

    async def remove_sessions(self, tx: Transaction, session_pks: Collection[int]) -> None:
        for some in in_parts(session_pks):
            their_runs = select(runs.c.pk).where(runs.c.session_pk.in_(some))
            gone = select(runs.c.tenant_id, runs.c.status, literal(tx.shard), -func.count())
            gone = gone.where(runs.c.session_pk.in_(some)).group_by(runs.c.tenant_id, runs.c.status)
            await tx.execute(add_to_ended_counts(tx.dialect, gone))
            for table in (journal, schema.pauses, schema.run_tags, schema.deferred_calls):
                await tx.execute(table.delete().where(table.c.run_pk.in_(their_runs)))
            for table in (schema.events, schema.participants, runs):
                await tx.execute(table.delete().where(table.c.session_pk.in_(some)))
            await tx.execute(sessions.delete().where(sessions.c.pk.in_(some)))

    async def in_use(self, tx: Transaction) -> tuple[set[str], set[str], set[str]]:
        """The snapshots and the source lists that runs name, their attachments, and what their journals list."""
        of_tools = select(journal.c.data["sources"]).where(journal.c.kind == "result")
        saved = of_tools.union_all(select(journal.c.data["documents"]).where(journal.c.kind == "pin"))
        pinned = select(journal.c.data["snapshot"].as_string()).where(journal.c.kind == "pin")
        attached = select(runs.c.options["attachments"]).where(runs.c.options["attachments"].as_string().is_not(None))
        shown = {digest for (files,) in await tx.fetch(attached) for _, digest in files}
        return (
            await _values(tx, select(runs.c.snapshot).union(pinned)),
            await _values(tx, select(runs.c.options["sources"].as_string()).distinct()),
            shown | {digest for (sources,) in await tx.fetch(saved) for digest in (sources or {}).values()},
        )

    async def bodies(self, tx: Transaction, digests: Collection[str]) -> list[str]:
        queries = [select(snapshots.c.body).where(snapshots.c.hash.in_(some)) for some in in_parts(digests)]
        return [body for query in queries for (body,) in await tx.fetch(query)]

    async def lock_texts(
        self, tx: Transaction, snapshot_hashes: Collection[str], digests: Collection[str], *, to_remove: bool
    ) -> bool:
        """Lock the texts, and say whether all are there. Those who only use them share the lock."""

        async def lock(key: Column[Any], wanted: Collection[str]) -> bool:
            query = select(key).with_for_update(read=not to_remove, key_share=not to_remove)
            return sum([len(await tx.fetch(query.where(key.in_(some)))) for some in in_parts(wanted)]) == len(wanted)

        return all([await lock(snapshots.c.hash, snapshot_hashes), await lock(documents.c.digest, digests)])

    async def remove_texts(self, tx: Transaction, snapshot_hashes: Collection[str], digests: Collection[str]) -> None:
        for some in in_parts(snapshot_hashes):
            await tx.execute(snapshots.delete().where(snapshots.c.hash.in_(some)))
        for some in in_parts(digests):
            await tx.execute(documents.delete().where(documents.c.digest.in_(some)))


async def _values(tx: Transaction, query: Executable) -> set[str]:
    return {value for (value,) in await tx.fetch(query) if value}
