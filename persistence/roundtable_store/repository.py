"""What every repository has: a reader of what is committed, and the writer."""

import asyncio
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from sqlalchemy import Column, Executable, Select
from sqlalchemy.ext.asyncio import AsyncEngine

from roundtable_store.dialects import OutageRetry
from roundtable_store.errors import translate
from roundtable_store.writer import Writer

_AUTOCOMMIT: dict[str, Any] = {"isolation_level": "AUTOCOMMIT"}

T = TypeVar("T")

_PER_STATEMENT = 5000


class Reader:
    """Runs each query to its end, since one that is cancelled halfway costs its connection."""

    def __init__(self, engine: AsyncEngine) -> None:
        # One statement needs no transaction, which on a server would cost two more round trips.
        self._engine = engine if engine.dialect.name == "sqlite" else engine.execution_options(**_AUTOCOMMIT)
        self._closing = False
        self._running: set[asyncio.Task[Sequence[Any]]] = set()

    async def read(self, query: Executable, parameters: Mapping[str, Any] | None = None) -> Sequence[Any]:
        task = asyncio.create_task(self._read(query, parameters))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return await asyncio.shield(task)

    async def drain(self) -> None:
        """Wait for the reads under way, which no longer wait for a server that is away."""
        self._closing = True
        while self._running:
            await asyncio.wait(self._running)

    async def _read(self, query: Executable, parameters: Mapping[str, Any] | None) -> Sequence[Any]:
        retry = OutageRetry()
        while True:
            try:
                async with self._engine.connect() as db:
                    return (await db.execute(query, parameters)).all()
            except Exception as error:
                if self._closing or not await retry.wait_to_retry(error):
                    raise translate(error, self._engine.url) from error


class Repository:
    """The base of each group of queries. Methods that take a `Transaction` are parts of a write."""

    def __init__(self, reader: Reader, writer: Writer) -> None:
        self._read = reader.read
        self._writer = writer

    async def _read_in(self, query: Select[Any], column: Column[Any], values: Collection[Any]) -> list[Any]:
        """Read the rows whose `column` has one of the values, however many those are."""
        return [row for some in in_parts(values) for row in await self._read(query.where(column.in_(some)))]


def in_parts(values: Collection[T]) -> Iterator[list[T]]:
    """Split values into lists that are short enough to be the parameters of one statement."""
    listed = list(values)
    for start in range(0, len(listed), _PER_STATEMENT):
        yield listed[start : start + _PER_STATEMENT]
