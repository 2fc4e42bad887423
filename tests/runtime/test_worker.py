import asyncio
import re
import threading

import asyncpg
import pytest

from roundtable import tool
from roundtable.domain.errors import SetupError
from roundtable.models import registry
from roundtable.runtime.workers import setups, worker
from roundtable.testing import Reply
from tests.support.panel import ASK, DISPATCH, Gate, Panel, call, equipped, prompt, refused, says, table, until, using
from tests.support.workers import SOLO, once, told, working


def tasks_seen(panel):
    return [re.search(r"<task>\n(.*)\n</task>", prompt(request))[1] for request in panel.of("ann")]


@pytest.fixture
async def web(open_rt):
    return await open_rt(drive=False)


async def test_runs_stay_queued_until_a_worker_takes_them_oldest_first(web, open_rt):
    rt = await open_rt(panel := Panel())
    runs = [await web.start(SOLO, task) for task in ("one", "two", "three")]
    assert ([(await rt.get(run.id)).status for run in runs], panel.calls) == (["queued"] * 3, {})
    async with working(rt, concurrency=1):
        assert [(await web.wait(run.id)).status for run in runs] == ["succeeded"] * 3
    assert tasks_seen(panel) == ["one", "two", "three"]


async def test_users_take_turns(web, open_rt):
    runs = [await web.start(SOLO, task, user_id=task[0]) for task in ("a1", "a2", "a3", "b1", "b2", "c1")]
    async with working(await open_rt(panel := Panel()), concurrency=1):
        for run in runs:
            await web.wait(run.id)
    assert tasks_seen(panel) == ["a1", "b1", "c1", "a2", "b2", "a3"]


async def test_slots_are_shared_between_users_and_never_exceeded(web, open_rt):
    runs = [await web.start(SOLO, task, user_id=task[0]) for task in ("a1", "a2", "a3", "a4", "b1", "b2")]
    async with working(await open_rt(panel := Panel(ann=(gate := Gate()))), concurrency=3):
        for run in (runs[0], runs[1], runs[4]):
            await told(web, run, "turn.started")
        assert [run.task for run in await web.runs(status="queued")] == ["b2", "a4", "a3"]
        gate.opened.set()
        assert {(await web.wait(run.id)).status for run in runs} == {"succeeded"}
    assert panel.calls == {"ann": 6}


async def test_workers_share_the_runs_and_repeat_none(web, open_rt):
    panels = [Panel(ann=(gate := Gate())), Panel(ann=gate)]
    async with working(await open_rt(panels[0]), concurrency=3), working(await open_rt(panels[1]), concurrency=3):
        runs = await asyncio.gather(*(web.start(SOLO, f"task {number}") for number in range(20)))

        async def both_are_full():
            return [panel.calls for panel in panels] == [{"ann": 3}] * 2

        await until(both_are_full)
        gate.opened.set()
        assert {(await web.wait(run.id)).attempts for run in runs} == {1}
    assert sorted(tasks_seen(panels[0]) + tasks_seen(panels[1])) == sorted(run.task for run in runs)


@pytest.mark.databases("postgres")
async def test_a_run_that_another_worker_is_taking_holds_up_no_other_user(web, open_rt, db):
    taken, free = [await web.start(SOLO, "Go", user_id=user) for user in ("ann", "bob")]
    rival = await asyncpg.connect(db)
    async with rival.transaction():
        await rival.execute("SELECT 1 FROM rt_runs WHERE id = $1 FOR UPDATE", taken.id)
        async with working(await open_rt(Panel()), concurrency=1):
            assert (await web.wait(free.id)).status == "succeeded"
    await rival.close()


async def test_a_launch_and_an_answer_wake_an_idle_worker(web, open_rt, monkeypatch):
    monkeypatch.setattr(worker, "SWEEP_SECONDS", 1e6)
    async with working(await open_rt(Panel(manager=[ASK, DISPATCH]))):
        await web.wait((await web.start(SOLO, "Be there first")).id)
        run = await web.wait((await web.start(table(), "Go")).id)
        await web.answer(run.pauses[0].id, "2026")
        assert (await web.wait(run.id)).status == "succeeded"


@pytest.mark.parametrize(("on_timeout", "status"), [("assume", "succeeded"), ("fail", "failed")])
async def test_a_worker_applies_a_deadline_that_nobody_looks_at(open_rt, sql, monkeypatch, on_timeout, status):
    monkeypatch.setattr(worker, "SWEEP_SECONDS", 0.02)
    rt = await open_rt(Panel(manager=[ASK, DISPATCH]))
    await rt.run(table(pause_timeout_seconds=1000, on_pause_timeout=on_timeout), "Go")

    async def ended():  # Reading through Roundtable would apply the deadline too.
        return sql("SELECT status FROM rt_runs") == [(status,)]

    async with working(rt):
        await asyncio.to_thread(sql, "UPDATE rt_pauses SET expires_at = 1")
        await until(ended)
    assert sql("SELECT status FROM rt_pauses") == [("expired",)]


@tool(risk="read")
def rare() -> str:
    return "Found."


async def test_a_run_that_a_worker_cannot_do_says_why_and_holds_up_no_other(web, open_rt):
    needy = [await web.start(equipped("rare"), "Needs a tool") for _ in range(2)]
    plain = await web.start(SOLO, "Needs none")
    async with working(await open_rt(Panel()), concurrency=1):
        assert (await web.wait(plain.id)).status == "succeeded"
        for run in await web.runs(status="queued"):
            assert (run.version, run.attempts, "rare" in run.blocked_reason) == (1, 0, True)
        queue = await web.queue()
        assert (queue.blocked, "rare" in queue.oldest_queued.blocked_reason) == (2, True)
        async with working(await open_rt(Panel(ann=using(call("rare"))), tools=[rare])):
            done = [await web.wait(run.id) for run in needy]
    assert {(run.status, run.blocked_reason) for run in done} == {("succeeded", None)}


async def test_a_provider_is_first_loaded_off_the_event_loop(web, open_rt, monkeypatch):
    def connect(config):
        threads.append(threading.current_thread())
        raise SetupError("No such\0model.")

    threads = []
    monkeypatch.setattr(registry, "connect", connect)
    run = await web.start(SOLO, "Go", model="nobody:knows")
    async with working(await open_rt()):

        async def reason():
            return (await web.get(run.id)).blocked_reason

        assert "No such" in await until(reason)
    assert threads[0] is not threading.current_thread()


async def test_a_blocked_run_is_taken_once_what_it_lacked_is_there(web, open_rt, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "SWEEP_SECONDS", 0.02)
    monkeypatch.setattr(setups, "UNABLE_SECONDS", 0.1)
    (folder := tmp_path / "work").mkdir()
    run = await web.start(SOLO, "Go", workspace=folder)
    folder.rmdir()
    async with working(await open_rt(Panel())):
        await once(web, run, blocked_reason=f"The run's workspace {folder} is not here.")
        folder.mkdir()
        assert (await web.wait(run.id)).status == "succeeded"


async def test_a_run_from_a_newer_release_is_left_for_a_newer_worker(web, open_rt, sql):
    rt = await open_rt(Panel(manager=[ASK, DISPATCH]))
    newer = await rt.run(table(), "Go")
    await web.answer(newer.pauses[0].id, "2026")
    [(checkpoint,)] = sql("SELECT checkpoint FROM rt_runs")
    sql("UPDATE rt_runs SET checkpoint = ?", re.sub(r'(version":) ?\d+', r"\g<1>999", checkpoint, count=1))
    async with working(rt, max_attempts=1):

        async def looked_at():
            run = await web.get(newer.id)
            return (run.blocked_reason or run.error) and run

        run = await until(looked_at)
        assert (run.status, run.attempts, "Upgrade" in run.blocked_reason) == ("queued", 1, True)
        assert (await web.wait((await web.start(table(), "Go")).id)).status == "succeeded"


async def test_a_cancel_frees_the_workers_slot(web, open_rt):
    first, second = await web.start(SOLO, "one"), await web.start(SOLO, "two")
    async with working(await open_rt(Panel(ann=[gate := Gate(), says(1)])), concurrency=1):
        await gate.reached.wait()
        await web.cancel(first.id)
        assert (await web.wait(second.id)).status == "succeeded"
    assert gate.abandoned.is_set()


async def test_a_batchs_cap_holds_over_workers_and_a_higher_one_goes_on(web, open_rt, tmp_path):
    panel, rows = Panel(ann=Reply(says(1), input_tokens=0, output_tokens=4000)), [f"row {n}" for n in range(6)]
    async with working(await open_rt(panel)), working(await open_rt(panel)):
        capped = await web.batch(rows, SOLO, out=tmp_path / "out.csv", max_total_tokens=15_000)
        assert (capped.stopped.code, 0 < panel.calls["ann"] <= 3) == ("budget", True)
        done = await web.batch(rows, SOLO, out=tmp_path / "out.csv", max_total_tokens=100_000)
    assert (done.succeeded, panel.calls) == (6, {"ann": 6})


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize(
    "terms",
    [{"concurrency": 0}, {"max_attempts": 0}, {"retry_delays": []}, {"retry_delays": [-1]}, {"drain_seconds": "1"}],
)
async def test_bad_terms_are_refused_by_name(open_rt, terms):
    with refused("invalid_input", next(iter(terms))):
        await (await open_rt()).work(**terms)


@pytest.mark.databases("sqlite")
async def test_a_roundtable_that_does_not_drive_is_no_worker(web):
    with refused("invalid_input", "drive=False"):
        await web.work()
