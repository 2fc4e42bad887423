import asyncio
import gc
import inspect
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from roundtable import Roundtable, SyncRoundtable
from roundtable.testing import FunctionModel
from tests.support.panel import ASK, DISPATCH, Panel, refused, table


def test_it_has_the_same_calls():
    def calls(kind):
        methods = inspect.getmembers(kind, inspect.isfunction)
        return {
            name: list(inspect.signature(m).parameters) for name, m in methods if name == "__init__" or name[0] != "_"
        }

    assert calls(SyncRoundtable) == calls(Roundtable)


async def test_it_works_inside_a_running_loop_as_in_a_notebook(db):
    with SyncRoundtable(db, models={"main": Panel(manager=[ASK, DISPATCH])}) as rt:
        run = rt.run(table(), "Go")
        rt.answer(rt.pauses()[0].id, "2025")
        assert list(rt.events(run.id, follow=True))[-1].type == "run.succeeded"
        with refused("not_found"):
            rt.get("nope")
    with refused("closed"):
        rt.runs()


def test_threads_can_share_it(db):
    with SyncRoundtable(db, models={"main": Panel()}) as rt, ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(lambda n: rt.run(table(), f"Task {n}"), range(16)))
    assert [(run.task, run.status) for run in runs] == [(f"Task {n}", "succeeded") for n in range(16)]


@pytest.mark.parametrize(
    "script",
    [
        "rt = SyncRoundtable(DB, models=MODELS); print(rt.run(table(), 'Go').status)",
        "print(asyncio.run(Roundtable(DB, models=MODELS).run(table(), 'Go')).status)",
    ],
)
def test_a_script_that_never_closes_it_still_exits_quietly(db, script):
    head = "import asyncio; from roundtable import *; from tests.support.panel import Panel, table"
    code = f"{head}; DB = {str(db)!r}; MODELS = {{'main': Panel()}}; {script}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("succeeded\n", "")


async def test_an_open_roundtable_refuses_another_event_loop(open_rt):
    rt = await open_rt()
    with refused("invalid_input", "SyncRoundtable"):
        await asyncio.to_thread(asyncio.run, rt.runs())


@pytest.mark.databases("sqlite")
def test_ctrl_c_in_a_worker_lets_the_call_in_flight_finish_and_hands_the_run_back(db):
    async def interrupted(request):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        await asyncio.to_thread(was_interrupted.wait)
        return "Yes.\nANSWER: yes"

    was_interrupted = threading.Event()
    with SyncRoundtable(db, models={"main": FunctionModel(interrupted)}) as rt:
        run = rt.start(table(["ann"], routing=False), "Go")
        with pytest.raises(KeyboardInterrupt):
            rt.work(drain_seconds=1000)
        was_interrupted.set()
    with SyncRoundtable(db, models={"main": (panel := Panel())}) as rt:
        assert (rt.get(run.id).status, rt.get(run.id).usage.model_calls) == ("queued", 1)
        assert (rt.wait(run.id).status, panel.calls) == ("succeeded", {"chair": 1})


@pytest.mark.databases("sqlite")
async def test_many_runs_and_a_batch_leave_the_collector_alone(open_rt, tmp_path):
    def look(request):
        seen.add((gc.get_threshold(), gc.get_freeze_count()))
        return "Yes."

    seen = set()
    before = gc.get_threshold()
    gc.set_threshold(700)
    try:
        usual = (gc.get_threshold(), gc.get_freeze_count())
        rt = await open_rt(FunctionModel(look))
        tasks = [f"Task {number}" for number in range(50)]
        await rt.batch(tasks, table(["ann"], routing=False), out=tmp_path / "out.csv", concurrency=50)
    finally:
        gc.set_threshold(*before)
    assert seen == {usual}


@pytest.mark.databases("sqlite")
def test_a_forked_process_finds_it_closed_and_can_exit(db):
    code = f"""
import os, signal
from roundtable import RoundtableError, SyncRoundtable
rt = SyncRoundtable({str(db)!r})
if child := os.fork():
    print(os.waitpid(child, 0)[1], rt.runs())
else:
    signal.alarm(20)
    try:
        rt.runs()
    except RoundtableError as error:
        print(error.code)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout == "closed\n0 []\n"
