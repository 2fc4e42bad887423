"""`Roundtable`: launch runs, wait for them, and answer their questions. The rules live in the runtime."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from os import PathLike
from typing import Any, Literal, Self, TypedDict, Unpack

from roundtable.domain.errors import InvalidInputError, RoundtableError, nearest
from roundtable.domain.events import Event
from roundtable.domain.runs import ModelCheck, Pause, Receipt, Run
from roundtable.domain.table import Table
from roundtable.models.protocol import Model
from roundtable.models.roster import Roster
from roundtable.runtime import admission, answers, inputs, queries, transitions
from roundtable.runtime.admission import Order, TableSource
from roundtable.runtime.driver import Driver
from roundtable.runtime.follow import follow as follow_run
from roundtable.runtime.lookup import find_run
from roundtable.runtime.services import Services, store_errors
from roundtable.runtime.trial import Loading, try_models

DEFAULT_DB = ".roundtable/roundtable.db"


class LaunchOptions(TypedDict, total=False):
    request_id: str | None
    session_id: str | None
    user_id: str | None
    tenant_id: str | None
    metadata: Mapping[str, Any] | None
    model: str | None
    force_panel: bool


class Filters(TypedDict, total=False):
    user_id: str | None
    tenant_id: str | None
    session_id: str | None
    request_id: str | None
    metadata: Mapping[str, Any] | None


class Roundtable:
    """A database of runs, and the means to drive them. Use it with `async with`, or call `close`.

    `db` is a path or an SQLAlchemy URL. `models` are found by name, before a table's own. With
    `drive=False` it stores and reads, but never calls a model. Any id may be cut to a unique prefix.
    """

    def __init__(
        self,
        db: str | PathLike[str] = DEFAULT_DB,
        *,
        models: Mapping[str, Model] | None = None,
        max_concurrent_runs: int = 256,
        drive: bool = True,
        migrate: bool = True,
    ) -> None:
        self._db, self._drive, self._migrate = db, drive, migrate
        self._roster = Roster(models or {})
        self._max_concurrent_runs = inputs.whole_number("max_concurrent_runs", max_concurrent_runs, 1, 30_000)
        self._driver: Driver | None = None
        self._opening = asyncio.Lock()
        self._closed = False

    async def __aenter__(self) -> Self:
        self._closed = False
        async with self._open():
            return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Hand unfinished runs back, to be resumed by any process, and close the database."""
        self._closed = True
        async with self._opening:
            driver, self._driver = self._driver, None
        await asyncio.shield(_shut_down(driver, self._roster))

    async def start(self, table: TableSource, task: str, **options: Unpack[LaunchOptions]) -> Run:
        """Store a run, and return it without working on it.

        `table` is a Table, a file, a built-in name, or None for the session's last table or the default.
        The same user and `request_id` always give the same run. `session_id` makes it a follow-up.
        """
        async with self._open() as driver:
            row = await admission.admit(driver.services, _order(table, task, options), check_models=False)
            return await queries.view(driver.services.store, row)

    async def run(self, table: TableSource, task: str, **options: Unpack[LaunchOptions]) -> Run:
        """`start`, then `wait`. A run that fails is returned, not raised."""
        async with self._open() as driver:
            row = await admission.admit(
                driver.services, _order(table, task, options), check_models=driver.drives
            )
            return await driver.settle(row)

    async def wait(self, run_id: str, timeout: float | None = None) -> Run:
        """Return once the run waits or ends, and drive it if no live process does.

        After `timeout` seconds it returns the run as it stands, and the run goes on.
        """
        async with self._open() as driver:
            return await driver.settle_within(await find_run(driver.services.store, run_id), timeout)

    async def get(self, run_id: str) -> Run:
        async with self._open() as driver:
            store = driver.services.store
            return await queries.view(store, await find_run(store, run_id))

    async def runs(
        self,
        *,
        status: str | Sequence[str] | None = None,
        limit: int = 100,
        after: str | None = None,
        **filters: Unpack[Filters],
    ) -> list[Run]:
        """Newest first. For the next page, give the last run's id as `after`."""
        async with self._open() as driver:
            store = driver.services.store
            where = await queries.run_filter(store, **_known(filters, Filters))
            return await queries.list_runs(store, where, status=status, after=after, limit=limit)

    async def pauses(
        self,
        *,
        status: str | Sequence[str] | None = "open",
        run_id: str | None = None,
        limit: int = 100,
        after: str | None = None,
        **filters: Unpack[Filters],
    ) -> list[Pause]:
        """Oldest first; `status=None` includes closed ones. For the next page, give the last id as `after`."""
        async with self._open() as driver:
            store = driver.services.store
            where = await queries.run_filter(store, **_known(filters, Filters))
            return await queries.list_pauses(
                store, where, status=status, run_id=run_id, after=after, limit=limit
            )

    async def events(self, run_id: str, after: int = 0, follow: bool = False) -> AsyncIterator[Event]:
        """The run's events with a `seq` above `after`. With `follow` it is a `wait` that shows live text too."""
        after = inputs.whole_number("after", after, 0, 2**62)
        async with self._open() as driver:
            store = driver.services.store
            row = await find_run(store, run_id)
            events = (
                follow_run(driver, row, after)
                if follow
                else queries.stored_events(store, row, after, row.head.last_seq)
            )
            async with aclosing(events):
                async for event in events:
                    yield event

    async def answer(
        self,
        pause_id: str,
        text: str | None = None,
        *,
        action: Literal["accept", "decline"] = "accept",
        data: Any = None,
        idempotency_key: str | None = None,
        expected_version: int | None = None,
    ) -> Receipt:
        """Store the answer and queue the run; `wait` drives it on. Declining goes on with the assumption."""
        content = answers.content_of(text, action, data)
        async with self._open() as driver:
            store = driver.services.store
            return await answers.answer(
                store, pause_id, content, key=idempotency_key, expected_version=expected_version
            )

    async def cancel(self, run_id: str) -> Run:
        """Stop the run, in whichever process it is, and keep its finished turns. An ended run is unchanged."""
        async with self._open() as driver:
            store = driver.services.store
            row = await find_run(store, run_id)
            await transitions.cancel(store, row.head.pk)
            return await queries.view(store, await store.runs.get(row.head.pk))

    async def resume(self, run_id: str) -> Run:
        """Queue a failed run again, then `wait`. Only the calls that failed are made anew."""
        async with self._open() as driver:
            return await driver.settle(await driver.requeue(await find_run(driver.services.store, run_id)))

    # The command line shows a run between the two halves of `run` and `resume`. These are not public.

    async def _start_checked(self, table: TableSource, task: str, **options: Unpack[LaunchOptions]) -> Run:
        """The first half of `run`: unlike `start`, it stores nothing if this process lacks a model."""
        async with self._open() as driver:
            row = await admission.admit(
                driver.services, _order(table, task, options), check_models=driver.drives
            )
            return await queries.view(driver.services.store, row)

    async def _requeue(self, run_id: str) -> Run:
        """The first half of `resume`."""
        async with self._open() as driver:
            store = driver.services.store
            return await queries.view(store, await driver.requeue(await find_run(store, run_id)))

    async def _try_models(
        self, table: Table, model: str | None, on_loading: Loading | None = None
    ) -> list[ModelCheck]:
        return await try_models(self._roster, table, model, on_loading)

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[Driver]:
        with store_errors():
            yield self._driver or await self._connect()

    async def _connect(self) -> Driver:
        async with self._opening:
            if self._closed:
                raise RoundtableError("This Roundtable is closed. Open a new one.", code="closed")
            if self._driver is None:
                services = await Services.open(self._db, self._roster, migrate=self._migrate)
                self._driver = Driver(
                    services, drives=self._drive, max_concurrent_runs=self._max_concurrent_runs
                )
            return self._driver


async def _shut_down(driver: Driver | None, roster: Roster) -> None:
    try:
        if driver:
            await driver.close()
            await driver.services.close()
    finally:
        await roster.aclose()


def _order(table: TableSource, task: str, options: LaunchOptions) -> Order:
    return Order(table, task, **_known(options, LaunchOptions))


def _known(given: Mapping[str, Any], keywords: type) -> dict[str, Any]:
    for name in given.keys() - keywords.__annotations__.keys():
        raise InvalidInputError(f"There is no option '{name}'. {nearest(name, keywords.__annotations__)}")
    return dict(given)
