"""Pauses: questions to a person, each a row that outlives any process."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, select

from roundtable_store.ids import starts_with
from roundtable_store.repository import Repository
from roundtable_store.runs import RunFilter
from roundtable_store.schema import pauses, runs
from roundtable_store.transaction import RunHead, Transaction


@dataclass(slots=True)
class PauseRow:
    pk: int
    id: str
    run_pk: int
    key: str
    kind: str
    status: str
    agent_id: str
    request: dict[str, Any]
    created_at: float
    expires_at: float | None
    on_timeout: str
    answer: dict[str, Any] | None = None
    answered_by: str | None = None
    answered_via: str | None = None
    idempotency_key: str | None = None
    receipt: dict[str, Any] | None = None


class AskingRun(NamedTuple):
    """What a pause shows of its run. It needs no checkpoint."""

    id: str
    user_id: str
    tenant_id: str
    metadata: dict[str, Any]
    task: str


_COLUMNS = tuple(pauses.c[tuple(field.name for field in fields(PauseRow))])
_WITH_RUN = select(*_COLUMNS, *runs.c[AskingRun._fields]).join(runs)
_INSERT = pauses.insert()
_CLOSE = pauses.update().where(pauses.c.pk == bindparam("pause_pk"))
_OUTCOME = ("status", "answer", "answered_by", "answered_via", "idempotency_key", "receipt")


class Pauses(Repository):
    def add(self, tx: Transaction, pause: PauseRow) -> None:
        tx.queue(_INSERT, asdict(pause) | {"changed_at": tx.now})

    def save_outcome(self, tx: Transaction, pause: PauseRow) -> None:
        outcome = {name: getattr(pause, name) for name in _OUTCOME}
        tx.queue(_CLOSE, {"pause_pk": pause.pk, "changed_at": tx.now, **outcome})

    async def within(self, tx: Transaction, run: RunHead) -> list[PauseRow]:
        """A run's pauses, as this transaction sees them."""
        return [PauseRow(*row) for row in await tx.fetch(_of_runs([run.pk]))]

    async def of_runs(self, run_pks: Collection[int]) -> list[PauseRow]:
        return [PauseRow(*row) for row in await self._read(_of_runs(run_pks))] if run_pks else []

    async def with_prefix(self, prefix: str, where: RunFilter) -> list[PauseRow]:
        query = select(*_COLUMNS).join(runs).where(starts_with(pauses.c.id, prefix), *where.conditions())
        return [PauseRow(*row) for row in await self._read(query.order_by(pauses.c.id).limit(2))]

    async def by_ids(self, ids: Collection[str]) -> list[PauseRow]:
        return [
            PauseRow(*row) for row in await self._read_in(select(*_COLUMNS).order_by(pauses.c.pk), pauses.c.id, ids)
        ]

    async def answered_with(self, key: str, where: RunFilter) -> list[tuple[PauseRow, AskingRun]]:
        query = _WITH_RUN.where(pauses.c.idempotency_key == key, *where.conditions())
        return [_with_run(row) for row in await self._read(query)]

    async def changed_since(self, since: float) -> set[tuple[int, str]]:
        """The `pk` and status of each pause that has opened or closed since then."""
        query = select(pauses.c.pk, pauses.c.status).where(pauses.c.changed_at >= since)
        return {(pk, status) for pk, status in await self._read(query)}

    async def with_runs(self, pks: Collection[int]) -> list[tuple[PauseRow, AskingRun]]:
        rows = await self._read_in(_WITH_RUN.order_by(pauses.c.pk), pauses.c.pk, sorted(pks))
        return [_with_run(row) for row in rows]

    async def overdue_runs(self, now: float) -> list[int]:
        query = select(pauses.c.run_pk).where(pauses.c.status == "open", pauses.c.expires_at <= now).distinct()
        return [row.run_pk for row in await self._read(query)]

    async def oldest(
        self, where: RunFilter, *, statuses: Sequence[str] | None, run_pk: int | None, after_pk: int | None, limit: int
    ) -> list[tuple[PauseRow, AskingRun]]:
        query = _WITH_RUN.where(*where.conditions()).order_by(pauses.c.pk).limit(limit)
        if statuses is not None:
            query = query.where(pauses.c.status.in_(statuses))
        if run_pk is not None:
            query = query.where(pauses.c.run_pk == run_pk)
        if after_pk is not None:
            query = query.where(pauses.c.pk > after_pk)
        return [_with_run(row) for row in await self._read(query)]


def _with_run(row: Any) -> tuple[PauseRow, AskingRun]:
    return PauseRow(*row[: len(_COLUMNS)]), AskingRun(*row[len(_COLUMNS) :])


def _of_runs(run_pks: Collection[int]) -> Select[Any]:
    return select(*_COLUMNS).where(pauses.c.run_pk.in_(run_pks)).order_by(pauses.c.pk)
