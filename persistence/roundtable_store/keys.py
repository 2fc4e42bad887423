"""Keys, found by the hash of their secret."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, or_, select

from roundtable_store.ids import starts_with
from roundtable_store.repository import Repository
from roundtable_store.schema import keys
from roundtable_store.transaction import Transaction


class KeyRow(NamedTuple):
    id: str
    hash: str
    kind: str
    root_id: str
    user_id: str
    tenant_id: str
    role: str
    grants: list[str]
    via: str | None
    name: str | None
    created_at: float
    expires_at: float | None
    revoked_at: float | None = None


_INSERT = keys.insert()
_ALL = select(*keys.c[KeyRow._fields])
_root = keys.alias("root")
_VALID = _ALL.join_from(keys, _root, _root.c.id == keys.c.root_id).where(
    keys.c.revoked_at.is_(None),
    _root.c.revoked_at.is_(None),
    or_(keys.c.expires_at.is_(None), keys.c.expires_at > bindparam("now")),
)
# What came from a key is revoked with it.
_LISTED = select(*keys.c[KeyRow._fields[:-1]], func.coalesce(keys.c.revoked_at, _root.c.revoked_at)).outerjoin_from(
    keys, _root, _root.c.id == keys.c.root_id
)
_BY_HASH = _VALID.where(keys.c.hash == bindparam("digest"))


class Keys(Repository):
    def add(self, tx: Transaction, key: KeyRow) -> None:
        tx.queue(_INSERT, key._asdict())

    async def revoke(self, tx: Transaction, key_id: str) -> bool:
        """Revoke a key. Returns False if it was revoked already."""
        unrevoked = keys.update().where(keys.c.id == key_id, keys.c.revoked_at.is_(None))
        return bool(await tx.execute(unrevoked.values(revoked_at=tx.now)))

    async def remove_expired(self, tx: Transaction) -> None:
        """Remove expired keys. Links stay, since they tell a server that it has been started before."""
        await tx.execute(keys.delete().where(keys.c.expires_at < tx.now, keys.c.kind != "link"))

    async def valid(self, digest: str, now: float) -> KeyRow | None:
        return next((KeyRow(*row) for row in await self._read(_BY_HASH, {"digest": digest, "now": now})), None)

    async def still_valid(self, ids: Collection[str], now: float) -> set[str]:
        return {row.id for row in await self._read_in(_VALID.params(now=now), keys.c.id, ids)}

    async def of_kinds(self, kinds: Collection[str], tenant_id: str | None, prefix: str = "") -> list[KeyRow]:
        """The keys of these kinds, oldest first."""
        where: list[Any] = [keys.c.kind.in_(kinds), starts_with(keys.c.id, prefix)]
        if tenant_id is not None:
            where.append(keys.c.tenant_id == tenant_id)
        return [KeyRow(*row) for row in await self._read(_LISTED.where(*where).order_by(keys.c.created_at))]
