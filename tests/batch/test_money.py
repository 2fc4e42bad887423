import asyncio
import math

import pytest

from roundtable.testing import Reply
from tests.batch.conftest import PRICED, clerk, solo
from tests.support.panel import refused, says

TASKS = [f"task {n}" for n in range(60)]


async def spent(rt):
    (batch,) = await rt.batches()
    return batch.spent_usd


async def test_a_cap_holds_finishes_rows_first_and_a_higher_one_goes_on(rt, open_rt, desk, model):
    desk.fill(*TASKS)
    summary = await desk.run(rt, max_cost_usd=6, concurrency=32)
    assert (summary.stopped.code, summary.waiting, summary.succeeded) == ("budget", 1, 25)
    assert await spent(rt) == summary.usage.cost_usd == pytest.approx(len(model.requests) * 0.1) == 5.1
    assert [(pause.kind, pause.cap) for pause in await rt.pauses(batch="results")] == [("budget", "batch")]

    later = await open_rt(model)
    again = await desk.run(later, concurrency=32)
    assert (again.stopped.code, again.waiting, again.succeeded, await spent(rt)) == ("budget", 1, 25, 5.1)
    assert (await desk.run(later, max_cost_usd=math.inf)).succeeded == 60
    assert (len(model.requests), await rt.pauses()) == (120, [])


async def test_a_cap_holds_when_every_call_costs_all_that_it_reserved_in_two_processes(open_rt, desk, tmp_path):
    async def dear(request):
        await asyncio.sleep(0.01)
        return Reply(says(1), output_tokens=100)

    model, table = clerk(ann=dear, bob=dear, cy=dear), solo(seats=["ann", "bob", "cy"], routing=False)
    doors = [(await open_rt(model), [f"{door} {task}" for task in TASKS], tmp_path / f"{door}.csv") for door in "xy"]
    await asyncio.gather(
        *(rt.batch(rows, table, out=out, name="one", max_cost_usd=40, concurrency=16) for rt, rows, out in doors)
    )
    assert 30 <= len(model.requests) == await spent(doors[0][0]) <= 40


async def test_a_cap_counts_all_that_was_ever_spent_under_the_name(rt, desk):
    desk.fill(*TASKS[:10])
    await desk.run(rt)
    await rt.prune(0)
    desk.out.unlink()
    summary = await desk.run(rt, max_cost_usd=2.5)
    assert (summary.succeeded, summary.stopped.code, await spent(rt)) == (0, "budget", 2.0)


async def test_answering_the_pause_raises_the_batchs_cap(rt, desk):
    desk.fill(*TASKS[:10])
    await desk.run(rt, max_total_tokens=4000)
    await rt.answer((await rt.pauses())[0].id, "1,000,000 tokens")
    assert ((await desk.run(rt)).succeeded, (await rt.batches())[0].max_total_tokens) == (10, 1_000_000)


async def test_a_row_at_its_own_cap_holds_up_no_other_and_a_higher_one_frees_it(rt, desk):
    desk.fill("a", "b")
    assert (await desk.run(rt, solo(max_cost_usd=1.05))).waiting == 2
    assert (await desk.run(rt, solo(max_cost_usd=2.0))).succeeded == 2


async def test_a_cap_in_dollars_needs_a_price(rt, desk):
    desk.fill("a")
    with refused("unknown_price"):
        await desk.run(rt, solo(models={"main": PRICED["main"] | {"price": None}}), max_cost_usd=5)
    assert (await rt.batches(), desk.out.exists()) == ([], False)


async def test_after_a_trial_and_a_restart_it_still_finishes_rows_first(rt, open_rt, desk, model):
    desk.fill(*TASKS)
    await desk.run(rt, limit=2)
    summary = await desk.run(await open_rt(model), max_cost_usd=2.2, concurrency=32)
    assert (summary.succeeded, summary.waiting) == (6, 1)


@pytest.mark.databases("sqlite", "postgres")
async def test_every_view_counts_the_same_rows_and_says_what_the_replaced_ones_cost(rt, desk):
    desk.fill("a", "b", "c")
    await desk.run(rt)
    desk.fill("a", "b", "edited")
    await desk.run(rt)
    summary = await desk.run(rt, solo(max_rounds=2), on_change="rerun", fresh=True, limit=1)
    (batch,) = await rt.batches()
    assert (summary.succeeded, batch.runs, summary.usage.cost_usd) == (3, {"succeeded": 3}, 0.6)
    assert (summary.spent_usd, summary.replaced_cost_usd) == (batch.spent_usd, batch.replaced_cost_usd) == (1, 0.4)
    desk.out.unlink()
    report = await rt.report("results", format="markdown")
    assert "**Rows:** 3" in report
    assert "$1.00, with $0.4000 on rows since replaced" in report

    desk.fill("a", "b", "c")
    assert ((await desk.run(rt)).replaced_cost_usd, (await rt.batches())[0].runs) == (0.4, {"succeeded": 3})


async def test_a_sheet_too_wide_for_xlsx_is_refused_before_it_runs(rt, model, tmp_path):
    row = {"task": "a"} | {f"c{number}": "x" for number in range(16_380)}
    with refused("too_large", "16,384 columns"):
        await rt.batch([row], solo(), out=tmp_path / "wide.xlsx", task_column="task")
    assert model.requests == []
