"""Texts that are stored once, by the hash of their content."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import select

from roundtable_store.dialects import insert_if_new
from roundtable_store.repository import Repository
from roundtable_store.schema import documents, snapshots
from roundtable_store.transaction import Transaction


class Snapshots(Repository):
    """What runs began with: a table and its prompts, or a list of sources."""

    def add(self, tx: Transaction, digest: str, body: str) -> None:
        tx.queue_once(insert_if_new(tx.dialect, snapshots), {"hash": digest, "body": body})

    async def get(self, digest: str) -> str:
        (row,) = await self._read(select(snapshots.c.body).where(snapshots.c.hash == digest))
        return str(row.body)


class Documents(Repository):
    """The text of sources, and the pictures of attachments."""

    async def put(self, digest: str, text: str, layout: dict[str, Any]) -> None:
        async def add(tx: Transaction) -> None:
            tx.queue(insert_if_new(tx.dialect, documents), {"digest": digest, "text": text, "layout": layout})

        await self._writer.write(add)

    async def get(self, digest: str) -> tuple[str, dict[str, Any]]:
        (row,) = await self._read(select(documents.c.text, documents.c.layout).where(documents.c.digest == digest))
        return row.text, row.layout

    async def stored(self, digests: Collection[str]) -> set[str]:
        return {row.digest for row in await self._read_in(select(documents.c.digest), documents.c.digest, digests)}
