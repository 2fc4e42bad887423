"""Snapshots: what a run began with (its table and prompts, or its list of sources), stored once by hash."""

from functools import cache

from sqlalchemy import Insert, select

from roundtable_store.dialects import upsert
from roundtable_store.repository import Repository
from roundtable_store.schema import snapshots
from roundtable_store.transaction import Transaction


@cache
def _insert(dialect: str) -> Insert:
    return upsert(dialect, snapshots).on_conflict_do_nothing()


class Snapshots(Repository):
    def add(self, tx: Transaction, digest: str, body: str) -> None:
        tx.queue_once(_insert(tx.dialect), {"hash": digest, "body": body})

    async def get(self, digest: str) -> str:
        (row,) = await self._read(select(snapshots.c.body).where(snapshots.c.hash == digest))
        return str(row.body)
