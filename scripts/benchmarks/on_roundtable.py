"""The workload on Roundtable, through the same calls that users make."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from workload import SEATS, InstantModel, Launch, measure

from roundtable import Roundtable, Table
from roundtable.models import ModelRequest
from roundtable.testing import FunctionModel


@asynccontextmanager
async def side(db: Path, rounds: int, model: InstantModel, setting: str | None) -> AsyncIterator[Launch]:
    async def reply(request: ModelRequest) -> str:
        return await model.ask(request.agent_id, ())

    served = {"m": {"model": "m", "base_url": model.url, "max_concurrency": 2000}} if model.url else {}
    table = Table(model="m", models=served, vote="number", max_rounds=rounds, seats=[{"id": seat} for seat in SEATS])
    limit = {} if setting == "limited" else {"max_concurrent_runs": 1000}
    async with Roundtable(db, models={} if served else {"m": FunctionModel(reply)}, **limit) as rt:

        async def launch(task: str) -> None:
            run = await rt.run(table, task)
            assert run.status == "succeeded", run.error

        yield launch


if __name__ == "__main__":
    measure(side)
