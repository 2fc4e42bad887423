import asyncio
import os
import signal

from roundtable import Roundtable
from roundtable.runtime import driver, leases
from tests.support.panel import Gate, Panel, events_of, refused, says, table, until
from tests.support.processes import exit_code, spawn


async def turns_done(rt, run_id, count):
    async def enough():
        return len(await events_of(rt, run_id, "turn.completed")) >= count

    await until(enough)


async def held_run(rt, gate, **fields):
    """A run whose other turns are recorded while the gated seat still works, and the task that waits for it."""
    run = await rt.start(table(**fields), "Go")
    waiter = asyncio.create_task(rt.wait(run.id))
    await gate.reached.wait()
    await turns_done(rt, run.id, 3)
    return run, waiter


async def test_a_second_waiter_watches_a_live_owner(open_rt):
    owner, watcher = await open_rt(Panel(cy=(gate := Gate()))), await open_rt(idle := Panel())
    run, waiter = await held_run(owner, gate)
    assert (await watcher.wait(run.id, timeout=0.3)).status == "running"
    watching = asyncio.create_task(watcher.wait(run.id))
    gate.opened.set()
    assert await watching == await waiter
    assert idle.calls == {}


async def test_without_drive_it_never_calls_a_model(open_rt):
    web, worker = await open_rt(idle := Panel(), drive=False), await open_rt(Panel())
    run = await web.start(table(), "Go")
    assert (await web.wait(run.id, timeout=0.2)).status == "queued"
    watching = asyncio.create_task(web.wait(run.id))
    assert await worker.wait(run.id) == await watching
    assert idle.calls == {}


async def test_an_embedded_roundtable_leaves_other_runs_alone(open_rt):
    rt = await open_rt(Panel())
    other = await rt.start(table(), "Not now")
    await rt.run(table(), "Go")
    assert await rt.get(other.id) == other


async def test_a_caller_that_stops_waiting_loses_no_call(open_rt):
    rt = await open_rt(panel := Panel(cy=(gate := Gate())))
    run, waiter = await held_run(rt, gate)
    waiter.cancel()
    gate.opened.set()
    assert (await rt.wait(run.id)).status == "succeeded"
    assert set(panel.calls.values()) == {1}


async def test_closing_hands_the_run_back(open_rt):
    rt = await open_rt(Panel(cy=(gate := Gate())))
    run, waiter = await held_run(rt, gate)
    await rt.close()
    with refused("closed"):
        await waiter
    later = await open_rt(panel := Panel())
    assert (await later.get(run.id)).status == "queued"
    assert (await later.wait(run.id)).status == "succeeded"
    assert panel.calls == {"cy": 1, "chair": 1}
    assert len(await events_of(later, run.id, "run.recovered")) == 1


async def test_a_cancel_from_elsewhere_stops_the_call_and_keeps_finished_turns(open_rt):
    rt, other = await open_rt(Panel(cy=(gate := Gate()))), await open_rt()
    run, waiter = await held_run(rt, gate)
    cancelled = await other.cancel(run.id)
    await gate.abandoned.wait()
    assert await waiter == cancelled
    assert (cancelled.status, cancelled.usage.model_calls) == ("cancelled", 3)
    assert (await events_of(rt, run.id))[-1].type == "run.cancelled"


async def drive_until_killed(db, run_id):
    async with Roundtable(db, models={"main": Panel(cy=Gate())}) as rt:
        await rt.wait(run_id)


async def test_a_watcher_takes_over_as_soon_as_the_owner_dies(open_rt, db, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 1e9)
    rt = await open_rt(panel := Panel())
    run = await rt.start(table(), "Go")
    owner = spawn(drive_until_killed, db, run.id)
    await turns_done(rt, run.id, 3)
    assert (await rt.wait(run.id, timeout=0.3)).status == "running"
    watching = asyncio.create_task(rt.wait(run.id))
    os.kill(owner.pid, signal.SIGKILL)
    await exit_code(owner)
    run = await watching
    assert (run.status, run.attempts, panel.calls) == ("succeeded", 2, {"cy": 1, "chair": 1})


async def test_an_owner_whose_lease_lapsed_can_write_nothing(open_rt, sql, monkeypatch):
    # Neither a heartbeat nor a check for cancels: to the others, this owner is frozen.
    monkeypatch.setattr(leases, "CHECK_SECONDS", 1e9)
    frozen, other = await open_rt(Panel(cy=(gate := Gate(says(9, "Too late."))))), await open_rt(Panel())
    run, waiter = await held_run(frozen, gate)
    await asyncio.to_thread(sql, "UPDATE rt_runs SET heartbeat_at = heartbeat_at - 60")
    finished = await other.wait(run.id)
    gate.opened.set()
    assert await waiter == finished == await other.get(run.id)
    assert sql("SELECT key FROM rt_journal WHERE text LIKE '%Too late%'") == []


async def test_the_heartbeat_renews_the_lease_during_a_long_call(open_rt, sql, monkeypatch):
    monkeypatch.setattr(leases, "HEARTBEAT_SECONDS", 0)
    rt = await open_rt(Panel(cy=(gate := Gate())))
    _, waiter = await held_run(rt, gate)
    await asyncio.to_thread(sql, "UPDATE rt_runs SET heartbeat_at = 0")

    async def renewed():
        return sql("SELECT heartbeat_at > 0 FROM rt_runs") == [(1,)]

    await until(renewed)
    gate.opened.set()
    assert (await waiter).attempts == 1


async def test_runs_beyond_the_limit_stay_queued(open_rt):
    rt = await open_rt(panel := Panel(cy=(gate := Gate())), max_concurrent_runs=1)
    _, waiter = await held_run(rt, gate)
    second = await rt.start(table(), "Next")
    assert (await rt.wait(second.id, timeout=0.2)).status == "queued"
    assert panel.calls["manager"] == 1
    gate.opened.set()
    assert {(await waiter).status, (await rt.wait(second.id)).status} == {"succeeded"}


async def test_runs_that_start_in_several_waves_are_all_at_work_at_once(open_rt, monkeypatch):
    monkeypatch.setattr(driver, "_STARTS_IN_A_COMMIT", 2)
    all_here = asyncio.Barrier(7)

    async def once_all_are_here(_):
        await all_here.wait()
        return says(1)

    rt = await open_rt(Panel(cy=once_all_are_here))
    runs = await asyncio.gather(*(rt.run(table(max_rounds=1), f"Task {number}") for number in range(7)))
    assert [(run.status, run.attempts, run.result.absent) for run in runs] == [("succeeded", 1, [])] * 7


async def test_a_process_without_the_model_leaves_the_run_for_one_that_has_it(open_rt):
    bare = await open_rt()
    run = await bare.start(table(), "Go")
    with refused("unknown_model", "main"):
        await bare.wait(run.id)
    blocked = await bare.get(run.id)
    assert (blocked.status, blocked.version) == ("queued", 1)
    assert "main" in blocked.blocked_reason
    run = await (await open_rt(Panel())).wait(run.id)
    assert (run.status, run.blocked_reason) == ("succeeded", None)


async def test_a_run_past_its_time_fails_and_can_be_resumed(open_rt, sql):
    rt = await open_rt(Panel(cy=[gate := Gate(), says(1)]))
    run = await rt.start(table(run_timeout_seconds=1000), "Go")
    sql("UPDATE rt_runs SET worked_seconds = 999")
    run = await rt.wait(run.id)
    assert (run.status, run.error.code, gate.abandoned.is_set()) == ("failed", "run_timeout", True)
    assert (await rt.resume(run.id)).status == "succeeded"
