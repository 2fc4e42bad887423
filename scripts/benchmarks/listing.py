"""How long a server takes to sort, filter and offer the rows of a long batch."""

import asyncio
import random
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from statistics import median

import httpx2

from roundtable import Roundtable, Table
from roundtable.models import ModelRequest
from roundtable.server import create_app
from roundtable.server.serving import serving
from roundtable.testing import FunctionModel

REPEATS = 5
QUERIES = {
    "A page, the least sure first": {},
    "A page, sorted by a column of text": {"sort": "task"},
    "A search within a filter": {"search": "question 77", "show": "disputed"},
}


def reply(request: ModelRequest) -> str:
    return f"These are my reasons.\nANSWER: {random.choice(['yes', 'yes', 'no'])}"


async def report(title: str, call: Callable[[], Awaitable[httpx2.Response]], repeats: int = REPEATS) -> None:
    """Print the median time on the clock, and that of the processor, which other programs do not stretch."""
    trials = []
    for _ in range(repeats):
        began = time.perf_counter(), time.process_time()
        (await call()).raise_for_status()
        trials.append((time.perf_counter() - began[0], time.process_time() - began[1]))
    clock, processor = (median(figures) * 1000 for figures in zip(*trials, strict=True))
    print(f"| {title} | {clock:,.0f} | {processor:,.0f} |", flush=True)


async def measure(http: httpx2.AsyncClient) -> None:
    print("| Request | Milliseconds | Of the processor |\n| --- | --- | --- |")
    await report("The first page after the server starts", lambda: http.get("listing"), 1)
    for title, query in QUERIES.items():
        await report(title, lambda query=query: http.get("listing", params=query))  # type: ignore[misc]
    await report("The next ten rows to review", lambda: http.post("to-review", json={"order": "least_sure"}))
    runs = (await http.post("to-review")).json()["runs"]

    async def review_and_list() -> httpx2.Response:
        await http.post(http.base_url.join(f"/v1/runs/{runs.pop()['id']}/review"))
        return await http.get("listing")

    await report("A review, and the page after it", review_and_list)
    await report("All rows as JSON, for comparison", lambda: http.get("rows"), 1)


async def main(db: Path, count: int) -> None:
    seats = [{"id": seat} for seat in ("ann", "bob", "cy")]
    table = Table(model="m", vote=["yes", "no"], routing=False, max_rounds=1, seats=seats)
    rows = [{"id": number, "task": f"What is the answer to question {number}?"} for number in range(count)]
    async with Roundtable(db, models={"m": FunctionModel(reply)}) as rt:
        await rt.batch(rows, table, name="long", concurrency=64)
        headers = {"Authorization": f"Bearer {(await rt.create_key('local')).key}"}
        async with (
            serving(create_app(rt, worker=False), "127.0.0.1", 0) as url,
            httpx2.AsyncClient(base_url=f"{url}/v1/batches/long/", headers=headers, timeout=600) as http,
        ):
            await measure(http)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder) / "bench.db", int(sys.argv[1]) if sys.argv[1:] else 20_000))
