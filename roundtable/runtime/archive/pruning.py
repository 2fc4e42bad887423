"""Removing old sessions, and the texts that only they used."""

from roundtable.domain.errors import InvalidInputError
from roundtable.domain.runs import Pruned
from roundtable.runtime.attachments import ocr_keys
from roundtable.runtime.pauses import expire_overdue
from roundtable.runtime.sources import documents_in
from roundtable_store import Store
from roundtable_store.transaction import Transaction


async def prune(store: Store, older_than_days: float, *, dry_run: bool, reviewed: bool) -> Pruned:
    if not isinstance(older_than_days, int | float) or not older_than_days >= 0:
        raise InvalidInputError("older_than_days must be a number of days, 0 or more.")

    async def change(tx: Transaction) -> Pruned:
        old = await store.archive.idle_sessions(tx, since := tx.now - older_than_days * 86_400)
        kept = set() if reviewed else await store.reviews.reviewed_sessions(tx)
        old = {session_pk: runs for session_pk, runs in old.items() if session_pk not in kept}
        if not dry_run:
            # By difference, so that the sources of a launch under way, which no run names yet, are left alone.
            snapshots, documents = await _texts_in_use(store, tx)
            await store.archive.remove_sessions(tx, old)
            await store.uploads.remove_older(tx, since)
            await store.sheets.remove_idle(tx, since)
            await store.batches.remove_idle_inputs(tx, since)
            await store.reviews.remove_orphans(tx)
            await store.outbox.remove_old(tx)
            unused = await _unused(store, tx, snapshots, documents)
            if any(unused) and tx.dialect != "sqlite":
                await store.archive.lock_texts(tx, *unused, to_remove=True)
                unused = await _unused(store, tx, *unused)  # A launch may have taken some up before the lock.
            snapshots, documents = unused
            await store.archive.remove_texts(tx, snapshots, documents.union(*map(ocr_keys, documents)))
        return Pruned(sessions=len(old), runs=sum(old.values()), dry_run=dry_run)

    await expire_overdue(store)
    return await store.writer.write(change)


async def _unused(store: Store, tx: Transaction, snapshots: set[str], documents: set[str]) -> tuple[set[str], set[str]]:
    used_snapshots, used_documents = await _texts_in_use(store, tx)
    return snapshots - used_snapshots, documents - used_documents


async def _texts_in_use(store: Store, tx: Transaction) -> tuple[set[str], set[str]]:
    tables, lists, documents = await store.archive.in_use(tx)
    for body in await store.archive.bodies(tx, lists):
        documents |= documents_in(body)
    return tables | lists, documents | await store.uploads.digests(tx)
