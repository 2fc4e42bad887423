"""Ageing a database: making 100,000 real runs would take too long, so one ended run is copied in SQL."""

from sqlalchemy import BigInteger, Insert, Table, Text, cast, literal, select, true

from roundtable_store.database import close_store, database_url, open_store
from roundtable_store.schema import ended_counts, pauses, runs, sessions


async def multiply(db: str, total: int) -> None:
    """The database holds one ended run. Its session and its pause are copied with it, its events and journal not."""
    store = await open_store(database_url(db), migrate=False)
    try:
        async with store.engine.begin() as connection:
            for table in (sessions, runs, pauses):
                await connection.execute(_copies(table, total - 1))
            await connection.execute(ended_counts.update().values(runs=total))
            if connection.dialect.name == "postgresql":
                await connection.exec_driver_sql("ANALYZE")  # Or autovacuum would, in the middle of a measurement.
    finally:
        await close_store(store)


def _copies(table: Table, count: int) -> Insert:
    numbers = select(cast(literal(1), BigInteger).label("n")).cte(recursive=True)
    numbers = numbers.union_all(select(numbers.c.n + 1).where(numbers.c.n < count))
    own = dict.fromkeys(("pk", "session_pk", "run_pk"), numbers.c.n) | {"id": cast(numbers.c.n, Text) + "-copy"}
    copied = select(*(own.get(column.name, column) for column in table.c)).select_from(table.join(numbers, true()))
    return table.insert().from_select(list(table.c), copied)
