"""Participants: the agents registered in a session, and their threads."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, TypedDict, cast

from sqlalchemy import Insert, bindparam, func, select

from roundtable_store.dialects import upsert
from roundtable_store.errors import StoreError
from roundtable_store.repository import Repository
from roundtable_store.schema import participants, sessions
from roundtable_store.sessions import lock_session
from roundtable_store.transaction import Transaction


class ParticipantRow(TypedDict):
    agent_id: str
    role: str
    sort_order: int
    capability_snapshot: Any
    thread_id: str | None


_LIST = (
    select(*participants.c[tuple(ParticipantRow.__annotations__)])
    .join(sessions)
    .where(sessions.c.id == bindparam("session_id"))
)
_OPEN_THREAD = (
    participants.update()
    .where(participants.c.session_pk == bindparam("session"), participants.c.agent_id == bindparam("agent"))
    .values(thread_id=func.coalesce(participants.c.thread_id, bindparam("thread")))
)


@cache
def _register(dialect: str) -> Insert:
    insert = upsert(dialect, participants)
    new = insert.excluded
    old = participants.c
    return insert.on_conflict_do_update(
        index_elements=[old.session_pk, old.agent_id],
        set_={
            "role": new.role,
            "sort_order": new.sort_order,
            "capability_snapshot": func.coalesce(new.capability_snapshot, old.capability_snapshot),
            "thread_id": func.coalesce(old.thread_id, new.thread_id),
        },
    )


class Participants(Repository):
    async def ensure_participants(self, session_id: str, rows: Iterable[Mapping[str, Any]]) -> list[ParticipantRow]:
        """Register these agents, however many callers do so at once. A bound thread stays as it is."""
        return await self._register_all(session_id, _complete(rows), drop_others=False)

    async def replace_participants(self, session_id: str, rows: Iterable[Mapping[str, Any]]) -> list[ParticipantRow]:
        """Register these agents and remove all others, in one step. Those who stay keep their threads."""
        return await self._register_all(session_id, _complete(rows), drop_others=True)

    async def bind_thread(self, session_id: str, agent_id: str, *, thread_id: str) -> None:
        async def bind(tx: Transaction) -> None:
            session_pk = await lock_session(tx, session_id)
            row = (participants.c.session_pk == session_pk) & (participants.c.agent_id == agent_id)
            if not await tx.execute(participants.update().where(row).values(thread_id=thread_id)):
                raise StoreError(f"The session has no participant {agent_id!r}.", "not_found")

        if not thread_id:
            raise StoreError("thread_id must not be empty.", "invalid_input")
        await self._writer.write(bind)

    async def list_participants(self, session_id: str) -> list[ParticipantRow]:
        """The session's participants, in order of `sort_order`, then `agent_id`."""
        return _in_order(await self._read(_LIST, {"session_id": session_id}))

    def add(self, tx: Transaction, session_pk: int, rows: Iterable[ParticipantRow]) -> None:
        for row in rows:
            tx.queue(_register(tx.dialect), {**row, "session_pk": session_pk})

    def open_thread(self, tx: Transaction, session_pk: int, agent_id: str, thread_id: str) -> None:
        """Bind a thread, unless the participant has one."""
        tx.queue(_OPEN_THREAD, {"session": session_pk, "agent": agent_id, "thread": thread_id})

    async def _register_all(
        self, session_id: str, rows: list[ParticipantRow], *, drop_others: bool
    ) -> list[ParticipantRow]:
        async def register(tx: Transaction) -> list[ParticipantRow]:
            session_pk = await lock_session(tx, session_id)
            if drop_others:
                others = participants.c.agent_id.not_in([row["agent_id"] for row in rows])
                await tx.execute(participants.delete().where(participants.c.session_pk == session_pk, others))
            self.add(tx, session_pk, rows)
            return _in_order(await tx.fetch(_LIST, {"session_id": session_id}))

        return await self._writer.write(register)


def _complete(rows: Iterable[Mapping[str, Any]]) -> list[ParticipantRow]:
    """Rows with defaults filled in, less those that name no agent or repeat one."""
    complete: dict[str, ParticipantRow] = {}
    for place, row in enumerate(rows):
        agent_id = str(row.get("agent_id") or "").strip()
        if agent_id and agent_id not in complete:
            complete[agent_id] = {
                "agent_id": agent_id,
                "role": row.get("role") or "seat",
                "sort_order": place if row.get("sort_order") is None else row["sort_order"],
                "capability_snapshot": row.get("capability_snapshot"),
                "thread_id": row.get("thread_id") or None,
            }
    return list(complete.values())


def _in_order(rows: Iterable[Any]) -> list[ParticipantRow]:
    # Sorted here because databases collate text differently.
    ordered = sorted(rows, key=lambda row: (row.sort_order, row.agent_id))
    return [cast(ParticipantRow, row._asdict()) for row in ordered]
