"""Opening an SQLite file."""

from pathlib import Path
from typing import Any

from sqlalchemy import URL, event
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from roundtable_store.dialects import ENGINE_OPTIONS, begin_writing, execute_when_unlocked
from roundtable_store.errors import StoreError
from roundtable_store.sqlite_driver import Connection
from roundtable_store.statements import Compiled
from roundtable_store.store import Store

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
    made = create_async_engine(url, connect_args={"async_creator_fn": Connection}, **ENGINE_OPTIONS)

    @event.listens_for(made.sync_engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        cursor = connection.cursor()
        cursor.execute("PRAGMA synchronous=FULL")
        cursor.execute("PRAGMA foreign_keys=ON")
        # Every commit empties the readers' caches, so large ones would only take memory. The writer raises its own.
        cursor.execute("PRAGMA cache_size=-256")
        cursor.close()

    return made


async def is_tuned(db: AsyncConnection) -> bool:
    return (await db.exec_driver_sql("PRAGMA journal_mode")).scalar() == "wal"


async def begin_set_up(db: AsyncConnection) -> None:
    # Large pages waste less room around replies. The size can only be set before WAL.
    await execute_when_unlocked(db, "PRAGMA page_size=16384")
    await execute_when_unlocked(db, "PRAGMA journal_mode=WAL")
    await begin_writing(db)


async def prepare(store: Store) -> None:
    """Let the writer keep its connection, which cannot go stale, and share the compiled statements."""
    store.writer.keeps_connection = True
    store.writer.compiled = _COMPILED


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
