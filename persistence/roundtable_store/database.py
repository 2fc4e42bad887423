"""Opening a database: finding it, checking that it is ours, and bringing it up to date."""

import asyncio
import json
import threading
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, event, inspect, make_url, select
from sqlalchemy.exc import ArgumentError, SQLAlchemyError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from roundtable_store import migrations
from roundtable_store.dialects import begin_writing, in_turn
from roundtable_store.errors import StoreError, translate
from roundtable_store.schema import REVISION, version
from roundtable_store.store import Store

# Alembic keeps the migration in progress in module globals.
_MIGRATING = threading.Lock()


def database_url(target: str | PathLike[str]) -> URL:
    """The URL for a path or an SQLAlchemy URL."""
    name = fspath(target)
    try:
        url = make_url(name) if "://" in name else URL.create("sqlite", database=name)
    except (ArgumentError, ValueError):
        raise StoreError("The database must be a file path or an SQLAlchemy URL.", "invalid_input") from None
    if url.get_backend_name() != "sqlite":
        raise StoreError(f"Only SQLite is supported, not {url.get_backend_name()}.", "invalid_input")
    if not url.database or url.database == ":memory:":
        raise StoreError("The database must be a file, so that runs outlive the process.", "invalid_input")
    if url.query:
        raise StoreError("A SQLite URL takes no options, since Roundtable sets its own.", "invalid_input")
    try:
        path = Path(url.database).expanduser().resolve()
    except (RuntimeError, OSError, ValueError) as error:
        raise StoreError(f"Cannot use {url.database!r} as the database: {error}", "invalid_input") from None
    return url.set(drivername="sqlite+aiosqlite", database=str(path))


async def open_store(url: URL, *, migrate: bool) -> Store:
    """Open or create the database. A file that is not ours, or is newer than this code, is left untouched."""
    _check_file(Path(str(url.database)), create=migrate)
    engine = _engine(url)
    try:
        async with engine.connect() as db:
            revision = await db.run_sync(_revision)
            in_wal = (await db.exec_driver_sql("PRAGMA journal_mode")).scalar() == "wal"
        if revision != REVISION and not migrate:
            message = f"The database {url.database} is not set up for this release. Open it once with migrate=True."
            raise StoreError(message, "unsupported_version")
        if migrate and (revision != REVISION or not in_wal):
            await engine.dispose()  # Its connection knows the file as it was.
            await asyncio.to_thread(_set_up_alone, url)
    except BaseException as error:
        await engine.dispose()
        if isinstance(error, SQLAlchemyError):
            raise translate(error, url.database) from error
        raise
    return Store(engine)


async def close_store(store: Store) -> None:
    await store.writer.drain()
    await store.reader.drain()
    await store.engine.dispose()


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


def _engine(url: URL) -> AsyncEngine:
    engine = create_async_engine(
        url,
        json_serializer=json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode,
        hide_parameters=True,
        pool_size=8,
        max_overflow=0,
        pool_timeout=None,
    )

    @event.listens_for(engine.sync_engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        cursor = connection.cursor()
        cursor.execute("PRAGMA synchronous=FULL")
        cursor.execute("PRAGMA foreign_keys=ON")
        cursor.close()

    return engine


def _revision(db: Connection) -> str | None:
    """The stored format, or None for an empty database."""
    tables, name = inspect(db).get_table_names(), db.engine.url.database
    if version.name not in tables:
        if tables:
            raise StoreError(f"{name} is not a Roundtable database: it holds other tables. Choose another path.")
        return None
    revision: str | None = db.scalar(select(version.c.version_num))
    if revision != REVISION and revision not in migrations.known_revisions():
        message = f"The database {name} has the format {revision}, from a newer release. Upgrade Roundtable."
        raise StoreError(message, "unsupported_version")
    return revision


def _set_up_alone(url: URL) -> None:
    with _MIGRATING:
        asyncio.run(_set_up(url))


async def _set_up(url: URL) -> None:
    engine = _engine(url)
    try:
        async with engine.connect() as db:
            # Large pages waste less room around replies. The size can only be set before WAL.
            await in_turn(db, "PRAGMA page_size=16384")
            await in_turn(db, "PRAGMA journal_mode=WAL")
            # Under the write lock, processes that start together migrate in turn, and the later find no work.
            await begin_writing(db)
            await db.run_sync(migrations.upgrade)
            await db.commit()
    finally:
        await engine.dispose()
