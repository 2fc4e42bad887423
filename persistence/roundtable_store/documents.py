"""Documents: the text of sources, stored once by the hash of their content."""

from collections.abc import Collection
from functools import cache
from typing import Any

from sqlalchemy import Insert, select

from roundtable_store.dialects import upsert
from roundtable_store.repository import Repository, in_parts
from roundtable_store.schema import documents
from roundtable_store.transaction import Transaction


@cache
def _insert(dialect: str) -> Insert:
    return upsert(dialect, documents).on_conflict_do_nothing()


class Documents(Repository):
    async def put(self, digest: str, text: str, layout: dict[str, Any]) -> None:
        async def add(tx: Transaction) -> None:
            tx.queue(_insert(tx.dialect), {"digest": digest, "text": text, "layout": layout})

        await self._writer.write(add)

    async def get(self, digest: str) -> tuple[str, dict[str, Any]]:
        (row,) = await self._read(select(documents.c.text, documents.c.layout).where(documents.c.digest == digest))
        return row.text, row.layout

    async def stored(self, digests: Collection[str]) -> set[str]:
        queries = [select(documents.c.digest).where(documents.c.digest.in_(some)) for some in in_parts(digests)]
        return {row.digest for query in queries for row in await self._read(query)}
