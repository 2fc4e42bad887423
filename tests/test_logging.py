import asyncio
import logging

import pytest

from roundtable import tool
from roundtable.models import ModelError
from tests.support.panel import ASK, DISPATCH, Gate, Panel, call, equipped, says, table, until, using

ALONE = table(["ann"], routing=False, vote="number")


@pytest.fixture
def log(caplog):
    """The records so far, or one run's."""
    caplog.set_level(logging.INFO, "roundtable")
    return lambda run=None: [r for r in caplog.records if r.name == "roundtable" and (not run or r.run_id == run.id)]


def story(records):
    return [record.getMessage().removeprefix(f"Run {record.run_id} ").partition(", after")[0] for record in records]


async def test_each_stretch_says_how_it_began_and_ended(open_rt, log):
    rt = await open_rt(Panel(manager=[ASK, DISPATCH]))
    run = await rt.run(table(), "How many?")
    await rt.answer(run.pauses[0].id, "2025")
    await rt.wait(run.id)
    assert story(log()) == ["started (attempt 1).", "is waiting for a person", "resumed (attempt 1).", "succeeded"]
    assert {(r.run_id, r.session_id, r.levelname) for r in log()} == {(run.id, run.session_id, "INFO")}


async def test_runs_at_work_together_each_name_themselves_and_no_content(open_rt, log, caplog):
    rt = await open_rt(Panel(ann=ModelError("It choked on the secret.", code="busy", retryable=True)))
    runs = await asyncio.gather(*(rt.run(ALONE, "A secret task") for _ in range(3)))
    for run in runs:
        retries = [f"Run {run.id}: Retrying main for ann (busy)."] * 8
        assert story(log(run)) == ["started (attempt 1).", *retries, f"failed ({run.error.code})"]
    assert "secret" not in caplog.text


async def test_a_worker_says_that_it_will_retry_and_what_it_hands_back(open_rt, log):
    rt = await open_rt(Panel(ann=[ModelError("Down.", retry_after=9999), gate := Gate()]))
    await (await open_rt(Panel(), drive=False)).start(ALONE, "Go")
    working = asyncio.create_task(rt.work(retry_delays=[0], drain_seconds=0))
    await gate.reached.wait()
    working.cancel()
    await asyncio.wait([working])
    lines = [line.partition(" (")[0] for line in story(record for record in log() if record.run_id)]
    assert lines == ["started", "will be retried", "resumed", "was handed back"]


@pytest.mark.parametrize("ending", ["was cancelled", "was lost to another owner"])
async def test_a_stretch_that_is_cut_short_says_why(open_rt, log, sql, ending):
    rt = await open_rt(Panel(ann=(gate := Gate())))
    run = await (await open_rt(Panel(), drive=False)).start(ALONE, "Go")
    working = asyncio.create_task(rt.work())
    await gate.reached.wait()
    if ending == "was cancelled":
        await rt.cancel(run.id)
    else:
        await asyncio.to_thread(sql, "UPDATE rt_runs SET token = token + 1")

    async def last_line():
        return story(log(run))[1:]

    assert await until(last_line) == [ending]
    working.cancel()
    await asyncio.wait([working])


async def test_no_text_can_forge_a_line(open_rt, log, caplog):
    forged = "x\nERROR forged\r\x1b[2J\u2028ERROR forged"

    @tool(risk="read")
    def look():
        raise ValueError(forged)

    caplog.set_level(logging.DEBUG, "roundtable")
    panel = Panel(ann=[ModelError("Busy.", retryable=True), using(call("look")), says(1)])
    run = await (await open_rt(models={forged: panel}, tools=[look])).run(equipped("look", model=forged), "Go")
    assert run.status == "succeeded"
    assert r"Retrying x\nERROR forged\r\x1b[2J\u2028ERROR forged for ann" in caplog.text
    assert "ValueError: x\n  ERROR forged" in caplog.text
    assert "\x1b[2J" not in caplog.text
    assert [line for line in caplog.text.splitlines() if line.startswith("ERROR")] == []
    assert all(run.id in record.getMessage() for record in log())


async def test_the_library_adds_no_handler_and_other_records_have_no_run(run_with, log):
    await run_with(Panel(), ALONE)
    logger = logging.getLogger("roundtable")
    logger.warning("Between runs.")
    assert logging.Formatter("%(run_id)s %(session_id)s %(message)s").format(log()[-1]) == "None None Between runs."
    assert logger.handlers == []
