"""How soon an idle worker starts a run, what it costs meanwhile, and whether ended runs slow the queue."""

import argparse
import asyncio
import random
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import pairwise
from pathlib import Path
from statistics import median, quantiles

import asyncpg
from ended_runs import multiply
from run_cost import cost_of_a_run

from roundtable import Roundtable, Run, Table
from roundtable.models import ModelRequest
from roundtable.testing import FunctionModel
from scripts.servers import NotInstalledError, Postgres

SIZES = (1000, 100_000)
WAITING = 100
BACKLOG = 20
IDLE_SECONDS = 10
TABLE = Table(model="m", seats=[{"id": "ann"}])


def reply(request: ModelRequest) -> dict[str, str]:
    """The manager asks back about a vague task, and otherwise answers alone."""
    text = request.messages[-1].content
    if "Vague" in text and "<clarification>" not in text:
        return {"decision": "clarification", "question": "Which year?"}
    return {"decision": "direct", "answer": "Yes."}


async def be_worker(db: str) -> None:
    """Prints the time of each model call, on a clock that processes share, and its CPU time for each line it reads."""

    def timed(request: ModelRequest) -> dict[str, str]:
        print(time.monotonic(), flush=True)
        return reply(request)

    async with Roundtable(db, models={"m": FunctionModel(timed)}) as rt:
        working = asyncio.create_task(rt.work(concurrency=1))
        while await asyncio.to_thread(sys.stdin.readline):
            print(time.process_time(), flush=True)
    await working


class Site:
    """A database with a worker in another process, and the milliseconds measured on it."""

    def __init__(self, rt: Roundtable, worker: asyncio.subprocess.Process) -> None:
        self.rt, self.worker = rt, worker
        self.samples = defaultdict[str, list[float]](list)

    async def sample(self) -> None:
        began = await _after_a_lull()
        run = await self.rt.start(TABLE, "Vague")
        self._note("From a launch to the first call", await self._heard() - began)
        run = await self.rt.wait(run.id)
        began = await _after_a_lull()
        await self.rt.answer(run.pauses[0].id, "2026")
        self._note("From an answer to the next call", await self._heard() - began)
        await self.rt.wait(run.id)
        await self._time("Queue status", self.rt.queue())
        await self._time(f"An inbox of {WAITING} questions", self.rt.inbox())

    async def clear_backlog(self) -> None:
        runs: list[Run] = await asyncio.gather(*(self.rt.start(TABLE, "Plain") for _ in range(BACKLOG)))
        for earlier, later in pairwise([await self._heard() for _ in runs]):
            self._note("Ending a run and claiming the next", later - earlier)
        for run in runs:
            await self.rt.wait(run.id)

    async def idle_share(self) -> float:
        before = await self._cpu_seconds()
        await asyncio.sleep(IDLE_SECONDS)
        return (await self._cpu_seconds() - before) / IDLE_SECONDS

    async def _cpu_seconds(self) -> float:
        assert self.worker.stdin
        self.worker.stdin.write(b"\n")
        return await self._heard()

    async def _heard(self) -> float:
        assert self.worker.stdout
        return float(await self.worker.stdout.readline())

    async def _time(self, figure: str, call: Awaitable[object]) -> None:
        began = time.monotonic()
        await call
        self._note(figure, time.monotonic() - began)

    def _note(self, figure: str, seconds: float) -> None:
        self.samples[figure].append(seconds * 1000)


async def _after_a_lull() -> float:
    """Of no fixed length, so that it cannot fall in step with the worker's polling."""
    await asyncio.sleep(random.uniform(0.05, 0.1))
    return time.monotonic()


@asynccontextmanager
async def site(db: str, ended: int) -> AsyncIterator[Site]:
    async with Roundtable(db, models={"m": FunctionModel(reply)}) as rt:
        run = await rt.run(TABLE, "Vague")
        await rt.answer(run.pauses[0].id, "2026")
        await rt.wait(run.id)
        await multiply(db, ended)
        await asyncio.gather(*(rt.run(TABLE, "Vague") for _ in range(WAITING)))
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    worker = await asyncio.create_subprocess_exec(sys.executable, __file__, "--worker", db, **pipes)
    try:
        async with Roundtable(db, drive=False) as rt:
            await Site(rt, worker).sample()  # To warm up.
            yield Site(rt, worker)
    finally:
        await worker.communicate(b"")


async def measure(name: str, dbs: list[str], samples: int) -> None:
    async with AsyncExitStack() as stack:
        sites = [await stack.enter_async_context(site(db, size)) for db, size in zip(dbs, SIZES, strict=True)]
        for number in range(samples):
            for one in sites:  # In turn, so that the machine's moods hit both alike.
                await one.sample()
                if number % 10 == 0:
                    await one.clear_backlog()
        idle = await asyncio.gather(*(one.idle_share() for one in sites))
    print(f"\n| {name} | " + " | ".join(f"{size:,} ended runs" for size in SIZES) + " |\n| --- | --- | --- |")
    for figure in sites[0].samples:
        print(f"| {figure} | " + " | ".join(_spread(one.samples[figure]) for one in sites) + " |")
    print("| An idle worker's share of one core | " + " | ".join(f"{share:.1%}" for share in idle) + " |", flush=True)


def _spread(samples: list[float]) -> str:
    return f"{median(samples):.1f} ({quantiles(samples, n=10)[-1]:.1f})"


async def new_database(server: Postgres, name: str) -> str:
    connection = await asyncpg.connect(server.url())
    await connection.execute(f"CREATE DATABASE {name}")
    await connection.close()
    return server.url(name)


async def main(samples: int) -> None:
    print("Milliseconds: the median, and the 90th percentile in brackets.")
    with tempfile.TemporaryDirectory() as folder:
        await measure("SQLite", [str(Path(folder, f"{size}.db")) for size in SIZES], samples)
        print(f"\nOne run: {await cost_of_a_run(str(Path(folder, 'cost.db')))}")
    try:
        server = Postgres()
    except NotInstalledError as error:
        raise SystemExit(str(error)) from None
    with server:
        await measure("PostgreSQL", [await new_database(server, f"ended_{size}") for size in SIZES], samples)
        print(f"\nOne run: {await cost_of_a_run(await new_database(server, 'cost'))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("scripts/benchmark queue", description=__doc__)
    parser.add_argument("--samples", type=int, default=50, help="for each figure (default: 50)")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.samples < 2:
        parser.error("--samples must be 2 or more")
    asyncio.run(be_worker(arguments.worker) if arguments.worker else main(arguments.samples))
