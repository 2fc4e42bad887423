"""Makes `format_1.db.gz` anew: python -m tests.kept.make

Only until this format is released. After that the file stands for users' databases, and must stay as it is.
"""

import asyncio
import gzip
import sqlite3
import tempfile
from contextlib import chdir, closing
from pathlib import Path

from roundtable import Roundtable, tool
from roundtable.models import ModelError
from tests.support.crashing import Fuse
from tests.support.panel import ASK, Gate, Panel, call, equipped, says, table, until, using

KEPT = Path(__file__).with_name("format_1.db.gz")
# The key opens only this database.
KEY = Path(__file__).with_name("format_1.key")
TABLE = table(vote="number", max_rounds=1)
ROWS = ["How many cats?", "How many dogs?", "How many hens?"]
PAYS = using(call("pay", amount=5))


def bank(paid):
    @tool
    def pay(amount: int):
        paid.append(amount)
        return f"paid {amount}"

    return [pay]


async def fill(db):
    def opened(**scripts):
        return Roundtable(db, models={"main": Panel(**scripts)}, tools=bank([]))

    async with opened() as rt:
        await rt.run(TABLE, "How many?", request_id="succeeded", metadata={"team": "Zoë's"})
        await rt.cancel((await rt.start(TABLE, "How many?", request_id="cancelled")).id)
        await rt.start(TABLE, "How many?", request_id="queued")
        await rt.batch(ROWS, TABLE, out="animals.csv", limit=2)
        KEY.write_text((await rt.create_key("ada", name="laptop")).key + "\n")
    async with opened(ann=says(1), bob=says(2), cy=says(3), chair=ModelError("It is down.")) as rt:
        await rt.run(table(max_rounds=1), "How many?", request_id="failed")
    async with opened(manager=ASK) as rt:
        Path("report.txt").write_text("Revenue rose by 12 percent.\n")
        await rt.run(TABLE, "How did revenue change?", request_id="clarification", sources="report.txt")
    async with opened(ann=PAYS) as rt:
        await rt.run(equipped("pay"), "Pay the bill.", request_id="approval")
    async with opened(cy=Gate()) as rt:
        run = await rt.start(TABLE, "How many?", request_id="interrupted")

        async def only_cy_is_left():
            return (await rt.wait(run.id, timeout=0.1)).usage.model_calls == 3

        await until(only_cy_is_left)
        Fuse(rt).writes_left = 0


def main():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        asyncio.run(fill("runs.db"))
        here = str(Path.cwd())
        with closing(sqlite3.connect("runs.db", isolation_level=None)) as db:
            db.execute("UPDATE rt_batches SET settings = replace(settings, ?, '')", [f"{here}/"])
            db.execute("VACUUM")
        content = Path("runs.db").read_bytes()
    for path in (here, str(KEPT.parents[2])):
        assert path.encode() not in content, f"The database holds the path {path}."
    KEPT.write_bytes(gzip.compress(content, mtime=0))


if __name__ == "__main__":
    main()
