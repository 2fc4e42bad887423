"""Running the statements that every commit repeats, with little overhead.

Through SQLAlchemy, each statement on aiosqlite takes a hop to its thread, and each hop waits for a
busy event loop. Here Core still writes the SQL and converts the values, but it is compiled once, and a commit's
statements take one hop together.
"""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Dialect, Select
from sqlalchemy.exc import StatementError
from sqlalchemy.ext.asyncio import AsyncConnection
from sqlalchemy.sql.dml import UpdateBase

from roundtable_store.dialects import begin_writing

Rows = Sequence[Mapping[str, Any]]
Converters = Sequence[tuple[int, Callable[[Any], Any]]]


@dataclass(frozen=True, slots=True)
class Compiled:
    sql: str
    names: Sequence[str]
    to_db: Converters
    from_db: Converters

    @classmethod
    def of(cls, statement: Any, keys: Sequence[str], dialect: Dialect) -> "Compiled":
        compiled = statement.compile(dialect=dialect, column_keys=keys)
        names = compiled.positiontup
        given = [compiled.binds[name].type.dialect_impl(dialect).bind_processor(dialect) for name in names]
        columns = statement.selected_columns if isinstance(statement, Select) else ()
        read = [column.type.dialect_impl(dialect).result_processor(dialect, None) for column in columns]
        return cls(compiled.string, names, _needed(given), _needed(read))

    def values(self, row: Mapping[str, Any]) -> list[Any]:
        return _converted(list(map(row.__getitem__, self.names)), self.to_db)


class StatementRunner:
    """Runs constant statements, which bind every value by name and have the same names each time."""

    def __init__(self, db: AsyncConnection, sqlite: Any, compiled: dict[Any, Compiled]) -> None:
        self.db = db
        self._sqlite = sqlite
        self._compiled = compiled

    @classmethod
    async def begin(cls, db: AsyncConnection, compiled: dict[Any, Compiled]) -> "StatementRunner":
        """Begin a transaction that writes. `compiled` is a cache for this engine."""
        sqlite: Any = (await db.get_raw_connection()).driver_connection if db.dialect.driver == "aiosqlite" else None
        if sqlite:
            with suppress(sqlite3.Error):
                await sqlite.execute_fetchall("BEGIN IMMEDIATE")
                return cls(db, sqlite, compiled)
        await begin_writing(db)  # This waits for the lock, or says what is wrong.
        return cls(db, sqlite, compiled)

    async def send(self, statements: Sequence[tuple[UpdateBase, Rows]], *, commit: bool) -> None:
        if not self._sqlite:
            for statement, rows in statements:
                await self.db.execute(statement, rows)
        elif statements or commit:
            ready = [(self._compile(statement, rows[0]), rows) for statement, rows in statements]
            # aiosqlite has no public way to run several statements in one visit to its thread.
            await self._sqlite._execute(_send_all, self._sqlite._conn, ready, commit)
        if commit and self.db.in_transaction():
            await self.db.commit()

    async def query(self, query: Select[Any], parameters: Mapping[str, Any]) -> Sequence[Sequence[Any]]:
        if not self._sqlite:
            return (await self.db.execute(query, parameters)).all()
        compiled = self._compile(query, parameters)
        try:
            rows = await self._sqlite.execute_fetchall(compiled.sql, compiled.values(parameters))
            return [_converted(list(row), compiled.from_db) for row in rows]
        except (sqlite3.Error, ValueError) as error:
            raise StatementError(str(error), compiled.sql, None, error) from error

    def _compile(self, statement: Any, row: Mapping[str, Any]) -> Compiled:
        if statement not in self._compiled:
            self._compiled[statement] = Compiled.of(statement, list(row), self.db.dialect)
        return self._compiled[statement]


def _send_all(sqlite: sqlite3.Connection, statements: Sequence[tuple[Compiled, Rows]], commit: bool) -> None:
    sql = "COMMIT"
    try:
        for compiled, rows in statements:
            sqlite.executemany(sql := compiled.sql, [compiled.values(row) for row in rows])
        if commit:
            sqlite.commit()
    except (sqlite3.Error, TypeError, ValueError, OverflowError) as error:
        raise StatementError(str(error), sql, None, error) from error


def _needed(converters: Sequence[Callable[[Any], Any] | None]) -> Converters:
    return [(at, convert) for at, convert in enumerate(converters) if convert]


def _converted(values: list[Any], converters: Converters) -> list[Any]:
    for at, convert in converters:
        if values[at] is not None:
            values[at] = convert(values[at])
    return values
