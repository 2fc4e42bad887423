"""Deferred calls, the submissions in which they go to a provider, and the collector of each model.

A call is awaited while it has a `collector`, and is unsent while it has no `submission` either.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, bindparam, func, or_, select

from roundtable_store.dialects import insert_if_new, locking
from roundtable_store.repository import Repository
from roundtable_store.schema import collectors, runs, submissions
from roundtable_store.schema import deferred_calls as calls
from roundtable_store.transaction import Transaction


@dataclass(slots=True, kw_only=True)
class CallRow:
    """A deferred call, without its request."""

    id: str
    run_pk: int
    key: str
    batch: str | None
    model: str
    collector: str | None
    submission: str | None = None
    due_at: float = 0
    tokens: int
    size: int
    held_usd: float
    held_tokens: int
    tries: int = 0
    failing_since: float | None = None
    error_code: str | None = None
    terms: dict[str, Any]
    outcome: str | None = None


@dataclass(slots=True)
class SubmissionRow:
    label: str
    collector: str
    calls: int
    tokens: int
    created_at: float
    file_id: str | None = None
    batch_id: str | None = None
    # Set once its calls have all left it: the files that are still to be deleted.
    leftovers: list[str] | None = None


class CollectorRow(NamedTuple):
    id: str
    model: str
    config: dict[str, Any]
    has_answered: bool
    owner: str | None
    heartbeat_at: float | None
    problem: str | None


class Unsent(NamedTuple):
    """When the oldest and the newest of a collector's unsent calls became due."""

    first_at: float
    last_at: float


class Awaited(NamedTuple):
    """A batch's calls to one model that have no result yet."""

    model: str
    calls: int
    sent: int
    problem: str | None


_IDS_PER_STATEMENT = 500
_FIELDS = tuple(field.name for field in fields(CallRow))
_CALLS = select(*calls.c[_FIELDS])
_OF_RUN = _CALLS.where(calls.c.run_pk == bindparam("run"))
_ADD = calls.insert()
_ONE = calls.c.id == bindparam("call")
_REMOVE = calls.delete().where(_ONE)
_SAVE_OUTCOME = calls.update().where(_ONE)
_SAVE_RETRY = calls.update().where(_ONE)
_IS_AWAITED = calls.c.collector.is_not(None)
_ANY_AWAITED = select(select(calls.c.id).where(calls.c.batch == bindparam("name"), _IS_AWAITED).exists())
_COLLECTORS = select(*collectors.c[CollectorRow._fields])
_WITH_WORK = _COLLECTORS.where(
    or_(
        select(calls.c.id).where(calls.c.collector == collectors.c.id).exists(),
        select(submissions.c.label).where(submissions.c.collector == collectors.c.id).exists(),
    )
)
_IS_WANTED = (
    select(calls.c.id)
    .join(runs, runs.c.pk == calls.c.run_pk)
    .where(calls.c.collector == submissions.c.collector, calls.c.submission == submissions.c.label)
    .where(runs.c.status != "cancelled")
    .exists()
)


class DeferredCalls(Repository):
    def add(self, tx: Transaction, call: CallRow, body: str) -> None:
        tx.queue(_ADD, {name: getattr(call, name) for name in _FIELDS} | {"due_at": tx.now, "body": body})

    def remove(self, tx: Transaction, call_id: str) -> None:
        tx.queue(_REMOVE, {"call": call_id})

    def save_outcome(self, tx: Transaction, call_id: str, outcome: str, error_code: str | None) -> None:
        ended = {"collector": None, "submission": None, "body": ""}
        tx.queue(_SAVE_OUTCOME, {"call": call_id, "outcome": outcome, "error_code": error_code, **ended})

    def send_again(self, tx: Transaction, call: CallRow) -> None:
        again = {"tries": call.tries, "failing_since": call.failing_since, "due_at": call.due_at}
        tx.queue(_SAVE_RETRY, {"call": call.id, "submission": None, **again})

    async def of_run(self, run_pk: int) -> list[CallRow]:
        return _calls(await self._read(_OF_RUN, {"run": run_pk}))

    async def within(self, tx: Transaction, run_pk: int) -> list[CallRow]:
        return _calls(await tx.fetch(locking(_OF_RUN), {"run": run_pk}))

    async def lock_sent(self, tx: Transaction, label: str, call_ids: Collection[str]) -> list[CallRow]:
        """Lock those of the calls that are still in this submission, and their runs."""
        query = _CALLS.where(calls.c.id.in_(call_ids))
        await tx.load({pk for (pk,) in await tx.fetch(query.with_only_columns(calls.c.run_pk))})
        return [call for call in _calls(await tx.fetch(locking(query))) if call.submission == label]

    async def any_awaited(self, tx: Transaction, batch: str) -> bool:
        is_queued = any(row["batch"] == batch for row in tx.queued(_ADD))
        return is_queued or bool((await tx.peek(_ANY_AWAITED, {"name": batch}))[0][0])

    async def unsent(self, collector: str, now: float) -> Unsent | None:
        due = select(calls.c.due_at).where(*_due(collector, now)).limit(1)
        ends = (due.order_by(order).scalar_subquery() for order in (calls.c.due_at, calls.c.due_at.desc()))
        ((first_at, last_at),) = await self._read(select(*ends))
        return None if first_at is None else Unsent(first_at, last_at)

    async def more_may_come(self, collector: str, now: float) -> bool:
        """Whether a batch that has unsent calls here also has runs that are at work, or are about to be."""
        names = select(calls.c.batch).where(*_due(collector, now)).distinct()
        is_due = (runs.c.status == "queued") & (func.coalesce(runs.c.retry_at, 0) <= now)
        query = select(runs.c.pk).where(or_(runs.c.status == "running", is_due), runs.c.batch.in_(names))
        return bool(await self._read(query.limit(1)))

    async def oldest_unsent(self, collector: str, now: float, most: int) -> Sequence[tuple[str, int, int]]:
        """Each call's id, tokens and size. A run's calls come together, so that it waits for few submissions."""
        query = select(calls.c.id, calls.c.tokens, calls.c.size).where(*_due(collector, now))
        return await self._read(query.order_by(calls.c.run_pk).limit(most))

    async def ids_in(self, submission: SubmissionRow) -> list[str]:
        where = calls.c.collector == submission.collector, calls.c.submission == submission.label
        return [call_id for (call_id,) in await self._read(select(calls.c.id).where(*where).order_by(calls.c.run_pk))]

    async def requests(self, call_ids: Collection[str]) -> Sequence[tuple[str, dict[str, Any], str]]:
        """Each call's id, terms and body."""
        return await self._read_in(select(calls.c.id, calls.c.terms, calls.c.body), calls.c.id, call_ids)

    async def awaited_by(self, batch: str) -> list[Awaited]:
        counts = select(calls.c.collector, func.count().label("calls"), func.count(submissions.c.batch_id).label("n"))
        counts = counts.outerjoin(submissions, submissions.c.label == calls.c.submission)
        found = counts.where(calls.c.batch == batch, _IS_AWAITED).group_by(calls.c.collector).subquery()
        query = select(collectors.c.model, found.c.calls, found.c.n, collectors.c.problem)
        query = query.join(found, found.c.collector == collectors.c.id).order_by(collectors.c.model)
        return [Awaited(*row) for row in await self._read(query)]

    async def held_by(self, tx: Transaction, batch: str) -> Sequence[tuple[str, int, float, int]]:
        """For each model, how many of the batch's calls are awaited, and the dollars and tokens that they hold."""
        query = select(calls.c.model, func.count(), func.sum(calls.c.held_usd), func.sum(calls.c.held_tokens))
        return await tx.fetch(query.where(calls.c.batch == batch, _IS_AWAITED).group_by(calls.c.model))

    async def held_usd(self, batch: str) -> float:
        ((usd,),) = await self._read(select(func.sum(calls.c.held_usd)).where(calls.c.batch == batch, _IS_AWAITED))
        return round(usd or 0, 12)

    async def forget_failures(self, tx: Transaction, batch: str, codes: Collection[str]) -> None:
        await tx.execute(calls.delete().where(calls.c.batch == batch, calls.c.error_code.in_(codes)))

    async def runs_waiting_for(self, batch: str, kind: str) -> list[int]:
        query = select(runs.c.pk).where(runs.c.status == "queued", runs.c.batch == batch)
        return [pk for (pk,) in await self._read(query.where(runs.c.waits_for == kind))]

    async def runs_not_held_up(self, run_ids: Sequence[str], kinds: Collection[str]) -> set[str]:
        """Those of the runs that wait for none of these kinds, or with no kinds those that are not under way."""
        is_free: ColumnElement[bool] = runs.c.status.not_in(("queued", "running"))
        if kinds:
            is_free |= func.coalesce(runs.c.waits_for, "").not_in(kinds)
        found: set[str] = set()
        for some in _in_equal_parts(run_ids):
            rows = await self._read(select(runs.c.id, is_free).where(runs.c.id.in_(some)))
            found.update(run_id for run_id, free in rows if free)
        return found


class Collectors(Repository):
    def ensure(self, tx: Transaction, collector: str, model: str, config: dict[str, Any]) -> None:
        row = {"id": collector, "model": model, "config": config, "has_answered": False}
        tx.queue_once(insert_if_new(tx.dialect, collectors), row)

    async def with_work(self) -> list[CollectorRow]:
        return [CollectorRow(*row) for row in await self._read(_WITH_WORK)]

    async def lock(self, tx: Transaction, collector: str) -> CollectorRow:
        (row,) = await tx.fetch(locking(_COLLECTORS.where(collectors.c.id == collector)))
        return CollectorRow(*row)

    async def update(self, tx: Transaction, collector: str, **values: Any) -> None:
        await tx.execute(collectors.update().where(collectors.c.id == collector).values(values))

    async def submissions_of(self, collector: str) -> list[tuple[SubmissionRow, bool]]:
        """Each submission, and whether a run still wants any of its calls."""
        query = select(*submissions.c, _IS_WANTED).where(submissions.c.collector == collector)
        rows = await self._read(query.order_by(submissions.c.created_at))
        return [(SubmissionRow(*row[:-1]), bool(row[-1])) for row in rows]

    async def batch_ids(self) -> set[str]:
        return {batch_id for (batch_id,) in await self._read(select(submissions.c.batch_id)) if batch_id}

    async def with_unwanted_submissions(self) -> set[str]:
        return {collector for (collector,) in await self._read(select(submissions.c.collector).where(~_IS_WANTED))}

    async def add_submission(self, tx: Transaction, submission: SubmissionRow, call_ids: Sequence[str]) -> None:
        await tx.execute(submissions.insert().values(asdict(submission)))
        for some in _in_equal_parts(call_ids):
            await tx.execute(calls.update().where(calls.c.id.in_(some)).values(submission=submission.label))

    async def save_submission(self, tx: Transaction, submission: SubmissionRow) -> None:
        await tx.execute(submissions.update().where(submissions.c.label == submission.label).values(asdict(submission)))

    async def take_calls_back(self, tx: Transaction, submission: SubmissionRow) -> None:
        """Make a submission's calls unsent again, as they were."""
        where = calls.c.collector == submission.collector, calls.c.submission == submission.label
        await tx.execute(calls.update().where(*where).values(submission=None))

    async def remove_submission(self, tx: Transaction, label: str) -> None:
        await tx.execute(submissions.delete().where(submissions.c.label == label))


def _in_equal_parts(ids: Sequence[str]) -> Iterator[list[str]]:
    """Pad the last part, since each length is another statement, and SQLite's driver keeps them all compiled."""
    for start in range(0, len(ids), _IDS_PER_STATEMENT):
        some = list(ids[start : start + _IDS_PER_STATEMENT])
        yield some + some[:1] * (_IDS_PER_STATEMENT - len(some))


def _due(collector: str, now: float) -> list[Any]:
    return [calls.c.collector == collector, calls.c.submission.is_(None), calls.c.due_at <= now]


def _calls(rows: Sequence[Any]) -> list[CallRow]:
    return [CallRow(**row._mapping) for row in rows]
