"""Runs: what was asked, and how far it has come."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, bindparam, case, func, select

from roundtable_store.ids import starts_with
from roundtable_store.journal import ENTRY_COLUMNS, Entry, joined_entry
from roundtable_store.repository import Repository
from roundtable_store.schema import ACTIVE, journal, run_tags, runs
from roundtable_store.transaction import HEAD, RunHead, Transaction, head_values


class Launch(NamedTuple):
    """The part of a run that never changes."""

    session_id: str
    user_id: str
    tenant_id: str
    request_id: str | None
    request_hash: str | None
    batch: str | None
    table_name: str
    snapshot: str
    model: str
    options: dict[str, Any]
    created_at: float
    metadata: dict[str, Any]
    task: str


class RunRow(NamedTuple):
    head: RunHead
    launch: Launch
    answer: Entry | None = None


class SessionActivity(NamedTuple):
    last_seq: int
    active_id: str | None
    active_status: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class RunFilter:
    user_id: str | None = None
    tenant_id: str | None = None
    session_pk: int | None = None
    request_id: str | None = None
    batch: str | None = None
    metadata: Mapping[str, Any] | None = None

    def conditions(self) -> list[ColumnElement[bool]]:
        equal = {name: getattr(self, name) for name in ("user_id", "tenant_id", "session_pk", "request_id", "batch")}
        tagged = (select(run_tags.c.run_pk).where(run_tags.c.tag == tag) for tag in _tags(self.metadata or {}))
        return [
            *(runs.c[name] == value for name, value in equal.items() if value is not None),
            *(runs.c.pk.in_(query) for query in tagged),
        ]


_IDS_PER_QUERY = 5000
_INSERT = runs.insert()
_TAG = run_tags.insert()
_SELECT = select(*runs.c[HEAD], *runs.c[Launch._fields], *ENTRY_COLUMNS).outerjoin(
    journal, (journal.c.run_pk == runs.c.pk) & (journal.c.key == runs.c.answer_key)
)
_BY_PK = _SELECT.where(runs.c.pk == bindparam("pk"))
_BY_REQUEST = _SELECT.where(*(runs.c[name] == bindparam(name) for name in ("request_id", "user_id", "tenant_id")))


class Runs(Repository):
    def add(self, tx: Transaction, run: RunHead, launch: Launch) -> None:
        tx.queue(_INSERT, dict(zip(HEAD, head_values(run), strict=True), **launch._asdict()))
        for tag in _tags(launch.metadata):
            tx.queue(_TAG, {"tag": tag, "run_pk": run.pk})
        tx.track(run)

    async def by_request(self, tx: Transaction, request_id: str, user_id: str, tenant_id: str) -> RunRow | None:
        if any(row["request_id"] == request_id for row in tx.queued(_INSERT)):
            await tx.flush()
        rows = await tx.peek(_BY_REQUEST, {"request_id": request_id, "user_id": user_id, "tenant_id": tenant_id})
        return _run_row(rows[0]) if rows else None

    async def activity(self, tx: Transaction, session_pk: int) -> SessionActivity:
        active = runs.c.status.in_(ACTIVE)
        query = select(
            func.coalesce(func.max(runs.c.last_seq), 0),
            func.max(case((active, runs.c.id))),
            func.max(case((active, runs.c.status))),
        ).where(runs.c.session_pk == session_pk)
        return SessionActivity(*(await tx.fetch(query))[0])

    async def get(self, pk: int) -> RunRow:
        (row,) = await self._read(_BY_PK, {"pk": pk})
        return _run_row(row)

    async def with_prefix(self, prefix: str) -> list[RunRow]:
        query = _SELECT.where(starts_with(runs.c.id, prefix)).order_by(runs.c.id).limit(2)
        return [_run_row(row) for row in await self._read(query)]

    async def batches_of(self, ids: Sequence[str]) -> dict[str, str | None]:
        """The batch of each of these runs that exists."""
        found: dict[str, str | None] = {}
        for start in range(0, len(ids), _IDS_PER_QUERY):
            some = ids[start : start + _IDS_PER_QUERY]
            found.update(await self._read(select(runs.c.id, runs.c.batch).where(runs.c.id.in_(some))))
        return found

    async def heads(self, pks: Collection[int]) -> list[RunHead]:
        return [RunHead(*row) for row in await self._read(select(*runs.c[HEAD]).where(runs.c.pk.in_(pks)))]

    async def checkpoint(self, pk: int) -> str | None:
        (row,) = await self._read(select(runs.c.checkpoint).where(runs.c.pk == pk))
        return None if row.checkpoint is None else str(row.checkpoint)

    async def newest(
        self, where: RunFilter, *, statuses: Sequence[str] | None = None, before_pk: int | None = None, limit: int
    ) -> list[RunRow]:
        query = _SELECT.where(*where.conditions()).order_by(runs.c.pk.desc()).limit(limit)
        if statuses is not None:
            query = query.where(runs.c.status.in_(statuses))
        if before_pk is not None:
            query = query.where(runs.c.pk < before_pk)
        return [_run_row(row) for row in await self._read(query)]


def _run_row(row: Any) -> RunRow:
    launch, answer = len(HEAD), len(HEAD) + len(Launch._fields)
    return RunRow(RunHead(*row[:launch]), Launch(*row[launch:answer]), joined_entry(row[answer:]))


def _tags(metadata: Mapping[str, Any]) -> list[str]:
    pairs = (json.dumps(pair, sort_keys=True).encode() for pair in metadata.items())
    return [hashlib.sha256(pair).hexdigest()[:32] for pair in pairs]
