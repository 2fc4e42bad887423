"""Opening an SQLite file, and noticing when another process has written to it."""

import asyncio
import sqlite3
import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, event
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from roundtable_store.dialects import ENGINE_OPTIONS, begin_writing, in_turn
from roundtable_store.errors import StoreError
from roundtable_store.feed import Feed, Hear
from roundtable_store.pipe import Compiled
from roundtable_store.store import Store

_GLANCE_SECONDS = 0.025
# Our engines are all alike, so a statement is compiled once in a process.
_COMPILED: dict[Any, Compiled] = {}


def checked(url: URL) -> URL:
    if not url.database or url.database == ":memory:":
        raise StoreError("The database must be a file, so that runs outlive the process.", "invalid_input")
    if url.query:
        raise StoreError("A SQLite URL takes no options, since Roundtable sets its own.", "invalid_input")
    try:
        path = Path(url.database).expanduser().resolve()
    except (RuntimeError, OSError, ValueError) as error:
        raise StoreError(f"Cannot use {url.database!r} as the database: {error}", "invalid_input") from None
    return url.set(drivername="sqlite+aiosqlite", database=str(path))


def engine(url: URL, *, create: bool) -> AsyncEngine:
    _check_file(Path(str(url.database)), create=create)
    made = create_async_engine(url, **ENGINE_OPTIONS)

    @event.listens_for(made.sync_engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        cursor = connection.cursor()
        cursor.execute("PRAGMA synchronous=FULL")
        cursor.execute("PRAGMA foreign_keys=ON")
        cursor.close()

    return made


async def is_tuned(db: AsyncConnection) -> bool:
    return (await db.exec_driver_sql("PRAGMA journal_mode")).scalar() == "wal"


async def begin_set_up(db: AsyncConnection) -> None:
    # Large pages waste less room around replies. The size can only be set before WAL.
    await in_turn(db, "PRAGMA page_size=16384")
    await in_turn(db, "PRAGMA journal_mode=WAL")
    await begin_writing(db)


async def greet(store: Store) -> None:
    """All who share the file share this machine's clock, and a connection to it cannot go stale."""
    store.writer.keeps_connection = True
    store.writer.compiled = _COMPILED


def feed(store: Store) -> Feed:
    return _FileFeed(str(store.engine.url.database))


def _check_file(path: Path, *, create: bool) -> None:
    try:
        if path.is_dir():
            raise StoreError(f"{path} is a folder. Give the database's file, such as {path / 'runs.db'}.")
        if not path.exists():
            if not create:
                raise StoreError(f"There is no database at {path}.", "not_found")
            path.parent.mkdir(parents=True, exist_ok=True)
        elif path.stat().st_size == 1:
            # SQLite takes any file of one byte for an empty database, and would overwrite it.
            raise StoreError(f"The file {path} is not a Roundtable database. Choose another path.")
    except OSError as error:
        advice = "Check that the folder is not read-only, or choose another place"
        raise StoreError(f"Cannot create the database {path}: {error.strerror}. {advice}.") from error


class _FileFeed:
    """SQLite cannot call us, but asking whether anyone has committed only reads shared memory."""

    carries_messages = False

    def __init__(self, path: str) -> None:
        self._path = path
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    def listen(self, hear: Hear) -> None:
        arguments = asyncio.get_running_loop(), hear
        self._thread = threading.Thread(target=self._watch, args=arguments, name="roundtable-feed", daemon=True)
        self._thread.start()

    def send(self, message: Any) -> None:
        pass

    async def close(self) -> None:
        self._closed.set()
        if self._thread:
            await asyncio.to_thread(self._thread.join)

    def _watch(self, loop: asyncio.AbstractEventLoop, hear: Hear) -> None:
        seen = None
        with closing(sqlite3.connect(self._path, timeout=0)) as db:
            while not (self._closed.is_set() or loop.is_closed()):
                with suppress(sqlite3.Error):  # Real reads and writes report what is wrong.
                    if (version := db.execute("PRAGMA data_version").fetchall()) != seen:
                        seen = version
                        loop.call_soon_threadsafe(hear, None)
                self._closed.wait(_GLANCE_SECONDS)
