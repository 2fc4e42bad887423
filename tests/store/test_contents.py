import random
from collections import Counter

from roundtable import Roundtable, tool
from roundtable.models import ModelError
from tests.support.panel import Panel, call, equipped, events_of, says, table, using

ODD, CLEAN = "a\x00b\ud800c 🎉 \\u0000", "a\ufffdb\ufffdc 🎉 \\u0000"


async def test_what_no_database_can_hold_is_replaced_wherever_it_comes_from(open_rt):
    odd = tool(risk="read", name="odd")(lambda text: {"said": ODD, "number": float("nan")})
    rt = await open_rt(Panel(ann=using(call("odd", text=ODD)), bob=says(1, ODD), cy=RuntimeError(ODD)), tools=[odd])
    names = {"user_id": ODD, "tenant_id": ODD, "request_id": ODD, "metadata": {ODD: [ODD, float("inf"), 10**30]}}
    run = await rt.run(equipped("odd", seats=["ann", "bob", "cy"], max_rounds=1), ODD, **names)
    assert (run.status, run.task, run.user_id) == ("succeeded", CLEAN, CLEAN)
    assert run.metadata == {CLEAN: [CLEAN, None, 10**30]}
    assert await rt.runs(**names) == [run]
    assert CLEAN in [event.data["text"] for event in await events_of(rt, run.id, "turn.completed")]
    assert (await rt.prune(0)).runs == 1


async def test_the_longest_names_in_the_widest_characters_fit(open_rt):
    rt, chance = await open_rt(Panel()), random.Random(0)
    # At random, since PostgreSQL compresses what it indexes.
    wide = lambda: "".join(chr(chance.randrange(0x10000, 0x10FFFF)) for _ in range(255))  # noqa: E731
    names = {"request_id": wide(), "user_id": wide(), "tenant_id": wide()}
    run = await rt.run(table(), "Go", **names)
    assert (run.status, await rt.start(table(), "Go", **names), await rt.runs(**names)) == ("succeeded", run, [run])


async def test_the_counts_of_ended_runs_stay_equal_to_the_real_counts(open_rt, tmp_path):
    rt = await open_rt(Panel(chair=[ModelError("No."), ModelError("No."), says(1)]))

    async def counts():
        for tenant in (None, "default", "acme"):
            real = Counter(run.status for run in await rt.runs(tenant_id=tenant))
            assert +Counter((await rt.queue(tenant_id=tenant)).counts) == real
        return Counter(run.status for run in await rt.runs())

    failed = await rt.run(table(), "Go", tenant_id="acme")
    await rt.cancel((await rt.start(table(), "Go")).id)
    assert await counts() == {"failed": 1, "cancelled": 1}
    await rt.resume(failed.id)
    assert await counts() == {"failed": 1, "cancelled": 1}
    await (await open_rt(Panel())).resume(failed.id)
    assert await counts() == {"succeeded": 1, "cancelled": 1}
    async with Roundtable(tmp_path / "other.db", models={"main": Panel()}) as elsewhere:
        await rt.import_run(await elsewhere.export_run((await elsewhere.run(table(), "Go")).id))
    await rt.start(table(), "Go")
    assert await counts() == {"succeeded": 2, "cancelled": 1, "queued": 1}
    await rt.prune(0)
    assert await counts() == {"queued": 1}
