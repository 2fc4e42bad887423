"""Imported by the process that tests' children fork from. It does once what each would do on its first run."""

import asyncio
import gc
from pathlib import Path
from tempfile import TemporaryDirectory

from roundtable import Roundtable, Table, tool
from tests.support.compiled_sql import share_compiled_sql
from tests.support.panel import ASK, DISPATCH, Panel, call, decisions, equipped, events_of, says, table, using


async def _take_every_kind_of_step(db):
    panel = Panel(manager=[ASK, DISPATCH], ann=using(call("pay")), bob=says(2))
    with_tools = equipped("pay", seats=["ann", "bob"], routing=True, max_rounds=2)
    async with Roundtable(db, models={"main": panel}, tools=[tool(name="pay")(lambda: "paid")]) as rt:
        run = await rt.run(with_tools, "How many?", request_id="first")
        await rt.answer(run.pauses[0].id, "2025")
        while (run := await rt.wait(run.id)).pauses:
            await rt.decide(run.pauses[0].id, decisions(run.pauses[0], "approve"))
        await events_of(rt, run.id)
    async with Roundtable(db, models={"main": Panel(chair=says(1))}) as rt:
        await rt.run(table(mode="council", output_schema={"type": "object"}), "How many?")
        await rt.run(table(["ann"], vote="number", output_schema={"type": "object"}), "How many?")
        await rt.run(Table(model="main", seats=[{"id": "team", "table": table()}]), "How many?")


share_compiled_sql()
with TemporaryDirectory() as _folder:
    asyncio.run(_take_every_kind_of_step(Path(_folder, "runs.db")))
# A child's collector would otherwise touch, and so copy, every page of what is loaded.
gc.freeze()
