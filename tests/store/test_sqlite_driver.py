"""The connection that spares hops to SQLite's thread."""

import asyncio

from roundtable_store.sqlite_driver import Connection


async def test_a_rollback_ends_a_transaction_whose_beginner_was_cancelled(tmp_path):
    path = str(tmp_path / "a.db")
    async with Connection(path) as other, Connection(path, timeout=60) as db:
        await other.execute_fetchall("BEGIN IMMEDIATE")
        beginning = asyncio.create_task(db.cursor().execute("BEGIN IMMEDIATE"))
        await asyncio.sleep(0)
        beginning.cancel()
        await asyncio.gather(db.rollback(), other.rollback())
        await db.execute_fetchall("SELECT 1")
        assert not db.in_transaction
