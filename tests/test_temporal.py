"""Workers on a real Temporal dev server. The client in these tests only ever writes to SQL."""

import asyncio
import os
import sys
import traceback
import uuid
from contextlib import asynccontextmanager
from functools import partial

import pytest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode
from temporalio.workflow import Info

from roundtable import RoundtableError, tool
from roundtable.models import ModelError
from roundtable.runtime.workers.temporal import dispatcher, workflow
from roundtable.runtime.workers.temporal.connection import Settings
from scripts.servers import free_port
from tests.support.panel import ASK, DISPATCH, Gate, Panel, equipped, events_of, prompt, refused, says, table, until

KEY = "made-up-key-for-this-test"
ALONE = table(["ann"], routing=False, vote="number")


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        monkeypatch.delenv(name)
    (tmp_path / "temporal.toml").touch()
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "temporal.toml"))
    monkeypatch.setenv("TEMPORAL_TASK_QUEUE", uuid.uuid4().hex)
    monkeypatch.setattr("roundtable.runtime.workers.worker.SWEEP_SECONDS", 0.1)


@pytest.fixture
async def rt(open_rt):
    return await open_rt(drive=False)


@pytest.fixture
async def flow(temporal_server):
    """The handle of a run's workflow."""
    client = await Client.connect(temporal_server.address)
    return lambda run: client.get_workflow_handle(f"roundtable-{run.id}")


@pytest.fixture
def worker(open_rt, temporal_server):
    @asynccontextmanager
    async def at_work(model, tools=(), **terms):
        task = asyncio.create_task((await open_rt(model, tools=tools)).work(temporal=temporal_server.address, **terms))
        try:
            yield task
        finally:
            task.cancel()
            await asyncio.wait([task])
        assert task.cancelled(), task.exception()

    return at_work


async def recorded(handle, kind):
    """Wait until the workflow's history has such an event."""

    async def is_there():
        return any(event.HasField(f"{kind}_event_attributes") for event in (await handle.fetch_history()).events)

    await until(is_there)


async def kinds(rt, run):
    return [event.type for event in await events_of(rt, run.id)]


@pytest.mark.databases("sqlite", "postgres")
async def test_a_run_is_launched_and_answered_and_only_its_id_enters_the_history(rt, worker, flow):
    async with worker(panel := Panel(manager=[ASK, DISPATCH], ann=says(1, "Private reply."))):
        run = await rt.start(table(vote="number"), "Private task", user_id="private-user")
        run = await rt.wait(run.id)
        await recorded(flow(run), "activity_task_completed")
        await rt.answer(run.pauses[0].id, "Private answer")
        run = await rt.wait(run.id)
        await flow(run).result()
    assert (run.result.verdict, panel.calls["manager"], panel.calls["ann"]) == ("1", 2, 1)
    events = (await flow(run).fetch_history()).events
    history = b"".join(event.SerializeToString() for event in events)
    assert run.id.encode() in history
    assert b"private" not in history.lower()
    assert b"Which year" not in history
    assert sum(event.HasField("activity_task_scheduled_event_attributes") for event in events) <= 3


async def test_a_cancel_stops_the_call_in_flight_and_ends_the_workflows(rt, worker, flow):
    async with worker(Panel(manager=ASK, ann=(gate := Gate()))):
        waiting, working = await rt.start(table(), "Which?"), await rt.start(ALONE, "How many?")
        await gate.reached.wait()
        await rt.wait(waiting.id)
        await recorded(flow(waiting), "activity_task_completed")
        for run in (waiting, working):
            await rt.cancel(run.id)
            await flow(run).result()
        assert gate.abandoned.is_set()


async def test_the_workflow_applies_a_deadline_when_nobody_else_looks(rt, worker, flow, monkeypatch):
    monkeypatch.setattr("roundtable.runtime.workers.worker.SWEEP_SECONDS", 3600)
    tables = [table(vote="number", pause_timeout_seconds=0.5, on_pause_timeout=policy) for policy in ("assume", "fail")]
    runs = [await rt.start(timed, "How many?") for timed in tables]
    async with worker(Panel(manager=lambda request: DISPATCH if ASK["assumption"] in prompt(request) else ASK)):
        for run in runs:
            await until(partial(exists, flow(run)))
            await flow(run).result()
    for run, status in zip(runs, ("succeeded", "failed"), strict=True):
        assert "pause.closed" in await kinds(rt, run)
        assert (await rt.get(run.id)).status == status


async def test_a_workflow_with_a_long_history_goes_on_as_a_new_one(rt, worker, flow, monkeypatch):
    # The server would suggest it only after thousands of events.
    monkeypatch.setattr(Info, "is_continue_as_new_suggested", lambda info: info.get_current_history_length() > 6)
    async with worker(panel := Panel(manager=[ASK, DISPATCH])):
        run = await rt.wait((await rt.start(table(vote="number"), "How many?")).id)
        await recorded(flow(run), "activity_task_completed")
        await rt.answer(run.pauses[0].id, "2026")
        run = await rt.wait(run.id)
        await flow(run).result()
    began = (await flow(run).fetch_history()).events[0].workflow_execution_started_event_attributes
    assert (run.status, panel.calls["manager"]) == ("succeeded", 2)
    assert began.continued_execution_run_id
    assert began.priority.fairness_key


async def test_a_run_of_another_database_is_named_and_its_workflow_ends(worker, temporal_server, caplog):
    client, queue = await Client.connect(temporal_server.address), os.environ["TEMPORAL_TASK_QUEUE"]
    async with worker(Panel()):
        await client.execute_workflow(workflow.RunWorkflow.run, "stray", id=queue, task_queue=queue)
    assert [record.run_id for record in caplog.records if "not in this database" in record.message] == ["stray"]


async def exists(handle):
    try:
        return await handle.describe()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise


async def test_a_passing_failure_is_retried_and_a_resume_starts_a_new_workflow(rt, worker, flow):
    panel = Panel(ann=ModelError("Busy.", retryable=True))
    async with worker(panel, retry_delays=[0.2], max_attempts=2):
        run = await rt.wait((await rt.start(ALONE, "How many?")).id)
        assert (run.status, (await kinds(rt, run)).count("run.retrying")) == ("failed", 1)
        await flow(run).result()
        panel.scripts["ann"] = says(7)
        assert (await rt.resume(run.id)).result.verdict == "7"


async def test_a_batch_runs_within_the_workers_concurrency(rt, worker, flow, tmp_path):
    async def is_full():
        return len(panel.of("ann")) >= 2 and len(runs := await rt.runs(batch="three")) == 3 and runs

    async with worker(panel := Panel(ann=(gate := Gate())), concurrency=2):
        batch = asyncio.create_task(rt.batch(["A", "B", "C"], ALONE, out=tmp_path / "out.csv", name="three"))
        for run in await until(is_full):
            await until(partial(exists, flow(run)))
            await recorded(flow(run), "activity_task_scheduled")
        assert sorted(run.status for run in await rt.runs()) == ["queued", "running", "running"]
        gate.opened.set()
        await batch
    assert ([run.status for run in await rt.runs()], panel.calls["ann"]) == (["succeeded"] * 3, 3)


async def test_a_worker_without_the_tool_says_why_and_leaves_the_run_to_another(rt, worker):
    async def reason():
        return (await rt.get(run.id)).blocked_reason

    async with worker(Panel()):
        run = await rt.start(equipped("abacus"), "How many?")
        assert "abacus" in await until(reason)
        async with worker(Panel(), tools=[tool(name="abacus", risk="read")(lambda: 1)]):
            run = await rt.wait(run.id)
    assert (run.status, run.attempts, run.blocked_reason) == ("succeeded", 1, None)


async def test_a_stopping_worker_keeps_the_call_in_flight_and_hands_the_run_on(rt, worker, flow):
    async with worker(first := Panel(manager=(gate := Gate(DISPATCH)))) as task:
        run = await rt.start(table(vote="number"), "How many?")
        await gate.reached.wait()
        task.cancel()
        await recorded(flow(run), "activity_task_completed")
        gate.opened.set()
        await asyncio.wait([task])
    assert ((await rt.get(run.id)).status, first.calls) == ("queued", {"manager": 1})
    async with worker(second := Panel()):
        assert (await rt.wait(run.id)).status == "succeeded"
    assert "manager" not in second.calls


async def test_a_call_outlives_an_activity_that_temporal_gives_up_on(rt, worker, flow, monkeypatch):
    monkeypatch.setattr(workflow, "SILENCE_SECONDS", 1)
    monkeypatch.setattr("temporalio.activity.heartbeat", lambda: None)
    async with worker(panel := Panel(ann=(gate := Gate()))):
        run = await rt.start(ALONE, "How many?")
        await gate.reached.wait()
        await recorded(flow(run), "timer_started")  # The second attempt has found the run at work.
        gate.opened.set()
        run = await rt.wait(run.id)
    assert (run.status, run.attempts, panel.calls["ann"]) == ("succeeded", 1, 1)


async def test_a_lost_signal_is_sent_again(rt, worker, monkeypatch, caplog):
    async def lose_one(*_, **__):
        monkeypatch.setattr(Client, "start_workflow", start)
        raise RPCError(f"Unknown key {KEY}", RPCStatusCode.UNAVAILABLE, b"")

    start = Client.start_workflow
    monkeypatch.setattr(Client, "start_workflow", lose_one)
    monkeypatch.setattr(dispatcher, "LEASE_SECONDS", 1)
    monkeypatch.setenv("TEMPORAL_API_KEY", KEY)
    monkeypatch.setenv("TEMPORAL_TLS", "false")
    async with worker(Panel()):
        assert (await rt.wait((await rt.start(ALONE, "How many?")).id)).status == "succeeded"
    assert "Unknown key ***" in caplog.text
    assert KEY not in caplog.text


async def test_a_workflow_that_was_terminated_is_started_again(rt, worker, flow, monkeypatch):
    async def is_running():
        return (await flow(run).describe()).status == WorkflowExecutionStatus.RUNNING

    monkeypatch.setattr(dispatcher, "REMINDER_SECONDS", 0.2)
    async with worker(Panel(manager=ASK)):
        run = await rt.wait((await rt.start(table(), "How many?")).id)
        await flow(run).terminate()
        await until(is_running)


async def test_a_namespace_that_is_not_there_is_named(open_rt, temporal_server, monkeypatch):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "nowhere")
    with refused("temporal_error", "nowhere"):
        await (await open_rt()).work(temporal=temporal_server.address)


async def test_a_key_turns_tls_on_so_it_is_never_sent_in_the_clear(open_rt, monkeypatch):
    heard = asyncio.Queue()

    async def listen(reader, writer):
        heard.put_nowait(await reader.read(4096))
        writer.close()

    monkeypatch.setenv("TEMPORAL_API_KEY", KEY)
    monkeypatch.setenv("TEMPORAL_TLS_SERVER_NAME", "temporal.test")
    async with await asyncio.start_server(listen, "127.0.0.1", port := free_port()):
        with refused("temporal_error", f"127.0.0.1:{port}"):
            await (await open_rt()).work(temporal=f"127.0.0.1:{port}")
    hello = await heard.get()
    assert hello.startswith(b"\x16\x03")
    assert b"temporal.test" in hello
    assert KEY not in repr(Settings.load("localhost:7233"))


@pytest.mark.parametrize(
    ("address", "file", "variables", "cause"),
    [
        (" ", "", {}, "is empty"),
        (f"https://me:{KEY}@127.0.0.1", "", {}, "host:port"),
        (None, "", {}, "refused"),
        (None, f'[profile.default]\napi_key = "{KEY}', {}, "settings"),
        (None, "", {"TEMPORAL_TLS_SERVER_CA_CERT_PATH": "absent.pem"}, "absent.pem"),
        (None, "", {"TEMPORAL_API_KEY": f"{KEY}\nmore"}, "Temporal"),
    ],
)
async def test_bad_settings_are_named_without_the_key(open_rt, tmp_path, monkeypatch, address, file, variables, cause):
    (tmp_path / "temporal.toml").write_text(file)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(RoundtableError, match=cause) as caught:
        await (await open_rt()).work(temporal=address or f"127.0.0.1:{free_port()}")
    assert KEY not in "".join(traceback.format_exception(caught.value))


async def test_without_the_library_the_extra_is_named(open_rt, monkeypatch):
    monkeypatch.setitem(sys.modules, "temporalio", None)
    with refused("missing_extra", r"\[temporal\]"):
        await (await open_rt()).work(temporal="localhost:7233")
