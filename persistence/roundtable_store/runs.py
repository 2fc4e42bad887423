"""Runs: what was asked, and how far it has come."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, bindparam, case, func, select

from roundtable_store.ids import short_hash, starts_with
from roundtable_store.journal import ENTRY_COLUMNS, Entry, joined_entry
from roundtable_store.repository import Repository, in_parts
from roundtable_store.schema import ACTIVE, journal, run_tags, runs
from roundtable_store.search import pattern_for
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
    search: str | None = None

    @property
    def owner(self) -> dict[str, str]:
        return {name: value for name in ("user_id", "tenant_id") if (value := getattr(self, name)) is not None}

    def conditions(self) -> list[ColumnElement[bool]]:
        equal = {name: getattr(self, name) for name in ("user_id", "tenant_id", "session_pk", "request_id", "batch")}
        tagged = (select(run_tags.c.run_pk).where(run_tags.c.tag == tag) for tag in _tags(self.metadata or {}))
        return [
            *(runs.c[name] == value for name, value in equal.items() if value is not None),
            *(runs.c.pk.in_(query) for query in tagged),
            *map(_has_word, (self.search or "").split()),
        ]


def _has_word(word: str) -> ColumnElement[bool]:
    """The task has the word, or the id begins with it. A short word would begin some id by chance."""
    in_task = runs.c.task.regexp_match(pattern_for(word))
    return in_task | starts_with(runs.c.id, word.lower()) if re.fullmatch("[0-9a-fA-F]{6,}", word) else in_task


_INSERT = runs.insert()
_TAG = run_tags.insert()
_ROWS = select(*runs.c[HEAD], *runs.c[Launch._fields], *ENTRY_COLUMNS).outerjoin(
    journal, (journal.c.run_pk == runs.c.pk) & (journal.c.key == runs.c.answer_key)
)
_BY_PK = _ROWS.where(runs.c.pk == bindparam("pk"))
_REQUEST = ("request_id", "lane", "user_id", "tenant_id")
_BY_REQUEST = _ROWS.where(*(runs.c[name] == bindparam(name) for name in _REQUEST))
_PROGRESS = (
    select(runs.c.session_pk, func.max(runs.c.last_seq), func.max(case((runs.c.status.in_(ACTIVE), runs.c.status))))
    .where(runs.c.session_pk.in_(bindparam("pks", expanding=True)))
    .group_by(runs.c.session_pk)
)


class LeaseState(NamedTuple):
    pk: int
    token: int
    status: str


_LEASE_STATES = select(*runs.c[LeaseState._fields]).where(runs.c.pk.in_(bindparam("pks", expanding=True)))


class Runs(Repository):
    def add(self, tx: Transaction, run: RunHead, launch: Launch) -> None:
        hashes = {"lane": user_hash_of(launch), "setup": setup_of(launch)}
        tx.queue(_INSERT, dict(zip(HEAD, head_values(run), strict=True), **launch._asdict(), **hashes))
        for tag in _tags(launch.metadata):
            tx.queue(_TAG, {"tag": tag, "run_pk": run.pk})
        tx.track_new(run)

    async def by_request(self, tx: Transaction, request_id: str, user_id: str, tenant_id: str) -> RunRow | None:
        if any(row["request_id"] == request_id for row in tx.queued(_INSERT)):
            await tx.flush()
        rows = await tx.peek(_BY_REQUEST, _request(request_id, user_id, tenant_id))
        return _run_row(rows[0]) if rows else None

    async def committed_by_request(self, request_id: str, user_id: str, tenant_id: str) -> RunRow | None:
        rows = await self._read(_BY_REQUEST, _request(request_id, user_id, tenant_id))
        return _run_row(rows[0]) if rows else None

    async def activity(self, tx: Transaction, session_pk: int) -> SessionActivity:
        active = runs.c.status.in_(ACTIVE)
        query = select(
            func.coalesce(func.max(runs.c.last_seq), 0),
            func.max(case((active, runs.c.id))),
            func.max(case((active, runs.c.status))),
        ).where(runs.c.session_pk == session_pk)
        return SessionActivity(*(await tx.fetch(query))[0])

    async def lock_active(self, tx: Transaction, session_pk: int) -> RunHead | None:
        query = select(runs.c.pk).where(runs.c.session_pk == session_pk, runs.c.status.in_(ACTIVE))
        await tx.load(pks := [row.pk for row in await tx.fetch(query)])
        return tx.heads[pks[0]] if pks else None

    async def get(self, pk: int) -> RunRow:
        (row,) = await self._read(_BY_PK, {"pk": pk})
        return _run_row(row)

    async def get_or_none(self, pk: int) -> RunRow | None:
        return next((_run_row(row) for row in await self._read(_BY_PK, {"pk": pk})), None)

    async def get_many(self, pks: Collection[int]) -> list[RunRow]:
        return [_run_row(row) for row in await self._read_in(_ROWS, runs.c.pk, pks)]

    async def by_id(self, run_id: str) -> RunRow | None:
        return next((_run_row(row) for row in await self._read(_ROWS.where(runs.c.id == run_id))), None)

    async def with_prefix(self, prefix: str, where: RunFilter) -> list[RunRow]:
        query = _ROWS.where(starts_with(runs.c.id, prefix), *where.conditions()).order_by(runs.c.id).limit(2)
        return [_run_row(row) for row in await self._read(query)]

    async def batches_of(self, ids: Sequence[str]) -> dict[str, str | None]:
        """The batch of each of these runs that exists."""
        return dict(await self._read_in(select(runs.c.id, runs.c.batch), runs.c.id, ids))

    async def launches(self, pks: Collection[int]) -> dict[int, Launch]:
        query = select(runs.c.pk, *runs.c[Launch._fields])
        return {pk: Launch(*launch) for pk, *launch in await self._read_in(query, runs.c.pk, pks)}

    async def lease_states(self, pks: Collection[int]) -> list[LeaseState]:
        return [LeaseState(*row) for row in await self._read(_LEASE_STATES, {"pks": list(pks)})]

    async def progress(self, session_pks: Sequence[int]) -> list[tuple[int, int, str | None]]:
        """Each session with the number of its last event, and the status of its active run if it has one."""
        return [row for some in in_parts(session_pks) for row in await self._read(_PROGRESS, {"pks": some})]

    async def checkpoint(self, pk: int, tx: Transaction | None = None) -> str | None:
        (row,) = await (tx.fetch if tx else self._read)(select(runs.c.checkpoint).where(runs.c.pk == pk))
        return None if row.checkpoint is None else str(row.checkpoint)

    async def checkpoints(self, pks: Collection[int]) -> dict[int, str]:
        query = select(runs.c.pk, runs.c.checkpoint).where(runs.c.checkpoint.is_not(None))
        return dict(await self._read_in(query, runs.c.pk, pks))

    async def last_active(self, session_pk: int, *, limit: int) -> list[RunRow]:
        """A session's runs, the one with the latest event first."""
        query = _ROWS.where(runs.c.session_pk == session_pk).order_by(runs.c.last_seq.desc()).limit(limit)
        return [_run_row(row) for row in await self._read(query)]

    async def newest(
        self, where: RunFilter, *, statuses: Sequence[str] | None = None, before_pk: int | None = None, limit: int
    ) -> list[RunRow]:
        query = _ROWS.where(*where.conditions()).order_by(runs.c.pk.desc()).limit(limit)
        if statuses is not None:
            query = query.where(runs.c.status.in_(statuses))
        if before_pk is not None:
            query = query.where(runs.c.pk < before_pk)
        return [_run_row(row) for row in await self._read(query)]


def _request(request_id: str, user_id: str, tenant_id: str) -> dict[str, Any]:
    return dict(zip(_REQUEST, (request_id, _user_hash(tenant_id, user_id), user_id, tenant_id), strict=True))


def user_hash_of(launch: Launch) -> int:
    return _user_hash(launch.tenant_id, launch.user_id)


def _user_hash(tenant_id: str, user_id: str) -> int:
    return short_hash([tenant_id, user_id])


def setup_of(launch: Launch) -> int:
    """Hash what a run asks of a worker: its models, tools, prices and folders."""
    options = launch.options
    given = [bool(options.get(name)) for name in ("sources", "expected_files", "max_cost_usd")]
    needs = [launch.snapshot, launch.model, launch.batch, options.get("workspace"), options.get("kind"), given]
    return short_hash(needs)


def _run_row(row: Any) -> RunRow:
    launch = len(HEAD)
    answer = len(HEAD) + len(Launch._fields)
    return RunRow(RunHead(*row[:launch]), Launch(*row[launch:answer]), joined_entry(row[answer:]))


def _tags(metadata: Mapping[str, Any]) -> list[str]:
    pairs = (json.dumps(pair, sort_keys=True).encode() for pair in metadata.items())
    return [hashlib.sha256(pair).hexdigest()[:32] for pair in pairs]
