"""Sheets that were sent to a server: who sees them, and which are due for a server to run."""

from typing import Any

from roundtable.domain.access import Principal
from roundtable.domain.batches import BatchSummary
from roundtable.domain.errors import ConflictError
from roundtable.domain.text import fingerprint
from roundtable.runtime import access
from roundtable.runtime.queries import only
from roundtable_store import Store
from roundtable_store.runs import RunFilter
from roundtable_store.sheets import SheetKey
from roundtable_store.sheets import SheetRow as SheetRow
from roundtable_store.transaction import Transaction

LEASE_SECONDS = 15.0


async def visible_sheet(store: Store, who: Principal, prefix: str) -> SheetRow:
    among = access.visible_to(who)
    return await only("batch", prefix, lambda start: store.sheets.newest(among, prefix=start, limit=2), lambda s: s.id)


async def visible_sheets(store: Store, who: Principal, after: str | None, limit: int) -> list[SheetRow]:
    before = None if after is None else await visible_sheet(store, who, after)
    return await store.sheets.newest(access.visible_to(who), before=before, limit=limit)


async def own_sheet(store: Store, who: Principal, sheet_id: str) -> SheetRow | None:
    return next(iter(await store.sheets.newest(_owned_by(who), prefix=sheet_id, limit=1)), None)


async def own_ids_named(store: Store, who: Principal, name: str) -> list[str]:
    return await store.sheets.ids_named(_owned_by(who), name)


async def own_copies(store: Store, who: Principal, content: bytes, table: str) -> list[str]:
    """The names of the caller's batches that have run this very sheet with this table, newest first."""
    return await store.sheets.names_of_copies(_owned_by(who), content, table)


def _owned_by(who: Principal) -> RunFilter:
    return RunFilter(user_id=who.user_id, tenant_id=who.tenant_id)


def key_of(who: Principal, key: str, request: object) -> SheetKey:
    return SheetKey(fingerprint([who.tenant_id, who.user_id, key]), fingerprint(request))


async def sent_before(store: Store, key: SheetKey) -> str | None:
    """The id of the batch that came with this key before, if one did."""
    return await store.writer.write(lambda tx: _sent_before(store, tx, key))


async def submit(
    store: Store, who: Principal, order: dict[str, Any], content: bytes, summary: BatchSummary, key: SheetKey | None
) -> SheetRow:
    async def change(tx: Transaction) -> None:
        if key:
            if await _sent_before(store, tx, key):
                return
            await store.sheets.add_key(tx, key, summary.name)
        as_json = summary.model_dump(mode="json")
        sheet = SheetRow(summary.name, who.user_id, who.tenant_id, order, as_json, tx.now, None, 0, tx.now)
        await store.sheets.put(tx, sheet, content)
        await store.sheets.reset(tx, sheet.id, tx.now)

    await store.writer.write(change)
    return await visible_sheet(store, who, summary.name)


async def reset(store: Store, sheet: SheetRow, *, is_due: bool, **values: Any) -> None:
    await store.writer.write(lambda tx: store.sheets.reset(tx, sheet.id, tx.now if is_due else None, **values))


async def take_due(store: Store) -> list[SheetRow]:
    if not await store.sheets.any_due(store.clock.now()):
        return []
    return await store.writer.write(lambda tx: store.sheets.take_due(tx, LEASE_SECONDS))


async def _sent_before(store: Store, tx: Transaction, key: SheetKey) -> str | None:
    if not (earlier := await store.sheets.by_key(tx, key.id)):
        return None
    sheet_id, request_hash = earlier
    if request_hash != key.request_hash:
        message = "This Idempotency-Key came before with another sheet or other options. Use a new key."
        raise ConflictError(message, code="idempotency_conflict")
    return sheet_id
