"""What one run asks of a worker and its database. Runs go one at a time, so that they share no commits."""

import asyncio
import time
from pathlib import Path

import asyncpg
from workload import SEATS, InstantModel

from roundtable import Roundtable, Table
from roundtable.testing import FunctionModel

RUNS = 200
TABLE = Table(model="m", vote="number", max_rounds=1, seats=[{"id": seat} for seat in SEATS])


async def cost_of_a_run(db: str) -> str:
    model = InstantModel()
    models = {"m": FunctionModel(lambda request: model.reply(request.agent_id))}
    async with Roundtable(db, models=models) as rt:
        await rt.run(TABLE, "To warm up")
    size = await _bytes_in(db)
    async with Roundtable(db, models=models) as rt, Roundtable(db, drive=False) as web:
        began = time.process_time()
        for number in range(RUNS):
            last = await web.start(TABLE, f"Question {number}")
        working = asyncio.create_task(rt.work(concurrency=1))
        assert (await web.wait(last.id)).status == "succeeded"
        cpu = time.process_time() - began
        commits = sum(one._engine.services.store.writer._commits for one in (rt, web) if one._engine.is_open)
    await working
    size = await _bytes_in(db) - size
    return f"{cpu / RUNS * 1000:.0f} ms of CPU, {commits / RUNS:.1f} commits, {size / RUNS / 1000:.0f} kB"


async def _bytes_in(db: str) -> int:
    if "://" not in db:
        return (await asyncio.to_thread(Path(db).stat)).st_size
    connection = await asyncpg.connect(db)
    try:
        return int(await connection.fetchval("SELECT pg_database_size(current_database())"))
    finally:
        await connection.close()
