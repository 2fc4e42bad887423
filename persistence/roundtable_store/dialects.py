"""The little that differs between databases."""

import asyncio
import time
from functools import cache
from typing import Any

from pydantic_core import to_json
from sqlalchemy import Insert, Select, Table
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import OperationalError
from sqlalchemy.ext.asyncio import AsyncConnection

from roundtable_store.errors import is_outage, sqlite_code

# How long to wait for SQLite's lock, or for a PostgreSQL server to come back.
MAX_WAIT_SECONDS = 120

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


@cache
def insert_if_new(dialect: str, table: Table) -> Insert:
    return upsert(dialect, table).on_conflict_do_nothing()


def locking(query: Select[Any], *, skip_locked: bool = False) -> Select[Any]:
    """Lock the rows, but let others insert rows that refer to them. SQLite has no such clause, and needs none."""
    return query.with_for_update(key_share=True, skip_locked=skip_locked)


class OutageRetry:
    """Paces the tries of one read or write while the server is away."""

    def __init__(self) -> None:
        self._give_up = time.monotonic() + MAX_WAIT_SECONDS
        self._pause = 0.005

    async def wait_to_retry(self, error: Exception) -> bool:
        """Wait a little and return True, if the error is an outage and there is time left."""
        if not is_outage(error) or time.monotonic() > self._give_up:
            return False
        await asyncio.sleep(self._pause)
        self._pause = min(self._pause * 2, 0.5)
        return True


async def begin_writing(db: AsyncConnection) -> None:
    # A deferred transaction that reads first is refused at once if another process wrote meanwhile.
    if db.dialect.name == "sqlite":
        await execute_when_unlocked(db, "BEGIN IMMEDIATE")


async def execute_when_unlocked(db: AsyncConnection, sql: str) -> Any:
    """Run a statement that needs SQLite's lock, waiting for longer than the driver would."""
    give_up = time.monotonic() + MAX_WAIT_SECONDS
    while True:
        try:
            return await db.exec_driver_sql(sql)
        except OperationalError as error:
            if sqlite_code(error) != "SQLITE_BUSY" or time.monotonic() > give_up:
                raise
            await asyncio.sleep(0.01)
