"""Reaching a test's database behind Roundtable's back. A SQLite database is a `Path`, and a PostgreSQL one a URL."""

import asyncio
import itertools
import re
import sqlite3
import threading
from contextlib import asynccontextmanager, closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import asyncpg

from roundtable_store import Base
from roundtable_store.database import close_store, database_url, open_store
from roundtable_store.schema import version


def execute(db, statement, *parameters):
    """The rows of one statement, as tuples. Its parameters are marked `?` on both databases."""
    if isinstance(db, Path):
        with closing(sqlite3.connect(db, timeout=60)) as connection, connection:
            return connection.execute(statement, parameters).fetchall()
    places = itertools.count(1)
    numbered = re.sub(r"\?", lambda _: f"${next(places)}", statement) if parameters else statement
    return _wait(_fetch(db, numbered, parameters))


def execute_script(url, statements):
    """Run many statements on PostgreSQL."""
    _wait(_execute(url, statements))


def async_url(db):
    """What an embedder would give to `create_async_engine`."""
    return f"sqlite+aiosqlite:///{db}" if isinstance(db, Path) else db.replace("://", "+asyncpg://", 1)


def dump(db):
    """All the rows that Roundtable has stored, as text."""
    return "".join(str(execute(db, f"SELECT * FROM {table}")) for table in Base.metadata.tables)


def set_up(db):
    """Give a SQLite file that is not there yet its tables. A copy is much quicker than the migration."""
    if isinstance(db, Path) and not db.exists():
        db.write_bytes(_migrated_file())
    return db


@cache
def _migrated_file():
    with TemporaryDirectory() as folder:
        _wait(_migrate(file := Path(folder, "empty.db")))
        return file.read_bytes()


class Databases:
    """Makes databases on one PostgreSQL server."""

    def __init__(self, server):
        self._server = server
        self._numbers = itertools.count()
        self._reused = None
        self._emptier = None

    def new(self, options=""):
        name = f"test_{next(self._numbers)}"
        execute(self._server.url(), f"CREATE DATABASE {name} {options}")
        return self._server.url(name)

    def emptied(self):
        """Always the same one, with Roundtable's tables and no rows. That is much quicker than a new one."""
        if not self._reused:
            self._reused = self.new()
            _wait(_migrate(self._reused))
        _wait(self._empty())
        return self._reused

    async def _empty(self):
        # A new connection would cost the server more than the work. Some tests end this one too.
        if not self._emptier or self._emptier.is_closed():
            self._emptier = await asyncpg.connect(self._reused, ssl=False)
        tables = [table for table in reversed(Base.metadata.sorted_tables) if table is not version]
        await self._emptier.execute(f"SELECT {_HANG_UP};" + "".join(f"DELETE FROM {table};" for table in tables))

    def drop(self, url):
        execute(self._server.url(), f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


_HANG_UP = """pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND pid != pg_backend_pid()"""


def hang_up(url):
    """End every connection to a PostgreSQL database, and count them."""
    return len(execute(url, f"SELECT {_HANG_UP}"))


@asynccontextmanager
async def _connected(url):
    connection = await asyncpg.connect(url, ssl=False)
    try:
        yield connection
    finally:
        await connection.close()


async def _fetch(url, statement, parameters):
    async with _connected(url) as connection:
        return [tuple(row) for row in await connection.fetch(statement, *parameters)]


async def _execute(url, statements):
    async with _connected(url) as connection:
        await connection.execute(statements)


async def _migrate(url):
    await close_store(await open_store(database_url(url), migrate=True))


def _wait(coroutine):
    """On a loop of its own, since the test's loop may be the caller."""
    return asyncio.run_coroutine_threadsafe(coroutine, _loop()).result()


@cache
def _loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
