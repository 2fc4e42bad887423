"""What it costs a batch with many shared documents when each row also has a file of its own.

    python scripts/benchmarks/own_sources.py [DOCUMENTS]

The exit status is 1 if that takes 1.3 times the CPU or more.
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

from indexing import pages

from roundtable import Roundtable, Table
from roundtable.testing import FunctionModel

ROWS = 30
TARGET = 1.3
DISPATCH = '{"decision": "dispatch", "reason": "It takes thought."}'


async def cpu_seconds(
    folder: Path, name: str, rows: list[dict[str, str]], source_column: str | None, shared: str | Path
) -> float:
    table = Table(model="main", seats=[{"id": "ann"}])
    model = FunctionModel(lambda request: DISPATCH if request.agent_id == "manager" else "Yes.\nANSWER: yes")
    began = time.process_time()
    async with Roundtable(folder / f"{name}.db", models={"main": model}) as rt:
        out = folder / f"{name}.csv"
        summary = await rt.batch(rows, table, out=out, sources=shared, source_column=source_column)
    assert summary.succeeded == len(rows), summary
    return time.process_time() - began


async def main(documents: int) -> bool:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "shared").mkdir()
        rows = []
        for number, text in enumerate(pages(documents + ROWS)):
            path = folder / f"{number}.txt" if number < ROWS else folder / "shared" / f"{number}.txt"
            path.write_text(text, encoding="utf-8")
            if number < ROWS:
                rows.append({"task": text[:80], "file": str(path)})
        await cpu_seconds(folder, "warm-up", rows[:1], None, shared=rows[0]["file"])
        shared = await cpu_seconds(folder, "shared", rows, None, folder / "shared")
        own = await cpu_seconds(folder, "own", rows, "file", folder / "shared")
    print(f"{documents:,} documents: {shared:.1f} s shared only, {own:.1f} s with own files, {own / shared:.2f} times")
    return own < TARGET * shared


if __name__ == "__main__":
    sys.exit(not asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 1_000)))
