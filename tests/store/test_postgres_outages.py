import asyncio
import os
import signal
import time
from pathlib import Path

import pytest

from roundtable import Roundtable, tool
from roundtable_store import dialects, postgres
from roundtable_store.database import close_store, database_url, open_store
from tests.support.databases import hang_up
from tests.support.panel import ASK, DISPATCH, Gate, Panel, call, equipped, events_of, refused, table, until, using
from tests.support.processes import CONTEXT, exit_code, spawn
from tests.support.proxy import Proxy

pytestmark = pytest.mark.databases("postgres")

ONCE_EACH = {"manager": 1, "ann": 1, "bob": 1, "cy": 1, "chair": 1}


async def assert_whole(rt, run):
    events = await events_of(rt, run.id)
    assert run.status == "succeeded"
    assert [event.seq for event in events] == list(range(1, run.last_seq + 1))
    assert "run.recovered" not in [event.type for event in events]


async def test_a_run_outlives_a_crash_of_the_server(open_rt, postgres_server):
    rt = await open_rt(panel := Panel(cy=(gate := Gate())))
    running = asyncio.create_task(rt.run(table(), "Go"))
    await gate.reached.wait()
    postgres_server.stop()
    gate.opened.set()
    reading = asyncio.create_task(rt.runs())
    await asyncio.to_thread(postgres_server.start)
    await assert_whole(rt, await running)
    assert (len(await reading), panel.calls) == (1, ONCE_EACH)


async def test_an_outage_that_lasts_too_long_is_named_and_the_run_can_go_on(open_rt, postgres_server, monkeypatch):
    monkeypatch.setattr(dialects, "MAX_WAIT_SECONDS", 0)
    rt = await open_rt(panel := Panel(chair=(gate := Gate())))
    running = asyncio.create_task(rt.run(table(), "Go"))
    await gate.reached.wait()
    postgres_server.stop()
    gate.opened.set()
    try:
        with refused("storage_error", "cannot be reached"):
            await running
    finally:
        await asyncio.to_thread(postgres_server.start)
    monkeypatch.undo()
    (run,) = await rt.runs()
    assert (await rt.wait(run.id)).status == "succeeded"
    assert panel.calls == ONCE_EACH | {"chair": 2}


async def test_runs_go_on_while_their_connections_are_ended_again_and_again(open_rt, db):
    rt, ended = await open_rt(panel := Panel()), 0
    running = asyncio.gather(*(rt.run(table(mode="debate", max_rounds=6), "Go") for _ in range(5)))
    while not running.done():
        ended += await asyncio.to_thread(hang_up, db)
        # Until there is progress, so that a slow machine gets through too.
        before = len(panel.requests)
        while len(panel.requests) == before and not running.done():  # noqa: ASYNC110
            await asyncio.sleep(0.003)
    runs = await running
    for run in runs:
        await assert_whole(rt, run)
    assert len(panel.requests) == sum(run.usage.model_calls for run in runs)
    assert ended > 2


@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_launch_and_an_answer_whose_commits_are_cut_take_effect_once(db, when):
    async with Proxy(db) as proxy, Roundtable(proxy.url, models={"main": Panel(manager=[ASK, DISPATCH])}) as rt:
        proxy.cut(when)
        started = await rt.start(table(), "Go")
        assert await rt.runs() == [started]
        (pause,) = (await rt.wait(started.id)).pauses
        proxy.cut(when)
        receipt = await rt.answer(pause.id, "2025")
        assert (receipt.run.id, receipt.run.pauses, proxy.cuts) == (started.id, [], 2)
        await assert_whole(rt, await rt.wait(started.id))
        assert len(await events_of(rt, started.id, "pause.answered")) == 1


@pytest.mark.parametrize(("when", "every"), [("before", 2), ("after", 1)])
async def test_a_run_whose_every_commit_is_cut_repeats_nothing(db, when, every):
    saved, panel = [], Panel(ann=using(call("save")))
    save = tool(risk="write", name="save")(lambda: saved.append(1))
    async with Proxy(db) as proxy, Roundtable(proxy.url, models={"main": panel}, tools=[save]) as rt:
        proxy.cut(when, every=every)
        await assert_whole(rt, run := await rt.run(equipped("save"), "Go"))
        assert (await rt.queue()).counts["succeeded"] == 1
    assert (saved, panel.calls, run.usage.model_calls) == ([1], {"ann": 2}, 2)
    assert proxy.cuts > 4


async def freeze_while_holding(db, run_pk):
    postgres.IDLE_IN_TRANSACTION_SECONDS = 1
    store, seen = await open_store(database_url(db), migrate=False), []

    async def change(tx, run):
        seen.append(run.status)
        if len(seen) == 1:
            run.status = "running"
            os.kill(os.getpid(), signal.SIGSTOP)

    await store.writer.write_run(run_pk, change)
    await close_store(store)
    assert (seen[0], set(seen[1:])) == ("queued", {"cancelled"})  # A busy machine may need more than two tries.


async def test_a_process_frozen_in_a_transaction_loses_its_locks_and_its_change(open_rt, db, sql):
    rt = await open_rt()
    run = await rt.start(table(), "Go")
    frozen = spawn(freeze_while_holding, db, *sql("SELECT pk FROM rt_runs")[0])
    try:
        await until(lambda: asyncio.to_thread(is_stopped, frozen.pid))
        assert (await rt.cancel(run.id)).status == "cancelled"
    finally:
        os.kill(frozen.pid, signal.SIGCONT)
    assert await exit_code(frozen) == 0
    assert (await rt.get(run.id)).status == "cancelled"


def is_stopped(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"


async def work_with_a_wrong_clock(db, hours, pause_id, answers):
    true_time = time.time
    time.time = lambda: true_time() + hours * 3600
    async with Roundtable(db, models={"main": Panel(manager=ASK)}) as rt:
        recovered, pause = await rt.recover(), await rt.pause(pause_id)
        answers.put((recovered, pause.status, (await rt.run(table(pause_timeout_seconds=600), "Go")).id))


@pytest.mark.parametrize("hours", [-5, 5])
async def test_leases_deadlines_and_order_go_by_the_databases_clock(open_rt, db, sql, hours):
    rt = await open_rt(Panel(manager=[ASK, DISPATCH], cy=(gate := Gate())))
    waiting = await rt.run(table(pause_timeout_seconds=600), "Go")
    alive, lapsed = await rt.start(table(), "Go"), await rt.start(table(), "Go")
    sql("UPDATE rt_runs SET status = 'running', heartbeat_at = created_at - 60 WHERE id = ?", lapsed.id)
    await rt.wait(alive.id, timeout=0.01)
    await gate.reached.wait()

    answers = CONTEXT.SimpleQueue()
    assert await exit_code(spawn(work_with_a_wrong_clock, db, hours, waiting.pauses[0].id, answers)) == 0
    recovered, pause_status, theirs = answers.get()
    last = await rt.start(table(), "Go")
    assert ([run.id for run in recovered], pause_status) == ([lapsed.id], "open")
    assert [run.id for run in await rt.runs()] == [last.id, theirs, lapsed.id, alive.id, waiting.id]
    (pause,) = (await rt.get(theirs)).pauses
    assert lapsed.created_at < pause.created_at < last.created_at < pause.expires_at
