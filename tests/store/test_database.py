import asyncio
import ctypes
import os
import re
import resource
import signal
import sqlite3
from contextlib import closing
from functools import partial

import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from roundtable import Roundtable
from roundtable_store import Base, migrations
from roundtable_store.database import close_store, database_url, open_store
from roundtable_store.schema import REVISION
from tests.support.databases import execute
from tests.support.panel import Panel, refused, says, table
from tests.support.processes import CONTEXT, exit_code, spawn

pytestmark = pytest.mark.databases("sqlite")


def definitions(path):
    with closing(sqlite3.connect(path)) as connection:
        rows = connection.execute("SELECT name, sql FROM sqlite_master WHERE sql NOT NULL AND name != 'rt_version'")
        # A column that a migration adds is on the line of the one before it.
        return {name: sorted(filter(None, map(str.strip, re.split(r"[,\n]", sql)))) for name, sql in rows}


async def test_migrations_equal_the_models(open_rt, db, tmp_path):
    await open_rt()
    paths = (tmp_path / "migrated.db", tmp_path / "created.db")
    migrated, created = (sqlalchemy.create_engine(f"sqlite:///{path}") for path in paths)
    with migrated.begin() as connection:
        migrations.upgrade(connection)
        context = MigrationContext.configure(connection, opts={"version_table": "rt_version"})
        differences = compare_metadata(context, Base.metadata)
    Base.metadata.create_all(created)
    migrated.dispose()
    created.dispose()
    assert [change for change in differences if "rt_version" not in str(change)] == []
    assert definitions(db) == definitions(paths[0]) == definitions(paths[1])
    assert migrations.known_revisions()[0] == REVISION


async def test_the_database_is_durable(db):
    store = await open_store(database_url(db), migrate=True)
    async with store.engine.connect() as connection:
        names = ("journal_mode", "synchronous", "page_size", "foreign_keys")
        values = [(await connection.exec_driver_sql(f"PRAGMA {name}")).scalar() for name in names]
    await close_store(store)
    assert values == ["wal", 2, 16384, 1]


async def start_together(db, barrier):
    barrier.wait()
    async with Roundtable(db, models={"main": Panel()}) as rt:
        runs = await asyncio.gather(*(rt.run(table(), "Go") for _ in range(10)))
    assert {run.status for run in runs} == {"succeeded"}


@pytest.mark.databases("sqlite", "postgres")
async def test_processes_can_create_and_use_one_database_at_once(blank_db):
    sql = partial(execute, blank_db)
    barrier = CONTEXT.Barrier(6)
    processes = [spawn(start_together, blank_db, barrier) for _ in range(6)]
    assert [await exit_code(process) for process in processes] == [0] * 6
    assert sql("SELECT count(*) FROM rt_runs") == [(60,)]
    assert sql("SELECT * FROM rt_version") == [(REVISION,)]


async def test_one_process_can_create_several_databases_at_once(tmp_path):
    async def use(name):
        async with Roundtable(tmp_path / name / "runs.db") as rt:
            return await rt.runs()

    assert await asyncio.gather(*map(use, ["a", "a", "b", "100% ?#中"])) == [[]] * 4


async def test_a_url_and_a_path_name_the_same_database(open_rt, db):
    run = await (await open_rt()).start(table(), "Go")
    for url in (f"sqlite:///{db}", f"sqlite+aiosqlite:///{db}"):
        async with Roundtable(url, migrate=False) as rt:
            assert await rt.get(run.id) == run


@pytest.mark.parametrize("content", [b"x", b"my notes\n", b"a,b\n" * 5000])
async def test_a_file_that_is_no_database_is_refused_and_left_alone(open_rt, db, content):
    db.write_bytes(content)
    with refused("storage_error", "not a Roundtable database"):
        await open_rt()
    assert db.read_bytes() == content


async def test_another_programs_database_is_refused_and_left_alone(open_rt, db, sql):
    sql("CREATE TABLE customers (name)")
    before = db.read_bytes()
    with refused("storage_error", "not a Roundtable database"):
        await open_rt()
    assert db.read_bytes() == before


async def test_a_newer_format_is_refused_and_left_alone(open_rt, db, sql):
    await (await open_rt()).close()
    sql("UPDATE rt_version SET version_num = '9999'")
    before = db.read_bytes()
    with refused("unsupported_version", "newer release"):
        await open_rt()
    assert db.read_bytes() == before


async def test_without_migrate_nothing_is_created(open_rt, db):
    with refused("not_found", "no database"):
        await open_rt(migrate=False)
    assert not db.exists()


@pytest.mark.parametrize(
    "target",
    [
        ":memory:",
        "",
        "sqlite://",
        "~no-such-user/runs.db",
        "sqlite:///a.db?timeout=x",
        "mysql://me:secret@localhost/db",
    ],
)
async def test_what_cannot_keep_runs_is_refused(target):
    with refused("invalid_input", "^(?!.*secret)"):
        await Roundtable(target).runs()


async def test_a_folder_is_refused(tmp_path):
    with refused("storage_error", "is a folder"):
        await Roundtable(tmp_path).runs()


async def write_in_read_only_folder(folder):
    if os.geteuid() == 0:
        # Root ignores permissions. Dropping this process's capabilities makes it obey them.
        assert ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()) == 0
    for path in (folder / "new.db", folder / "deeper" / "new.db", folder / "runs.db"):
        with refused("storage_error", "read-only"):
            async with Roundtable(path) as rt:
                await rt.start(table(), "Go")


async def test_a_read_only_folder_is_named_as_the_cause(open_rt, tmp_path):
    await (await open_rt()).close()
    tmp_path.chmod(0o555)
    try:
        assert await exit_code(spawn(write_in_read_only_folder, tmp_path)) == 0
    finally:
        tmp_path.chmod(0o755)


async def run_out_of_disk(db):
    def fill_disk(request):
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        return says("yes")

    async with Roundtable(db, models={"main": Panel(chair=fill_disk)}) as rt:
        with refused("disk_full", "full"):
            await rt.run(table(), "Go")


async def test_a_disk_that_refuses_writes_loses_only_the_call_in_flight(open_rt, db):
    assert await exit_code(spawn(run_out_of_disk, db)) == 0
    rt = await open_rt(panel := Panel())
    (run,) = await rt.runs()
    assert (await rt.resume(run.id)).status == "succeeded"
    assert panel.calls == {"chair": 1}


async def test_the_same_process_goes_on_once_a_full_database_has_room(open_rt, sql):
    rt = await open_rt(panel := Panel(chair=says("yes", "long " * 100_000)))
    store, pages = rt._engine.services.store, [sql("PRAGMA page_count")[0][0] + 10]

    @sqlalchemy.event.listens_for(store.engine.sync_engine, "checkout")
    def limit(connection, *_):
        connection.cursor().execute(f"PRAGMA max_page_count={pages[0]}")

    with refused("disk_full", "the disk is full"):
        await rt.run(table(), "Go")
    pages[0] = 1_000_000
    await store.writer.write(lambda tx: tx.fetch(sqlalchemy.text("PRAGMA max_page_count=1000000")))
    (run,) = await rt.runs()
    assert (await rt.wait(run.id)).status == "succeeded"
    assert panel.calls == {"manager": 1, "ann": 1, "bob": 1, "cy": 1, "chair": 2}
