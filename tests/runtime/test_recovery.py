import asyncio
import os
import signal

import pytest

from roundtable import Roundtable
from roundtable.runtime import leases
from roundtable.runtime.workers import recovery, worker
from tests.support.panel import ASK, Gate, Panel, events_of, says, table
from tests.support.processes import CONTEXT, exit_code, spawn
from tests.support.workers import SOLO, once, told, working


@pytest.fixture
def held(sql):
    """Stores a run as a worker on another machine holds it, with a heartbeat of this age or none."""

    async def hold(rt, age, **options):
        run = await rt.start(SOLO, "Go", **options)
        beat = "NULL" if age is None else f"created_at - {age}"
        claimed = f"status = 'running', owner = 'far away', token = 1, attempts = 1, heartbeat_at = {beat}"
        sql(f"UPDATE rt_runs SET {claimed}, created_at = created_at - 86400 WHERE id = ?", run.id)
        return await rt.get(run.id)

    return hold


async def test_the_status_tells_how_the_queue_stands(open_rt, held, sql):
    rt = await open_rt(Panel(manager=ASK, ann=[says(1), RuntimeError("No.")]))
    empty = await rt.queue()
    assert (set(empty.counts.values()), empty.oldest_queued, empty.oldest_heartbeat_age_seconds) == ({0}, None, None)
    for seated in (SOLO, SOLO, table()):
        await rt.run(seated, "Go")
    await rt.cancel((await rt.start(SOLO, "Go")).id)
    oldest, _ = await rt.start(SOLO, "Go"), await rt.start(SOLO, "Go", tenant_id="acme")
    sql("UPDATE rt_runs SET created_at = created_at - 7000 WHERE id = ?", oldest.id)
    for age in (-1000, -1000, 5000, None):
        await held(rt, age)

    queue = await rt.queue()
    assert queue.counts == {"queued": 2, "running": 4, "waiting_input": 1, "succeeded": 1, "failed": 1, "cancelled": 1}
    assert (queue.in_flight, queue.workers, queue.stale, queue.running_without_heartbeat) == (2, 1, 2, 1)
    assert (queue.oldest_queued.id, queue.oldest_queued.age_seconds // 1000) == (oldest.id, 7)
    assert queue.oldest_heartbeat_age_seconds // 1000 == 5
    theirs = await rt.queue(tenant_id="acme")
    assert (theirs.counts["queued"], sum(theirs.counts.values()), theirs.stale) == (1, 1, 0)


async def test_a_resumed_run_is_no_longer_counted_as_failed(open_rt):
    rt = await open_rt(Panel(ann=[RuntimeError("No."), says(1)]))
    await rt.resume((await rt.run(SOLO, "Go")).id)
    assert {status: count for status, count in (await rt.queue()).counts.items() if count} == {"succeeded": 1}


async def test_recovery_goes_by_the_heartbeat_and_not_by_the_runs_age(open_rt, held):
    rt = await open_rt(Panel())
    fresh, stale, silent = await held(rt, -1000), await held(rt, 1000), await held(rt, None)
    assert await rt.recover(dry_run=True) == [stale, silent]
    assert await rt.runs() == [silent, stale, fresh]
    freed = await rt.recover()
    assert [(run.id, run.status, run.attempts) for run in freed] == [(stale.id, "queued", 2), (silent.id, "queued", 2)]
    assert (await rt.get(fresh.id), await rt.recover()) == (fresh, [])
    assert (await rt.wait(stale.id)).status == "succeeded"
    assert len(await events_of(rt, stale.id, "run.recovered")) == 1


async def test_recovery_fails_a_run_that_is_out_of_attempts(open_rt, held, sql):
    rt = await open_rt(Panel())
    run = await held(rt, 1000)
    assert [freed.status for freed in await rt.recover(max_attempts=2)] == ["queued"]
    sql("UPDATE rt_runs SET status = 'running', owner = 'far away'")
    assert [(lost.status, lost.error.code) for lost in await rt.recover(max_attempts=2)] == [("failed", "worker_lost")]
    assert (await rt.resume(run.id)).status == "succeeded"


async def test_a_heartbeat_that_comes_during_recovery_keeps_the_run(open_rt, held, sql, monkeypatch):
    rt, look = await open_rt(), recovery.suspects
    run = await held(rt, 1000)

    def look_and_then_beat(*arguments):
        sql("UPDATE rt_runs SET heartbeat_at = heartbeat_at + 2000")
        return look(*arguments)

    monkeypatch.setattr(recovery, "suspects", look_and_then_beat)
    assert (await rt.recover(), await rt.get(run.id)) == ([], run)


async def work_until_killed(db):
    async with Roundtable(db, models={"main": Panel(cy=Gate())}) as rt:
        await rt.work()


async def test_a_worker_takes_over_from_a_killed_one_and_repeats_no_finished_call(open_rt, db, monkeypatch):
    monkeypatch.setattr(worker, "SWEEP_SECONDS", 0.02)
    monkeypatch.setattr(leases, "LEASE_SECONDS", 1e9)
    rt = await open_rt(panel := Panel())
    run, doomed = await rt.start(table(), "Go"), spawn(work_until_killed, db)
    await told(rt, run, "turn.completed", 3)
    async with working(rt):
        doomed.kill()
        await exit_code(doomed)
        run = await once(rt, run, status="succeeded")
    assert (run.attempts, panel.calls) == (2, {"cy": 1, "chair": 1})
    assert [event.seq for event in await events_of(rt, run.id)] == list(range(1, run.last_seq + 1))


async def work_and_reply_late(db, wire):
    # It must not find out by looking: only the check on its writes may stop it.
    leases.CHECK_SECONDS = worker.SWEEP_SECONDS = 1e6
    replied = asyncio.Event()

    async def late(request):
        await asyncio.to_thread(wire.recv)
        replied.set()
        return says(9, "Too late.")

    async with Roundtable(db, models={"main": Panel(cy=late)}) as rt, working(rt, concurrency=1, drain_seconds=1000):
        await replied.wait()


async def test_a_frozen_worker_that_wakes_after_a_takeover_writes_nothing(open_rt, db, sql, monkeypatch):
    monkeypatch.setattr(worker, "SWEEP_SECONDS", 0.02)
    rt, (ours, theirs) = await open_rt(Panel(cy=(gate := Gate()))), CONTEXT.Pipe()
    run, frozen = await rt.start(table(), "Go"), spawn(work_and_reply_late, db, theirs)
    await told(rt, run, "turn.completed", 3)
    await told(rt, run, "turn.started", 4)
    async with working(rt):
        os.kill(frozen.pid, signal.SIGSTOP)
        try:
            await asyncio.to_thread(sql, "UPDATE rt_runs SET heartbeat_at = heartbeat_at - 60")
            await gate.reached.wait()
        finally:
            os.kill(frozen.pid, signal.SIGCONT)
        taken_over = await rt.get(run.id)
        ours.send("Reply now.")
        assert await exit_code(frozen) == 0
        assert (await rt.get(run.id)).version == taken_over.version
        assert sql("SELECT key FROM rt_journal WHERE text LIKE '%Too late%'") == []
        gate.opened.set()
        assert (await once(rt, run, status="succeeded")).usage.model_calls == 5
