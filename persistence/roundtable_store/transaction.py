"""One commit that many writes share."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from itertools import zip_longest
from operator import attrgetter
from typing import Any

from sqlalchemy import BigInteger, Executable, Insert, Integer, Select, Text, bindparam, func, select
from sqlalchemy.sql.dml import UpdateBase

from roundtable_store.dialects import locking, upsert
from roundtable_store.schema import ACTIVE, Base, batches, ended_counts, runs, webhooks
from roundtable_store.statements import StatementRunner


@dataclass(slots=True)
class RunHead:
    """The part of a run that changes. A write assigns to it, and the transaction stores it."""

    pk: int
    id: str
    session_pk: int
    status: str
    stage: str
    round: int = 0
    version: int = 1
    attempts: int = 0
    # Attempts in a row that came to nothing, and when the next may begin.
    setbacks: int = 0
    retry_at: float | None = None
    # When Temporal should next hear of the run. None unless it has a workflow there.
    signal_at: float | None = None
    token: int = 0
    owner: str | None = None
    heartbeat_at: float | None = None
    worked_seconds: float = 0.0
    blocked_reason: str | None = None
    # The session's event counter. It lives on its one active run, which saves an update in each commit.
    last_seq: int = 0
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    estimated: bool = False
    # Set aside for calls in flight, and counted for those that were lost.
    held_usd: float = 0.0
    held_tokens: int = 0
    notes: int = 0
    updated_at: float = 0.0
    error: dict[str, Any] | None = None
    answer_key: str | None = None
    result: dict[str, Any] | None = None
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    # How long its present step has waited for a model that fails.
    waited_seconds: float = 0.0
    # A write replaces this list, and never changes it in place.
    calls_in_flight: list[list[Any]] | None = None
    # Its deferred calls that have no result yet.
    awaited_calls: int = 0
    waits_for: str | None = None

    def copy(self) -> "RunHead":
        """Copy the head as it is now. Later writes of the same commit go on changing the original."""
        return RunHead(*head_values(self))


@dataclass(slots=True)
class BatchRow:
    """A batch's caps and spending. A write assigns to it, and the transaction stores it."""

    name: str
    max_cost_usd: float | None
    max_total_tokens: int | None
    spent_usd: float
    spent_tokens: int
    settings: dict[str, Any]
    updated_at: float
    model_costs: dict[str, list[Any]] | None


BATCH = tuple(field.name for field in fields(BatchRow))
HEAD = tuple(field.name for field in fields(RunHead))
head_values = attrgetter(*HEAD)

# Most commits change only these. No index has them, so saving them alone is much cheaper.
_PROGRESS = (
    *("stage", "round", "setbacks", "heartbeat_at", "worked_seconds", "last_seq", "updated_at"),
    *("model_calls", "input_tokens", "output_tokens", "cost_usd", "estimated", "held_usd", "held_tokens"),
    *("cached_tokens", "reasoning_tokens", "waited_seconds", "calls_in_flight", "awaited_calls"),
)
_CONTROL = ("status", *(name for name in HEAD if name not in ("pk", "id", "session_pk", "status", *_PROGRESS)))
_progress_of = attrgetter(*_PROGRESS)
_control_of = attrgetter(*_CONTROL)
_UPDATE = runs.update().values(checkpoint=func.coalesce(bindparam("new_checkpoint"), runs.c.checkpoint))
# Each sets the columns that its rows name.
_SAVE_PROGRESS = _UPDATE.where(runs.c.pk == bindparam("run_pk"))
_SAVE_ALL = _UPDATE.where(runs.c.pk == bindparam("run_pk"))
_LOAD_BATCH = locking(select(*batches.c[BATCH]).where(batches.c.name == bindparam("batch")))
_SAVE_BATCH = batches.update().where(batches.c.name == bindparam("batch"))
_PARENTS_FIRST = {table: rank for rank, table in enumerate(Base.metadata.sorted_tables)}


@cache
def _load(size: int) -> Select[Any]:
    pks = [bindparam(str(place), type_=runs.c.pk.type) for place in range(size)]
    # Asked here, so that a database with no webhooks pays no statement for them.
    any_webhook = select(webhooks.c.id).exists()
    return locking(select(any_webhook, *runs.c[HEAD]).where(runs.c.pk.in_(pks)).order_by(runs.c.pk))


class Transaction:
    """Collects rows from many writes, and sends one `executemany` for each statement.

    Each write sees what the earlier ones left: heads are shared objects, and a query sends the queue first.
    """

    def __init__(self, runner: StatementRunner, now: float, shard: int) -> None:
        self.now = now
        self.shard = shard
        self.dialect = runner.db.dialect.name
        self.heads: dict[int, RunHead] = {}
        self.changed: set[int] = set()
        self.changes = 0
        self.may_have_webhooks = True
        self._runner = runner
        self._db = runner.db
        self._stored: dict[int, tuple[tuple[Any, ...], tuple[Any, ...]]] = {}
        self._batches: dict[str, tuple[BatchRow, BatchRow]] = {}
        self._checkpoints: dict[int, str] = {}
        self._queued: defaultdict[UpdateBase, list[Mapping[str, Any]]] = defaultdict(list)

    async def load(self, run_pks: Collection[int]) -> None:
        """Lock these runs and read their heads, in one query."""
        if run_pks:
            # Padded to a power of two, so that a few statements serve every number of runs.
            size = 1 << (len(run_pks) - 1).bit_length()
            pks = {str(place): pk for place, pk in zip_longest(range(size), run_pks)}
            for any_webhook, *head in await self._runner.query(_load(size), pks):
                self.may_have_webhooks = any_webhook
                self.track(RunHead(*head))

    async def batch(self, name: str) -> BatchRow:
        """Lock and read a batch, once for all the writes that charge it."""
        if name not in self._batches:
            (row,) = await self.peek(_LOAD_BATCH, {"batch": name})
            self._batches[name] = BatchRow(*row), BatchRow(*row)
        return self._batches[name][0]

    def queued(self, statement: UpdateBase) -> Sequence[Mapping[str, Any]]:
        return self._queued.get(statement, ())

    async def peek(self, query: Select[Any], parameters: Mapping[str, Any]) -> Sequence[Sequence[Any]]:
        """Run a query that is a constant. It is blind to what is still queued, so the queue can go on growing."""
        return await self._runner.query(query, parameters)

    def track(self, run: RunHead) -> RunHead:
        """Take in a head that was read under a lock. Returns the one that this transaction's writes share."""
        if run.pk not in self.heads:
            self.heads[run.pk] = run
            self._stored[run.pk] = _progress_of(run), _control_of(run)
        return self.heads[run.pk]

    def track_new(self, run: RunHead) -> None:
        self.track(run)
        self.changed.add(run.pk)
        self._count_if_ended(run.pk, run.status, 1)

    def _count_if_ended(self, run_pk: int, status: str, change: int) -> None:
        if status not in ACTIVE:
            row = {"run_pk": run_pk, "ended_as": status, "in_shard": self.shard, "change": change}
            self._queued[_count_ended_run(self.dialect)].append(row)

    def queue(self, statement: UpdateBase, row: Mapping[str, Any]) -> None:
        """Add a row for a statement that is a constant, so that other writes can add theirs."""
        self.changes += 1
        self._queued[statement].append(row)

    def queue_once(self, statement: UpdateBase, row: Mapping[str, Any]) -> None:
        if row not in self._queued[statement]:
            self.queue(statement, row)

    def save_checkpoint(self, run: RunHead, checkpoint: str) -> None:
        self.changes += 1
        self._checkpoints[run.pk] = checkpoint

    async def fetch(self, query: Executable, parameters: Mapping[str, Any] | None = None) -> Sequence[Any]:
        await self.flush()
        return (await self._db.execute(query, parameters)).all()

    async def execute(self, statement: UpdateBase) -> int:
        """Run a statement now, and count the rows that it touched."""
        await self.flush()
        self.changes += 1
        return (await self._db.execute(statement)).rowcount

    async def flush(self, *, commit: bool = False) -> None:
        for run in self.heads.values():
            self._save(run)
        for name, (batch, stored) in self._batches.items():
            if batch != stored:
                self._batches[name] = batch, replace(batch)
                values = {field: getattr(batch, field) for field in BATCH[1:]}
                self._queued[_SAVE_BATCH].append(values | {"batch": name})
        queued = self._queued
        self._queued = defaultdict(list)
        try:
            await self._runner.send([(one, queued[one]) for one in sorted(queued, key=_sending_order)], commit=commit)
        except Exception:
            # Part of the queue is lost, so whoever caused this flush must not pass for a clean refusal.
            self.changes += 1
            raise

    def _save(self, run: RunHead) -> None:
        (old_progress, old_control) = self._stored[run.pk]
        checkpoint = self._checkpoints.pop(run.pk, None)
        self._stored[run.pk] = progress, control = _progress_of(run), _control_of(run)
        if progress == old_progress and control == old_control and checkpoint is None:
            return
        self.changed.add(run.pk)
        row = dict(zip(_PROGRESS, progress, strict=True), run_pk=run.pk, new_checkpoint=checkpoint)
        if control == old_control:
            self._queued[_SAVE_PROGRESS].append(row)
            return
        self._queued[_SAVE_ALL].append(row | dict(zip(_CONTROL, control, strict=True)))
        if run.status != (old_status := old_control[0]):
            self._count_if_ended(run.pk, old_status, -1)
            self._count_if_ended(run.pk, run.status, 1)


def _sending_order(statement: Any) -> tuple[int, bool]:
    return _PARENTS_FIRST[statement.table], not statement.is_insert


def add_to_ended_counts(dialect: str, changes: Select[Any, Any, int, int]) -> Insert:
    """Add to the counts of ended runs. `changes` gives a tenant, a status, a shard and a number of runs."""
    insert = upsert(dialect, ended_counts).from_select(list(ended_counts.c), changes)
    return insert.on_conflict_do_update(
        index_elements=list(ended_counts.primary_key), set_={"runs": ended_counts.c.runs + insert.excluded.runs}
    )


@cache
def _count_ended_run(dialect: str) -> Insert:
    given = (
        bindparam("ended_as", type_=Text),
        bindparam("in_shard", type_=Integer),
        bindparam("change", type_=BigInteger),
    )
    return add_to_ended_counts(dialect, select(runs.c.tenant_id, *given).where(runs.c.pk == bindparam("run_pk")))
