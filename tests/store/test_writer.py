import asyncio
import sqlite3

import pytest
from sqlalchemy import event

from roundtable_store import StoreError
from roundtable_store.database import close_store, database_url, open_store
from roundtable_store.errors import LeaseLostError
from roundtable_store.journal import Entry
from roundtable_store.writer import Lease
from tests.support.panel import table


@pytest.fixture
async def store(db):
    store = await open_store(database_url(db), migrate=True)
    yield store
    await close_store(store)


@pytest.fixture
async def leases(store, open_rt, sql):
    """Three runs, each owned under token 1."""
    rt = await open_rt()
    for _ in range(3):
        await rt.start(table(), "Go")
    sql("UPDATE rt_runs SET status = 'running', token = 1")
    return [Lease(pk, 1) for (pk,) in sql("SELECT pk FROM rt_runs")]


def noting(store, key):
    async def change(tx, run):
        store.journal.add(tx, run, Entry(key, "reply", "text", {}))
        store.events.add(tx, run, "noted")

    return change


def keys(sql):
    return sorted(key for (key,) in sql("SELECT key FROM rt_journal"))


async def test_writes_that_come_together_share_one_commit(store, leases, sql):
    commits = []
    store.writer.listeners.append(commits.append)
    await asyncio.gather(
        *(store.writer.write_owned(lease, noting(store, f"k{n}")) for lease in leases for n in range(5))
    )
    assert (len(commits), len(keys(sql))) == (1, 15)
    assert sql("SELECT count(*), max(seq) FROM rt_events GROUP BY session_pk") == [(6, 6)] * 3


async def test_a_write_that_the_database_rejects_fails_alone(store, leases, sql):
    await store.writer.write_owned(leases[1], noting(store, "taken"))
    writes = [
        store.writer.write_owned(*pair)
        for pair in zip(leases, [noting(store, k) for k in ("a", "taken", "c")], strict=True)
    ]
    outcomes = await asyncio.gather(*writes, return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [type(None), StoreError, type(None)]
    assert keys(sql) == ["a", "c", "taken"]


async def test_a_write_that_raises_halfway_leaves_nothing(store, leases, sql):
    async def half(tx, run):
        await noting(store, "half")(tx, run)
        raise ValueError("oops")

    bad, good = (store.writer.write_owned(leases[0], half), store.writer.write_owned(leases[1], noting(store, "whole")))
    with pytest.raises(ValueError, match="oops"):
        await bad
    await good
    assert keys(sql) == ["whole"]


async def test_after_one_failed_write_a_runs_later_ones_fail_too(store, leases, sql):
    await store.writer.write_owned(leases[0], noting(store, "taken"))
    store.writer.post(leases[0], noting(store, "taken"))
    for key in ("in the same commit", "in a later one"):
        with pytest.raises(StoreError, match=r"(?i)unique"):
            await store.writer.write_owned(leases[0], noting(store, key))
    assert keys(sql) == ["taken"]


async def test_a_write_sees_a_token_raised_earlier_in_its_own_commit(store, leases, sql):
    async def take_over(tx, run):
        run.token += 1

    first = store.writer.write_owned(leases[0], noting(store, "before"))
    takeover = store.writer.write_run(leases[0].run_pk, take_over)
    with pytest.raises(LeaseLostError):
        await store.writer.write_owned(leases[0], noting(store, "after"))
    await asyncio.gather(first, takeover)
    assert keys(sql) == ["before"]


async def test_a_cancelled_caller_does_not_withdraw_its_write(store, leases, sql):
    store.writer.write_owned(leases[0], noting(store, "paid")).cancel()
    await store.writer.drain()
    assert keys(sql) == ["paid"]


@pytest.mark.databases("sqlite")
async def test_a_writer_waits_its_turn_for_longer_than_the_driver_would(store, leases, db, sql):
    refusals = asyncio.Event()
    event.listen(store.engine.sync_engine, "handle_error", lambda _: refusals.set())
    async with store.engine.connect() as connection:
        await connection.exec_driver_sql("PRAGMA busy_timeout=1")
    other = sqlite3.connect(db)
    other.execute("BEGIN IMMEDIATE")
    write = store.writer.write_owned(leases[0], noting(store, "patient"))
    await refusals.wait()
    other.close()
    await write
    assert keys(sql) == ["patient"]
