"""The runs that are queued or at work, as workers and operators look for them. No query here reads an ended run."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, bindparam, func, or_, select, text

from roundtable_store.dialects import locking
from roundtable_store.repository import Repository
from roundtable_store.runs import Launch, RunRow
from roundtable_store.schema import ACTIVE, IS_QUEUED, ended_counts, runs
from roundtable_store.transaction import HEAD, RunHead, Transaction

_QUEUED = text(IS_QUEUED)
_ROWS = select(*runs.c[HEAD], *runs.c[Launch._fields])
# A run that this worker is `unable` to take is still offered once, so that it can say why.
_AVAILABLE = (
    _QUEUED,
    or_(runs.c.retry_at.is_(None), runs.c.retry_at <= bindparam("now")),
    or_(runs.c.setup.not_in(bindparam("unable", expanding=True)), runs.c.blocked_reason.is_(None)),
)
_OLDEST_OF_USER = locking(
    _ROWS.where(*_AVAILABLE, runs.c.lane == bindparam("user")).order_by(runs.c.pk).limit(bindparam("most")),
    skip_locked=True,
)


def _oldest_by_user() -> Select[Any]:
    """Select each user's oldest run. It skips through the index, so a long queue costs no more than a short one."""

    def first(column: Any, *where: Any) -> Any:
        return select(column).where(*where).order_by(column).limit(1).scalar_subquery()

    users = select(first(runs.c.lane, _QUEUED).label("hash")).cte("queued_users", recursive=True)
    found = users.c.hash.is_not(None)
    users = users.union_all(select(first(runs.c.lane, _QUEUED, runs.c.lane > users.c.hash)).where(found))
    oldest = first(runs.c.pk, *_AVAILABLE, runs.c.lane == users.c.hash)
    return select(users.c.hash, oldest).where(users.c.hash.is_not(None))


_OLDEST_BY_USER = _oldest_by_user()
_RUNNING = select(runs.c.pk, runs.c.owner, runs.c.heartbeat_at).where(runs.c.status == "running")


class RunningRun(NamedTuple):
    run_pk: int
    owner: str | None
    heartbeat_at: float | None


class StatusCounts(NamedTuple):
    """Figures about the runs that have one status."""

    runs: int
    first_pk: int
    blocked: int
    retrying: int


class Queue(Repository):
    async def oldest_by_user(self, now: float, unable: Collection[int]) -> dict[int, int]:
        """For the hash of each user with a run that can be taken, the `pk` of the oldest."""
        rows = await self._read(_OLDEST_BY_USER, {"now": now, "unable": list(unable)})
        return {user: pk for user, pk in rows if pk is not None}

    async def lock_oldest(self, tx: Transaction, user: int, most: int, unable: Collection[int]) -> list[RunRow]:
        """Lock a user's oldest runs, passing over those that another worker is taking."""
        given = {"user": user, "most": most, "now": tx.now, "unable": list(unable)}
        return _tracked(tx, await tx.fetch(_OLDEST_OF_USER, given))

    async def running(self, tenant_id: str | None = None) -> list[RunningRun]:
        return [RunningRun(*row) for row in await self._read(_RUNNING.where(*_of(tenant_id)))]

    async def lock_if_free(self, tx: Transaction, run_pk: int) -> RunRow | None:
        """Lock a run. Returns None if another transaction holds it, as one of a frozen process may."""
        query = locking(_ROWS.where(runs.c.pk == run_pk), skip_locked=True)
        return next(iter(_tracked(tx, await tx.fetch(query))), None)

    async def has_signals_due(self, now: float) -> bool:
        return any([await self._read(select(runs.c.pk).where(*due).limit(1)) for due in _signals_due(now)])

    async def signals_due(self, tx: Transaction, most: int) -> list[RunRow]:
        """Lock runs that Temporal should hear of: those that have changed, and queued ones that it has never seen."""
        found: list[RunRow] = []
        for due in _signals_due(tx.now):
            query = locking(_ROWS.where(*due).limit(most - len(found)), skip_locked=True)
            found += _tracked(tx, await tx.fetch(query))
        return found

    async def active_counts(self, tenant_id: str | None) -> dict[str, StatusCounts]:
        """Count the runs that have not ended, by status."""
        counts = func.count(runs.c.blocked_reason).filter(runs.c.waits_for.is_(None)), func.count(runs.c.retry_at)
        query = select(runs.c.status, func.count(), func.min(runs.c.pk), *counts)
        query = query.where(runs.c.status.in_(ACTIVE), *_of(tenant_id)).group_by(runs.c.status)
        return {status: StatusCounts(*rest) for status, *rest in await self._read(query)}

    async def ended(self, tenant_id: str | None) -> dict[str, int]:
        query = select(ended_counts.c.status, func.sum(ended_counts.c.runs)).group_by(ended_counts.c.status)
        rows = await self._read(query if tenant_id is None else query.where(ended_counts.c.tenant_id == tenant_id))
        return {status: int(count) for status, count in rows}


def _of(tenant_id: str | None) -> list[ColumnElement[bool]]:
    return [] if tenant_id is None else [runs.c.tenant_id == tenant_id]


def _signals_due(now: float) -> list[tuple[Any, ...]]:
    return [(runs.c.signal_at <= now,), (runs.c.status == "queued", runs.c.signal_at.is_(None))]


def _tracked(tx: Transaction, rows: Any) -> list[RunRow]:
    return [RunRow(tx.track(RunHead(*row[: len(HEAD)])), Launch(*row[len(HEAD) :])) for row in rows]
