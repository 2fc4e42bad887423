"""The workload on DBOS: a workflow whose model calls are steps, on SQLite in WAL mode."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

from dbos import DBOS
from workload import SEATS, InstantModel, Launch, measure


@asynccontextmanager
async def side(db: Path, rounds: int, model: InstantModel, setting: str | None) -> AsyncIterator[Launch]:
    with closing(sqlite3.connect(db)) as connection:
        connection.execute("PRAGMA journal_mode=WAL")
    DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{db}", "log_level": "ERROR"})

    @DBOS.step()
    async def ask(agent: str, earlier: list[str]) -> str:
        return await model.ask(agent, earlier)

    @DBOS.workflow()
    async def panel(task: str) -> None:
        replies: list[str] = []
        for _ in range(rounds):
            replies.append(await ask("manager", replies))
            replies += await asyncio.gather(*(ask(seat, replies) for seat in SEATS))
        await ask("chair", replies)

    await asyncio.to_thread(DBOS.launch)
    try:
        yield panel
    finally:
        DBOS.destroy()


if __name__ == "__main__":
    measure(side)
