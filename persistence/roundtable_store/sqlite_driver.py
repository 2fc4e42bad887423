"""aiosqlite's connection, with one hop to its thread for each statement.

As it comes, a query through SQLAlchemy hops to make a cursor, to execute, to fetch, to close and to roll back. Those
hops cost more than a small query does.
"""

import sqlite3
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import aiosqlite


class Connection(aiosqlite.Connection):
    def __init__(self, database: str, **options: Any) -> None:
        super().__init__(partial(sqlite3.connect, database, **options), iter_chunk_size=64)
        self._thread.daemon = True  # As in SQLAlchemy's own connections, so that an open one holds no process.
        self._may_be_busy = False

    def cursor(self) -> Any:
        return _Cursor(self)

    async def rollback(self) -> None:
        if self._may_be_busy or self.in_transaction:
            await super().rollback()

    async def _execute(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        # A statement whose caller was cancelled is still run, and may yet begin a transaction.
        self._may_be_busy = True
        result = await super()._execute(fn, *args, **kwargs)  # type: ignore[no-untyped-call]
        self._may_be_busy = False
        return result


class _Cursor:
    """What SQLAlchemy uses of a cursor. It takes all the rows along when it executes."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._rows: list[Any] = []
        self.description: Any = None
        self.rowcount = -1
        self.lastrowid: int | None = None

    async def __aenter__(self) -> Self:
        return self

    async def execute(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        await self._connection._execute(self._run, self._connection._conn.execute, sql, parameters)

    async def executemany(self, sql: str, parameters: Sequence[Any]) -> None:
        await self._connection._execute(self._run, self._connection._conn.executemany, sql, parameters)

    async def fetchall(self) -> list[Any]:
        return self._rows

    async def close(self) -> None:
        self._rows = []

    def _run(self, execute: Callable[[str, Any], sqlite3.Cursor], sql: str, parameters: Sequence[Any]) -> None:
        cursor = execute(sql, parameters)
        try:
            self._rows = cursor.fetchall()
            self.description = cursor.description
            self.rowcount = cursor.rowcount
            self.lastrowid = cursor.lastrowid
        finally:
            cursor.close()
