"""The little that differs between databases."""

import asyncio
import time
from typing import Any

from pydantic_core import to_json
from sqlalchemy import Select, Table
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import OperationalError
from sqlalchemy.ext.asyncio import AsyncConnection

from roundtable_store.errors import is_outage, sqlite_code

# How long to wait for SQLite's lock, or for a PostgreSQL server to come back.
PATIENCE_SECONDS = 120

ENGINE_OPTIONS: dict[str, Any] = {
    "json_serializer": lambda value: to_json(value, inf_nan_mode="null").decode(),
    "hide_parameters": True,
    "pool_size": 8,
    "max_overflow": 0,
    "pool_timeout": None,
}


def upsert(dialect: str, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that takes an ON CONFLICT clause."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def locking(query: Select[Any], *, skip_locked: bool = False) -> Select[Any]:
    """Lock the rows, but let others insert rows that refer to them. SQLite has no such clause, and needs none."""
    return query.with_for_update(key_share=True, skip_locked=skip_locked)


class Patience:
    """Paces the tries of one read or write while the server is away."""

    def __init__(self) -> None:
        self._give_up = time.monotonic() + PATIENCE_SECONDS
        self._pause = 0.005

    async def outlasts(self, error: Exception) -> bool:
        """Whether to try again. If so, it has waited a little."""
        if not is_outage(error) or time.monotonic() > self._give_up:
            return False
        await asyncio.sleep(self._pause)
        self._pause = min(self._pause * 2, 0.5)
        return True


async def begin_writing(db: AsyncConnection) -> None:
    # A deferred transaction that reads first is refused at once if another process wrote meanwhile.
    if db.dialect.name == "sqlite":
        await in_turn(db, "BEGIN IMMEDIATE")


async def in_turn(db: AsyncConnection, sql: str) -> Any:
    """Run a statement that needs SQLite's lock, waiting for longer than the driver would."""
    give_up = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return await db.exec_driver_sql(sql)
        except OperationalError as error:
            if sqlite_code(error) != "SQLITE_BUSY" or time.monotonic() > give_up:
                raise
            await asyncio.sleep(0.01)
