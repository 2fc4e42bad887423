"""One measurement of steps on one side: 400 flows of ten steps in a row, 200 at once. A step returns 200 bytes."""

import asyncio
import json
import sqlite3
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

from workload import WARM_UP_RUNS, Launch

FLOWS = 400
STEPS = 10
AT_ONCE = 200

made = 0


async def work(text: str, number: int) -> str:
    global made
    made += 1
    return f"{number} {text}".ljust(200)[:200]


@asynccontextmanager
async def on_roundtable(db: Path) -> AsyncIterator[Launch]:
    from roundtable import FlowContext, Roundtable, flow

    @flow
    async def job(ctx: FlowContext, text: str) -> str:
        for number in range(STEPS):
            text = await ctx.step(f"step-{number}", work, text, number)
        return text

    async with Roundtable(db) as rt:
        yield lambda text: rt.run(job, text)


@asynccontextmanager
async def on_langgraph(db: Path) -> AsyncIterator[Launch]:
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.func import entrypoint, task

    step = task(work)
    async with AsyncSqliteSaver.from_conn_string(str(db)) as saver:
        await saver.setup()
        await saver.conn.execute("PRAGMA synchronous=FULL")

        @entrypoint(checkpointer=saver)
        async def job(text: str) -> str:
            for number in range(STEPS):
                text = await step(text, number)
            return text

        yield lambda text: job.ainvoke(text, {"configurable": {"thread_id": text}})


@asynccontextmanager
async def on_dbos(db: Path) -> AsyncIterator[Launch]:
    from dbos import DBOS

    with closing(sqlite3.connect(db)) as connection:
        connection.execute("PRAGMA journal_mode=WAL")
    DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{db}", "log_level": "ERROR"})
    step = DBOS.step()(work)

    @DBOS.workflow()
    async def job(text: str) -> str:
        for number in range(STEPS):
            text = await step(text, number)
        return text

    await asyncio.to_thread(DBOS.launch)
    try:
        yield job
    finally:
        DBOS.destroy()


SIDES = {"Roundtable": on_roundtable, "LangGraph": on_langgraph, "DBOS": on_dbos}


async def measure(side: str, db: Path) -> dict[str, float]:
    """Microseconds for each step, with the start and the end of its flow shared among the ten."""
    numbers = iter(range(FLOWS))
    async with SIDES[side](db) as launch:

        async def worker() -> None:
            for number in numbers:
                await launch(f"Task {number}")

        for number in range(WARM_UP_RUNS):
            await launch(f"Warming up {number}")
        clocks = {"cpu": time.process_time, "wall": time.perf_counter}
        began = {name: clock() for name, clock in clocks.items()}
        await asyncio.gather(*(worker() for _ in range(AT_ONCE)))
        figures = {name: (clock() - began[name]) / (FLOWS * STEPS) * 1e6 for name, clock in clocks.items()}
    if made != (WARM_UP_RUNS + FLOWS) * STEPS:
        raise SystemExit(f"The side made {made} steps, which is not the workload.")
    return figures


if __name__ == "__main__":
    # Not in the system's temporary folder, which may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=Path(__file__).parent) as folder:
        print(json.dumps(asyncio.run(measure(sys.argv[1], Path(folder, "bench.db")))))
