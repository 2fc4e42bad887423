import asyncio

import pytest

from roundtable.models import ModelError
from roundtable.runtime.workers import worker
from tests.support.panel import ASK, DISPATCH, Gate, Panel, events_of, says, table
from tests.support.workers import once, told, working

# With no retries of a call, each attempt at the run is one call.
ONE_TRY = {"models": {"main": {"model": "m", "max_retries": 0}}}
ALONE = table(["ann"], routing=False, vote="number", **ONE_TRY)


def outage(text="Down."):
    return ModelError(text, code="model_unreachable", retryable=True)


@pytest.fixture(autouse=True)
def _quick_sweeps(monkeypatch):
    monkeypatch.setattr(worker, "SWEEP_SECONDS", 0.02)


async def test_a_passing_failure_is_retried_after_each_delay_and_then_fails_with_the_last_error(open_rt):
    rt = await open_rt(panel := Panel(ann=[outage(f"Outage {number}.") for number in range(1, 6)]))
    run = await rt.start(ALONE, "Go")
    async with working(rt, retry_delays=[0.01, 0.02], max_attempts=4):
        run = await once(rt, run, status="failed")
    assert (run.attempts, panel.calls, run.error.code) == (4, {"ann": 4}, "model_unreachable")
    assert "Outage 4." in run.error.message
    retries = [event.data for event in await events_of(rt, run.id, "run.retrying")]
    assert [(data["attempt"], data["delay_seconds"]) for data in retries] == [(2, 0.01), (3, 0.02), (4, 0.02)]


async def test_a_run_waits_out_its_delay_without_a_slot_and_resume_cuts_that_short(open_rt, sql):
    rt = await open_rt(Panel(ann=[outage(), says(1)]))
    run, other = await rt.start(ALONE, "Go"), await rt.start(ALONE, "Next")
    async with working(rt, retry_delays=[1000], concurrency=1):
        await once(rt, other, status="succeeded")
        run = await rt.wait(run.id, timeout=0.1)
        queue = await rt.queue()
        assert (run.status, run.error, queue.retrying, queue.blocked) == ("queued", None, 1, 0)
        assert run.blocked_reason.startswith("Waiting to try again. No seat answered.")
        assert (run.retry_at - run.updated_at).total_seconds() == pytest.approx(1000)
        await asyncio.to_thread(sql, "UPDATE rt_runs SET blocked_reason = 'In other words.' WHERE id = ?", run.id)
        assert ((await rt.queue()).blocked, run.is_deferred) == (0, False)
        run = await rt.resume(run.id)
    assert (run.status, run.attempts, run.retry_at, run.blocked_reason) == ("succeeded", 2, None, None)


async def test_a_retry_repeats_only_what_failed_and_progress_restores_the_attempts(open_rt):
    rt = await open_rt(panel := Panel(manager=[outage(), DISPATCH], chair=[outage(), says(1)]))
    run = await rt.start(table(**ONE_TRY), "Go")
    async with working(rt, retry_delays=[0], max_attempts=2):
        run = await (await open_rt(drive=False)).wait(run.id)
    assert (run.status, run.attempts) == ("succeeded", 3)
    assert panel.calls == {"manager": 2, "ann": 1, "bob": 1, "cy": 1, "chair": 2}


async def test_a_lasting_failure_is_not_retried(open_rt):
    rt = await open_rt(panel := Panel(ann=[ModelError("Wrong key."), says(1)]))
    run = await rt.start(ALONE, "Go")
    async with working(rt, retry_delays=[0]):
        run = await (await open_rt(drive=False)).wait(run.id)
    assert (run.status, run.attempts, panel.calls) == ("failed", 1, {"ann": 1})


async def test_a_run_past_its_working_time_is_not_retried(open_rt):
    rt = await open_rt(Panel(ann=Gate()))
    run = await rt.start(table(run_timeout_seconds=0.05), "Go")
    async with working(rt, retry_delays=[0]):
        run = await once(rt, run, status="failed")
    assert (run.error.code, run.attempts) == ("run_timeout", 1)


async def test_waiting_for_a_person_or_a_worker_is_not_working_time(open_rt, sql):
    rt = await open_rt(Panel(manager=[ASK, DISPATCH]))
    run = await rt.run(table(run_timeout_seconds=1000), "Go")
    sql("UPDATE rt_runs SET created_at = created_at - 5000, updated_at = updated_at - 5000")
    sql("UPDATE rt_pauses SET created_at = created_at - 5000")
    await rt.answer(run.pauses[0].id, "2026")
    async with working(rt):
        assert (await (await open_rt(drive=False)).wait(run.id)).status == "succeeded"


async def test_working_time_adds_up_over_attempts(open_rt, sql):
    rt = await open_rt(Panel(ann=[outage(), outage(), Gate()]))
    run = await rt.start(table(["ann"], routing=False, run_timeout_seconds=1000, **ONE_TRY), "Go")
    sql("UPDATE rt_runs SET worked_seconds = 500")
    async with working(rt, retry_delays=[0, 1000]):
        await told(rt, run, "run.retrying", 2)
        assert sql("SELECT worked_seconds FROM rt_runs")[0][0] > 500
        await asyncio.to_thread(sql, "UPDATE rt_runs SET worked_seconds = worked_seconds + 500, retry_at = 0")
        assert (await once(rt, run, status="failed")).error.code == "run_timeout"
