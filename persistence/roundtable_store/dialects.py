"""The little that differs between databases."""

import asyncio
import time
from typing import Any

from sqlalchemy import Table
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import OperationalError
from sqlalchemy.ext.asyncio import AsyncConnection

from roundtable_store.errors import sqlite_code

LOCK_PATIENCE_SECONDS = 120


def upsert(dialect: str, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that takes an ON CONFLICT clause."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


async def begin_writing(db: AsyncConnection) -> None:
    # A deferred transaction that reads first is refused at once if another process wrote meanwhile.
    if db.dialect.name == "sqlite":
        await in_turn(db, "BEGIN IMMEDIATE")


async def in_turn(db: AsyncConnection, sql: str) -> Any:
    """Run a statement that needs SQLite's lock, waiting for longer than the driver would."""
    give_up = time.monotonic() + LOCK_PATIENCE_SECONDS
    while True:
        try:
            return await db.exec_driver_sql(sql)
        except OperationalError as error:
            if sqlite_code(error) != "SQLITE_BUSY" or time.monotonic() > give_up:
                raise
            await asyncio.sleep(0.01)
