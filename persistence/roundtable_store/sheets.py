"""Sheets that were sent to a server, and which server is at work on each."""

from typing import Any, NamedTuple

from sqlalchemy import Select, func, select, tuple_

from roundtable_store.dialects import locking, upsert
from roundtable_store.ids import starts_with
from roundtable_store.repository import Repository
from roundtable_store.runs import RunFilter
from roundtable_store.schema import runs, sheet_keys, sheets
from roundtable_store.transaction import Transaction


class SheetRow(NamedTuple):
    id: str
    user_id: str
    tenant_id: str
    order: dict[str, Any]
    summary: dict[str, Any]
    summary_at: float
    due_at: float | None
    token: int
    created_at: float


class SheetKey(NamedTuple):
    id: str
    request_hash: str


_ALL = select(*sheets.c[SheetRow._fields])


class Sheets(Repository):
    async def put(self, tx: Transaction, sheet: SheetRow, content: bytes) -> None:
        """Store a sheet. One that is there already gets the new content and order."""
        new = {"content": content, "order": sheet.order, "summary": sheet.summary}
        insert = upsert(tx.dialect, sheets).values(sheet._asdict() | new)
        await tx.execute(insert.on_conflict_do_update(index_elements=["id"], set_=new))

    async def add_key(self, tx: Transaction, key: SheetKey, sheet_id: str) -> None:
        await tx.execute(sheet_keys.insert().values(**key._asdict(), sheet_id=sheet_id))

    async def by_key(self, tx: Transaction, key_id: str) -> tuple[str, str] | None:
        """The sheet that came with a key, and the hash of that request."""
        rows = await tx.fetch(select(sheet_keys.c.sheet_id, sheet_keys.c.request_hash).where(sheet_keys.c.id == key_id))
        return (rows[0].sheet_id, rows[0].request_hash) if rows else None

    async def reset(self, tx: Transaction, sheet_id: str, due_at: float | None, **values: Any) -> None:
        """Set when a sheet is due, and take it from whoever works on it."""
        values |= {"due_at": due_at, "token": sheets.c.token + 1}
        await tx.execute(sheets.update().where(sheets.c.id == sheet_id).values(values))

    async def take_due(self, tx: Transaction, seconds: float) -> list[SheetRow]:
        found = [SheetRow(*row) for row in await tx.fetch(locking(_due(tx.now), skip_locked=True))]
        for sheet in found:
            await self.reset(tx, sheet.id, tx.now + seconds)
        return [sheet._replace(token=sheet.token + 1) for sheet in found]

    async def save(self, sheet: SheetRow, **values: Any) -> bool:
        """Update a sheet. Returns False if its token has been raised since."""
        update = sheets.update().where(sheets.c.id == sheet.id, sheets.c.token == sheet.token).values(values)
        return bool(await self._writer.write(lambda tx: tx.execute(update)))

    async def remove_idle(self, tx: Transaction, since: float) -> None:
        has_runs = select(runs.c.pk).where(runs.c.batch == sheets.c.id).exists()
        await tx.execute(sheets.delete().where(sheets.c.summary_at < since, sheets.c.due_at.is_(None), ~has_runs))
        await tx.execute(sheet_keys.delete().where(sheet_keys.c.sheet_id.not_in(select(sheets.c.id))))

    async def any_due(self, now: float) -> bool:
        return bool(await self._read(_due(now).limit(1)))

    async def content(self, sheet_id: str) -> bytes:
        ((content,),) = await self._read(select(sheets.c.content).where(sheets.c.id == sheet_id))
        return bytes(content)

    async def newest(
        self, owner: RunFilter, *, prefix: str = "", before: SheetRow | None = None, limit: int
    ) -> list[SheetRow]:
        query = _ALL.filter_by(**owner.owner).where(starts_with(sheets.c.id, prefix))
        if before is not None:
            # Those of one commit have one time.
            query = query.where(tuple_(sheets.c.created_at, sheets.c.id) < (before.created_at, before.id))
        query = query.order_by(sheets.c.created_at.desc(), sheets.c.id.desc()).limit(limit)
        return [SheetRow(*row) for row in await self._read(query)]

    async def ids_named(self, owner: RunFilter, name: str) -> list[str]:
        """Newest first."""
        query = select(sheets.c.id).filter_by(**owner.owner).where(sheets.c.order["name"].as_string() == name)
        return [row.id for row in await self._read(query.order_by(sheets.c.created_at.desc()))]

    async def names_of_copies(self, owner: RunFilter, content: bytes, table: str) -> list[str]:
        """The names of the sheets with this content and table that have an answer, newest first."""
        has_answer = select(runs.c.pk).where(runs.c.batch == sheets.c.id, runs.c.status == "succeeded").exists()
        query = select(sheets.c.order["name"].as_string()).select_from(sheets).filter_by(**owner.owner)
        # The length comes first, since it is known without reading the content.
        query = query.where(func.length(sheets.c.content) == len(content), sheets.c.content == content)
        query = query.where(sheets.c.order["table"].as_string() == table, has_answer)
        return [row[0] for row in await self._read(query.order_by(sheets.c.created_at.desc()))]

    async def last_change(self, sheet_id: str) -> float:
        """When one of its runs last changed its status."""
        ((at,),) = await self._read(select(func.max(runs.c.updated_at)).where(runs.c.batch == sheet_id))
        return float(at or 0)


def _due(now: float) -> Select[Any]:
    return _ALL.where(sheets.c.due_at <= now)
