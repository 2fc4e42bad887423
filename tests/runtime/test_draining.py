import asyncio
import logging

import pytest

from roundtable import tool
from roundtable.models.in_flight import CallsInFlight
from tests.support.panel import Gate, Panel, call, equipped, table, until, using
from tests.support.workers import SOLO, told, working


@pytest.fixture
def stop(caplog):
    """Tells a worker to stop, and returns once it is draining."""
    caplog.set_level(logging.INFO, "roundtable")

    async def is_draining():
        return "may finish" in caplog.text

    async def begin(task):
        task.cancel()
        await until(is_draining)

    return begin


async def test_a_call_in_flight_lands_and_nothing_more_is_started(open_rt, stop):
    rt = await open_rt(first := Panel(cy=(gate := Gate())))
    run = await rt.start(table(), "Go")
    async with working(rt, drain_seconds=1000) as task:
        await gate.reached.wait()
        await stop(task)
        late = await rt.start(SOLO, "Too late")
        gate.opened.set()
        await asyncio.wait([task])
    assert first.calls == {"manager": 1, "ann": 1, "bob": 1, "cy": 1}
    assert ((await rt.get(run.id)).status, await rt.get(late.id)) == ("queued", late)
    run = await (await open_rt(second := Panel())).wait(run.id)
    assert (run.status, run.attempts, second.calls) == ("succeeded", 1, {"chair": 1})


async def test_a_call_that_outlasts_the_time_is_cut_and_its_run_handed_back(open_rt):
    rt = await open_rt(Panel(cy=(gate := Gate())))
    run = await rt.start(table(), "Go")
    async with working(rt, drain_seconds=0.05):
        await told(rt, run, "turn.completed", 3)
    assert (gate.abandoned.is_set(), (await rt.get(run.id)).status) == (True, "queued")
    run = await (await open_rt(second := Panel())).wait(run.id)
    assert (run.status, second.calls) == ("succeeded", {"cy": 1, "chair": 1})


async def test_the_time_counts_from_the_first_sign_of_stopping():
    async with (in_flight := CallsInFlight()):
        in_flight.close()
        in_flight._closed_at -= 1000  # Spent on taking leave of Temporal.
        assert await in_flight.drain(1000) == 1


async def test_a_changing_tool_finishes_so_that_its_outcome_is_known(open_rt, stop):
    gate, paid = Gate(), []

    @tool(risk="write")
    async def pay() -> str:
        await gate(None)
        paid.append(1)
        return "Paid."

    rt = await open_rt(Panel(ann=using(call("pay"))), tools=[pay])
    run = await rt.start(equipped("pay", write_policy="allow"), "Go")
    async with working(rt, drain_seconds=1000) as task:
        await gate.reached.wait()
        await stop(task)
        gate.opened.set()
        await asyncio.wait([task])
    run = await rt.wait(run.id)
    assert (run.status, "Paid." in run.result.answer, paid) == ("succeeded", True, [1])


async def test_closing_ends_the_work_and_hands_back(open_rt):
    rt = await open_rt(Panel(ann=(gate := Gate())))
    run = await rt.start(SOLO, "Go")
    async with working(rt) as task:
        await gate.reached.wait()
        await rt.close()
        assert await task is None
    assert (await (await open_rt()).get(run.id)).status == "queued"


async def test_a_second_cancel_does_not_cut_the_calls_in_flight(open_rt, stop):
    rt = await open_rt(Panel(cy=(gate := Gate())))
    run = await rt.start(table(), "Go")
    async with working(rt, drain_seconds=1000) as task:
        await gate.reached.wait()
        await stop(task)
        task.cancel()
        await asyncio.wait([task])
        gate.opened.set()
        await told(rt, run, "turn.completed", 4)
    assert not gate.abandoned.is_set()
