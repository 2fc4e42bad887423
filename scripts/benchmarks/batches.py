"""How a batch scales with its rows, and how close it comes to the time that its model calls alone would take."""

import asyncio
import csv
import json
import math
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from workload import SEATS, InstantModel

from roundtable import Roundtable, Table
from roundtable.models import ModelRequest
from roundtable.testing import FunctionModel

AT_ONCE = 64
# The manager, then the seats together, then the chair.
CALLS_IN_TURN = 3
CASES = {"1,000 rows": (1000, 0.0), "10,000 rows": (10_000, 0.0), "2,048 rows, 200 ms a call": (2048, 0.2)}


async def work(folder: Path, rows: int, delay: float) -> float:
    model = InstantModel()

    async def reply(request: ModelRequest) -> str:
        await asyncio.sleep(delay)
        return model.reply(request.agent_id)

    with (folder / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [["id", "task"], *([n, f"What is the answer to question {n}?"] for n in range(rows))]
        )
    table = Table(model="m", vote="number", max_rounds=1, seats=[{"id": seat} for seat in SEATS])
    async with Roundtable(folder / "bench.db", models={"m": FunctionModel(reply)}) as rt:
        began = time.perf_counter()
        summary = await rt.batch(folder / "in.csv", table, out=folder / "out.csv", concurrency=AT_ONCE)
        assert summary.succeeded == rows, summary
        return time.perf_counter() - began


def measure(rows: int, delay: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        seconds = asyncio.run(work(Path(folder), rows, delay))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps([seconds, peak]))


def main(repeats: int) -> None:
    print("| Case | Seconds | Over the ideal | Peak memory |\n| --- | --- | --- | --- |")
    for title, (rows, delay) in CASES.items():
        command = [sys.executable, __file__, str(rows), str(delay)]
        trials = [json.loads(subprocess.check_output(command)) for _ in range(repeats)]
        seconds, peak = (median(figures) for figures in zip(*trials, strict=True))
        ideal = math.ceil(rows / AT_ONCE) * CALLS_IN_TURN * delay
        over = f"{seconds / ideal - 1:.0%}" if ideal else ""
        print(f"| {title} | {seconds:.1f} | {over} | {peak:.0f} MB |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        measure(int(sys.argv[1]), float(sys.argv[2]))
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 3)
