"""Uploads: a user's name for a document, so that a launch can refer to it."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import func, select

from roundtable_store.dialects import upsert
from roundtable_store.repository import Repository
from roundtable_store.schema import sheets, uploads
from roundtable_store.transaction import Transaction


class UploadRow(NamedTuple):
    id: str
    user_id: str
    tenant_id: str
    name: str
    size: int
    digest: str | None
    warnings: list[str]


class Uploads(Repository):
    async def put(self, upload: UploadRow) -> None:
        async def add(tx: Transaction) -> None:
            insert = upsert(tx.dialect, uploads).values(**upload._asdict(), created_at=tx.now)
            await tx.execute(insert.on_conflict_do_update(index_elements=["id"], set_={"created_at": tx.now}))

        await self._writer.write(add)

    async def of_user(self, user_id: str, tenant_id: str, ids: Collection[str]) -> dict[str, UploadRow]:
        theirs = select(*uploads.c[UploadRow._fields]).filter_by(user_id=user_id, tenant_id=tenant_id)
        return {row.id: UploadRow(*row) for row in await self._read_in(theirs, uploads.c.id, ids)}

    async def stored_bytes(self, user_id: str, tenant_id: str, *, but_for: str) -> int:
        """The size of a user's uploads and sheets, without the one that has this id."""
        total = 0
        for table, size in ((uploads, uploads.c.size), (sheets, func.length(sheets.c.content))):
            query = select(func.sum(size)).where(table.c.user_id == user_id, table.c.tenant_id == tenant_id)
            ((found,),) = await self._read(query.where(table.c.id != but_for))
            total += int(found or 0)
        return total

    async def digests(self, tx: Transaction) -> set[str]:
        return {digest for (digest,) in await tx.fetch(select(uploads.c.digest).distinct()) if digest}

    async def remove_older(self, tx: Transaction, since: float) -> None:
        await tx.execute(uploads.delete().where(uploads.c.created_at < since))
