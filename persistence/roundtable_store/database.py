"""Opening a database: finding it, checking that it is ours, and bringing it up to date."""

import asyncio
import re
import threading
from os import PathLike, fspath
from typing import Protocol

from sqlalchemy import URL, Connection, inspect, make_url, select
from sqlalchemy.exc import ArgumentError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine
from sqlalchemy.schema import CreateTable

from roundtable_store import migrations
from roundtable_store.errors import StoreError, name_of, translate
from roundtable_store.feed import Feed, FileFeed, NotifyFeed
from roundtable_store.schema import REVISION, Base, version
from roundtable_store.store import Store

# Alembic keeps the migration in progress in module globals.
_MIGRATING = threading.Lock()


class Backend(Protocol):
    """What differs between databases when one is opened. The modules `sqlite` and `postgres` each provide it."""

    def checked(self, url: URL) -> URL: ...

    def engine(self, url: URL, *, create: bool) -> AsyncEngine: ...

    async def is_tuned(self, db: AsyncConnection) -> bool:
        """Whether the settings that it keeps for itself are as we need them."""

    async def begin_set_up(self, db: AsyncConnection) -> None:
        """Tune it, and begin a transaction for which other processes that would migrate must wait."""

    async def prepare(self, store: Store) -> None: ...


def database_url(target: str | PathLike[str]) -> URL:
    """The URL for a path or an SQLAlchemy URL."""
    name = fspath(target)
    if re.match(r"postgres[\w+]*:(?!//)|(\w+=\S* +)*password=", name):  # As a file's name, it would show a password.
        raise StoreError("Give PostgreSQL as a URL, such as postgresql://user@host/database.", "invalid_input")
    try:
        url = make_url(_with_hosts_in_query(name)) if "://" in name else URL.create("sqlite", database=name)
    except (ArgumentError, ValueError):
        raise StoreError("The database must be a file path or an SQLAlchemy URL.", "invalid_input") from None
    return _backend(url).checked(url)


async def open_store(url: URL, *, migrate: bool) -> Store:
    """Open or create the database. One that is not ours, or is newer than this code, is left untouched."""
    backend = _backend(url)
    engine = backend.engine(url, create=migrate)
    try:
        async with engine.connect() as db:
            revision = await db.run_sync(_revision)
            is_tuned = await backend.is_tuned(db)
        if revision != REVISION and not migrate:
            message = f"The database {name_of(url)} is not set up for this release. Open it once with migrate=True."
            raise StoreError(message, "unsupported_version")
        if migrate and (revision != REVISION or not is_tuned):
            await engine.dispose()  # Its connection knows the database as it was.
            await asyncio.to_thread(_set_up_alone, url)
        await backend.prepare(store := Store(engine))
    except BaseException as error:
        await engine.dispose()
        if isinstance(error, Exception) and (ours := translate(error, url)) is not error:
            raise ours from error
        raise
    return store


def open_feed(store: Store) -> Feed:
    engine = store.engine
    return FileFeed(str(engine.url.database)) if engine.dialect.name == "sqlite" else NotifyFeed(engine)


async def close_store(store: Store) -> None:
    await store.writer.close()
    await store.reader.drain()
    await store.engine.dispose()


def _with_hosts_in_query(name: str) -> str:
    """Move a list of hosts, as in postgresql://a:5432,b:5433/db, to where SQLAlchemy can read it."""
    host = r"(?:[\w.-]+|\[[\w:.]+\])(?::\d+)?"
    parts = re.fullmatch(rf"(postgres[\w+]*://(?:[^@/]*@)?)({host}(?:,{host})+)(/[^?@]*)?(?:\?(.*))?", name)
    if not parts:
        return name
    start, hosts, database, query = parts.groups("")
    return f"{start}{database or '/'}?host={hosts}&{query}".removesuffix("&")


def _backend(url: URL) -> Backend:
    name = url.get_backend_name()
    if name == "sqlite":
        from roundtable_store import sqlite

        return sqlite
    if name not in ("postgresql", "postgres"):
        raise StoreError(f"The database must be SQLite or PostgreSQL, not {name}.", "invalid_input")
    try:
        from roundtable_store import postgres
    except ImportError:
        raise StoreError("PostgreSQL needs asyncpg.", "missing_extra") from None
    return postgres


def _revision(db: Connection) -> str | None:
    """The stored format, or None if Roundtable has not been here."""
    tables = inspect(db).get_table_names()
    name = name_of(db.engine.url)
    if version.name not in tables:
        # A server's database may be shared with the application. A file with other tables is likely the wrong file.
        if tables and db.dialect.name == "sqlite":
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
    backend = _backend(url)
    engine = backend.engine(url, create=True)
    try:
        async with engine.connect() as db:
            # Processes that start together migrate in turn, and the later find no work.
            await backend.begin_set_up(db)
            await db.run_sync(_create_or_upgrade)
            await db.commit()
    finally:
        await engine.dispose()


def _create_or_upgrade(db: Connection) -> None:
    """A new database needs no migrations, and so is spared the time and memory that Alembic takes."""
    if inspect(db).has_table(version.name):
        migrations.upgrade(db)
        return
    for table in Base.metadata.sorted_tables:
        db.execute(CreateTable(table))
        # `create_all` makes them in any order, and SQLite chooses between equally good ones by that.
        for index in sorted(table.indexes, key=lambda index: str(index.name)):
            index.create(db)
    db.execute(version.insert().values(version_num=REVISION))
