"""Idempotency keys for requests that change a run and have no row of their own to hold one."""

from typing import Any

from roundtable.domain.errors import ConflictError
from roundtable.domain.text import fingerprint
from roundtable.runtime import entries
from roundtable_store import Store
from roundtable_store.journal import Entry
from roundtable_store.transaction import RunHead, Transaction


async def is_repeat(store: Store, tx: Transaction, run: RunHead, key: str | None, *request: Any) -> bool:
    if key is None or not (earlier := await store.journal.within(tx, run, _place(key))):
        return False
    if earlier.data["request"] != fingerprint(request):
        raise ConflictError("This key came with another request before.", code="idempotency_conflict")
    return True


def remember(store: Store, tx: Transaction, run: RunHead, key: str | None, *request: Any) -> None:
    if key is not None:
        store.journal.add(tx, run, Entry(_place(key), entries.ONCE, "", {"request": fingerprint(request)}))


def _place(key: str) -> str:
    return f"once/{fingerprint(key)}"
