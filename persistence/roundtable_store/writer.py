"""Group commit: the writes of every run in a process share transactions, so one fsync serves many."""

import asyncio
import random
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from roundtable_store import commit_log
from roundtable_store.dialects import OutageRetry
from roundtable_store.errors import LeaseLostError, StoreError, is_from_database, is_outage, is_race, translate
from roundtable_store.ids import new_id
from roundtable_store.statements import Compiled, StatementRunner
from roundtable_store.transaction import RunHead, Transaction, head_values

T = TypeVar("T")
RunChange = Callable[[Transaction, RunHead], Awaitable[T]]
Outcomes = list[tuple[Any, Exception | None]]

MAX_SHARED_WRITES = 4096
_SHARDS = 32
_TRIES_IN_A_RACE = 5


class Clock:
    """This machine's time, corrected by what a database server last said. Leases and deadlines go by it."""

    def __init__(self) -> None:
        self._offset = 0.0

    def now(self) -> float:
        return time.time() + self._offset

    def set(self, now: float) -> None:
        self._offset = now - time.time()


@dataclass(slots=True, eq=False)
class Lease:
    """The right to write to a run. After one failed write it is spent, so that the record has no hole."""

    run_pk: int
    token: int
    failure: Exception | None = None


@dataclass(slots=True)
class _Write:
    change: Callable[..., Awaitable[Any]]
    run_pk: int | None
    lease: Lease | None
    done: asyncio.Future[Any] | None

    def refusal(self, run: RunHead | None) -> Exception | None:
        if lease := self.lease:
            is_held = run and run.token == lease.token and run.status == "running"
            return lease.failure or (None if is_held else LeaseLostError())
        return StoreError("The run no longer exists.", "not_found") if self.run_pk is not None and not run else None

    def succeed(self, value: Any) -> None:
        if self.done and not self.done.done():
            self.done.set_result(value)

    def fail(self, error: Exception) -> None:
        if self.lease and not self.lease.failure:
            self.lease.failure = error
        if self.done and not self.done.done():
            self.done.set_exception(error)


class Writer:
    """Commits changes in the order that they came.

    A change is a function of the transaction. One without a lease may refuse, by raising before it changes anything.
    Any may be run a second time. Once queued it belongs to the writer: cancelling its caller does not withdraw it.
    """

    def __init__(self, engine: AsyncEngine, clock: Clock) -> None:
        # Each is told of the runs that a commit changed.
        self.listeners: list[Callable[[Sequence[RunHead]], None]] = []
        # Borrowing one costs more than a small commit does. A writer that keeps it must be closed.
        self.keeps_connection = False
        self.compiled: dict[Any, Compiled] = {}
        self._kept: AsyncConnection | None = None
        self._engine = engine
        self._clock = clock
        self._id = new_id()
        self._shard = random.randrange(_SHARDS)
        self._commits = 0
        self._queue: deque[_Write] = deque()
        self._task: asyncio.Task[None] | None = None
        self._is_closed = False

    def write(self, change: Callable[[Transaction], Awaitable[T]]) -> asyncio.Future[T]:
        return self._awaited(change, None, None)

    def write_run(self, run_pk: int, change: RunChange[T]) -> asyncio.Future[T]:
        """Change a run from outside, as an answer or a cancel does."""
        return self._awaited(change, run_pk, None)

    def write_owned(self, lease: Lease, change: RunChange[T]) -> asyncio.Future[T]:
        """Change a run as its owner. Fails with `LeaseLostError` if the token is no longer current."""
        return self._awaited(change, lease.run_pk, lease)

    def post(self, lease: Lease, change: RunChange[object]) -> None:
        """Like `write_owned`, with nothing to await. A failure surfaces in the lease's next write."""
        self._add(_Write(change, lease.run_pk, lease, None))

    async def drain(self) -> None:
        while self._task and not self._task.done():
            await asyncio.shield(self._task)

    async def close(self) -> None:
        await self.drain()
        db = self._kept
        self._kept = None
        self.keeps_connection = False
        self._is_closed = True
        if db:
            await db.close()

    def _awaited(self, change: Any, run_pk: int | None, lease: Lease | None) -> asyncio.Future[Any]:
        done = asyncio.get_running_loop().create_future()
        self._add(_Write(change, run_pk, lease, done))
        return done

    def _add(self, write: _Write) -> None:
        if self._is_closed:
            write.fail(StoreError("This Roundtable is closed. Open a new one.", "closed"))
            return
        self._queue.append(write)
        # The task ends with the queue, so a store that is left alone needs no closing.
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work(), name="roundtable-writer")

    async def _work(self) -> None:
        while self._queue:
            await asyncio.sleep(0)  # Tasks that are ready now get to join this commit.
            count = min(len(self._queue), MAX_SHARED_WRITES)
            await self._commit([self._queue.popleft() for _ in range(count)])

    async def _commit(self, writes: list[_Write], tries: int = _TRIES_IN_A_RACE) -> None:
        try:
            tx, outcomes = await self._transact(writes)
        except _RejectedError as rejection:
            if len(writes) > 1:
                # One of them is bad. Alone, it fails without its neighbours.
                for write in writes:
                    await self._commit([write])
            elif tries > 1 and is_race(rejection.error):
                await self._commit(writes, tries - 1)
            else:
                writes[0].fail(translate(rejection.error, self._engine.url))
            return
        except Exception as error:
            for write in writes:
                write.fail(translate(error, self._engine.url))
            return
        if changed := [tx.heads[pk] for pk in tx.changed]:
            for listener in self.listeners:
                listener(changed)
        for write, (value, refusal) in zip(writes, outcomes, strict=True):
            write.fail(refusal) if refusal else write.succeed(value)

    async def _transact(self, writes: list[_Write]) -> tuple[Transaction, Outcomes]:
        """Commit them exactly once, however often the connection breaks."""
        self._commits += 1
        retry = OutageRetry()
        tried = None
        while True:
            begun = False
            try:
                async with self._connection() as db:
                    runner = await StatementRunner.begin(db, self.compiled)
                    if not await self._is_new(db):
                        assert tried
                        return tried
                    begun = True
                    tx = Transaction(runner, self._clock.now(), self._shard)
                    tried = tx, await _apply_all(tx, writes)
                    await tx.flush(commit=True)
                    return tried
            except Exception as error:
                if not await retry.wait_to_retry(error):
                    if begun and not is_outage(error):
                        raise _RejectedError(error) from None
                    raise

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[AsyncConnection]:
        """Borrow the connection. After an error it goes back to the pool, which rolls it back."""
        is_new = self._kept is None
        db = self._kept or await self._engine.connect()
        self._kept = None
        try:
            if is_new and db.dialect.name == "sqlite" and self.keeps_connection:
                await db.exec_driver_sql("PRAGMA cache_size=-2000")
            yield db
            self._kept = db if self.keeps_connection else None
        finally:
            if not self._kept:
                await asyncio.shield(db.close())

    async def _is_new(self, db: AsyncConnection) -> bool:
        if db.dialect.name == "sqlite":
            return True
        if (now := await commit_log.enter(db, self._id, self._commits)) is not None:
            self._clock.set(now)
        return now is not None


class _RejectedError(Exception):
    """The transaction began, and something in it failed."""

    def __init__(self, error: Exception) -> None:
        self.error = error


async def _apply_all(tx: Transaction, writes: list[_Write]) -> Outcomes:
    await tx.load({write.run_pk for write in writes if write.run_pk is not None})
    outcomes: Outcomes = []
    for write in writes:
        run = None if write.run_pk is None else tx.heads.get(write.run_pk)
        if refusal := write.refusal(run):
            outcomes.append((None, refusal))
        elif write.lease:
            outcomes.append((await write.change(tx, run), None))
        else:
            outcomes.append(await _apply_or_refuse(tx, write, run))
    return outcomes


async def _apply_or_refuse(tx: Transaction, write: _Write, run: RunHead | None) -> tuple[Any, Exception | None]:
    before = tx.changes, run and head_values(run)
    try:
        return await (write.change(tx, run) if run else write.change(tx)), None
    except Exception as error:
        if is_from_database(error) or before != (tx.changes, run and head_values(run)):
            raise
        return None, error
