"""Sessions: one user's conversation with a table."""

from collections.abc import Mapping
from typing import Any, TypedDict, cast

from sqlalchemy import select

from roundtable_store.dialects import locking
from roundtable_store.errors import StoreError
from roundtable_store.ids import new_id, new_pk, starts_with
from roundtable_store.repository import Repository
from roundtable_store.schema import sessions
from roundtable_store.transaction import Transaction

DEFAULT_TENANT = "default"

_INSERT = sessions.insert()
_DEFAULTS = {
    "tenant_id": DEFAULT_TENANT,
    "task_text": "",
    "mode": "structured",
    "manager_agent_id": "manager",
    "max_rounds": 3,
}


class SessionRow(TypedDict):
    pk: int
    id: str
    user_id: str
    tenant_id: str
    task_text: str
    mode: str
    manager_agent_id: str
    max_rounds: int
    created_at: float
    control_version: int
    taken_over_by: str | None
    takeover_key: str | None


class Sessions(Repository):
    async def create_session(self, fields: Mapping[str, Any]) -> SessionRow:
        """Store a session. Only `user_id` is required."""
        if unknown := fields.keys() - {"id", "user_id", *_DEFAULTS}:
            raise StoreError(f"A session has no field {min(unknown)!r}.", "invalid_input")
        if not fields.get("user_id"):
            raise StoreError("A session needs a user_id.", "invalid_input")

        async def create(tx: Transaction) -> SessionRow:
            return self.add(tx, fields)

        return await self._writer.write(create)

    def add(self, tx: Transaction, fields: Mapping[str, Any]) -> SessionRow:
        row = {**_DEFAULTS, "id": new_id(), **fields, "pk": new_pk(tx.now), "created_at": tx.now}
        row |= {"control_version": 0, "taken_over_by": None, "takeover_key": None}
        tx.queue(_INSERT, row)
        return cast(SessionRow, row)

    async def lock(self, tx: Transaction, pk: int) -> None:
        """Make other transactions that would admit a run to the session wait until this one ends."""
        if not await tx.fetch(locking(select(sessions.c.pk).where(sessions.c.pk == pk))):
            raise StoreError("The session no longer exists.", "not_found")

    async def exists(self, tx: Transaction, session_id: str) -> bool:
        return bool(await tx.fetch(select(sessions.c.pk).where(sessions.c.id == session_id)))

    async def by_id(self, session_id: str) -> SessionRow | None:
        rows = await self._read(select(sessions).where(sessions.c.id == session_id))
        return cast(SessionRow, rows[0]._asdict()) if rows else None

    async def with_prefix(self, prefix: str, **equal: str) -> list[SessionRow]:
        query = select(sessions).filter_by(**equal).where(starts_with(sessions.c.id, prefix))
        return [cast(SessionRow, row._asdict()) for row in await self._read(query.order_by(sessions.c.id).limit(2))]

    async def control(self, tx: Transaction, pk: int) -> tuple[int, str | None]:
        """Lock the session, and read its control version and the key of its last takeover."""
        query = select(sessions.c.control_version, sessions.c.takeover_key).where(sessions.c.pk == pk)
        ((control_version, key),) = await tx.fetch(locking(query))
        return control_version, key

    async def take_over(self, tx: Transaction, pk: int, by: str, key: str | None) -> None:
        values = {"control_version": sessions.c.control_version + 1, "taken_over_by": by, "takeover_key": key}
        await tx.execute(sessions.update().where(sessions.c.pk == pk).values(values))


async def lock_session(tx: Transaction, session_id: str) -> int:
    """The session's `pk`. Other transactions that want it wait until this one ends."""
    rows = await tx.fetch(locking(select(sessions.c.pk).where(sessions.c.id == session_id)))
    if not rows:
        raise StoreError(f"There is no session {session_id!r}.", "not_found")
    return int(rows[0].pk)
