import asyncio
from contextlib import AsyncExitStack, aclosing

import httpx2
import pytest
from sqlalchemy import event as sql_events

from roundtable.runtime.live import hub, relay
from roundtable.runtime.service import streams
from roundtable.server import sse
from tests.support.panel import ASK, DISPATCH, Gate, Panel, says, table, until
from tests.support.server import ok, up_to

SOLO = table(["ann"], routing=False, vote="number")
both = pytest.mark.databases("sqlite", "postgres")


def speaking(text, gate):
    async def reply(request):
        request.on_text(text)
        return await gate(request)

    return reply


def seqs(events):
    return [event["seq"] for event in events if event["seq"]]


async def answer(caller, run):
    ok(await caller.do(f"pauses/{run['pauses'][0]['id']}/answer", text="2026"), 202)


@both
async def test_a_stream_resumes_across_a_restart_and_closes_with_its_run(serve):
    server = await serve(Panel(manager=[ASK, DISPATCH]))
    ada = await server.caller()
    run = await ada.run()
    path = f"runs/{run['id']}/events"
    async with ada.watching(path) as events:
        seen = await up_to(events, "run.waiting")
        await server.stop()
        assert [event async for event in events] == []
    await server.start()
    async with ada.watching(f"{path}?after=1", after=seen[-1]["frame_id"]) as events:
        await answer(ada, run)
        seen += [event async for event in events]
    assert seqs(seen) == list(range(1, (await ada.settled(run))["last_seq"] + 1))
    assert [event["frame_id"] for event in seen if event["seq"]] == list(map(str, seqs(seen)))
    assert seen[-1]["type"] == "run.succeeded"
    assert (await ada.get(f"/v1/{path}?after={seen[-1]['seq']}")).status_code == 204


async def test_a_reader_that_comes_late_gets_the_text_so_far(serve):
    gate = Gate(says(1, "Half of it."))
    ada = await (await serve(Panel(ann=speaking("Half of", gate)), SOLO)).caller()
    run = await ada.launch()
    await gate.reached.wait()
    async with ada.watching(f"runs/{run['id']}/events") as events:
        delta = (await up_to(events, "turn.delta"))[-1]
        gate.opened.set()
        done = (await up_to(events, "turn.completed"))[-1]
    assert (delta["data"]["offset"], delta["data"]["text"], delta["frame_id"]) == (0, "Half of", None)
    assert (done["data"]["message_id"], done["data"]["text"]) == (delta["data"]["message_id"], "Half of it.")


async def test_stopping_keeps_the_text_so_far_marked_as_cut(serve):
    gate = Gate()
    ada = await (await serve(Panel(ann=speaking("Half of", gate)), SOLO)).caller()
    run = await ada.launch()
    async with ada.watching(f"runs/{run['id']}/events") as events:
        await up_to(events, "turn.delta")
        ok(await ada.do(f"runs/{run['id']}/cancel"))
        await up_to(events, "run.cancelled")

    async def said():
        return (await ada.read(f"sessions/{run['session_id']}"))["messages"][1:]

    assert [(message["text"], message["cut_off"]) for message in await until(said)] == [("Half of", True)]


@both
async def test_streams_tell_of_what_another_process_does(serve, open_rt):
    ada = await (await serve(worker=False)).caller()
    run, worker = await ada.launch(), await open_rt(Panel(manager=[ASK, DISPATCH]))
    async with ada.watching(f"runs/{run['id']}/events") as events, ada.watching("pauses/stream") as pauses:
        (pause,) = (await worker.wait(run["id"])).pauses
        assert (await anext(pauses))["id"] == pause.id
        await worker.answer(pause.id, "2026")
        assert (await anext(pauses))["status"] == "answered"
        ended = await worker.wait(run["id"])
        assert seqs([event async for event in events]) == list(range(1, ended.last_seq + 1))


async def test_a_session_stream_goes_on_from_a_snapshot_across_runs(serve):
    ada = await (await serve(Panel(manager=[{"decision": "direct", "answer": "At once."}, DISPATCH]))).caller()
    session_id = ok(await ada.do("sessions"), 201)["id"]
    first = await ada.run("One?", session_id=session_id)
    snapshot = await ada.read(f"sessions/{session_id}")
    assert [(message["kind"], message["text"]) for message in snapshot["messages"]] == [
        ("task", "One?"),
        ("answer", "At once."),
    ]
    async with ada.watching(f"sessions/{session_id}/events", after=snapshot["cursor"]) as events:
        second = await ada.launch("Two?", session_id=session_id)
        seen = await up_to(events, "run.succeeded")
    assert (seqs(seen)[0], {event["run_id"] for event in seen}) == (first["last_seq"] + 1, {second["id"]})
    assert "At once." not in str(seen)


@pytest.mark.parametrize(("cursor", "reason"), [(1, "cursor_too_old"), (999, "cursor_ahead")])
async def test_a_cursor_that_cannot_be_served_gets_a_gap_signal(serve, monkeypatch, cursor, reason):
    monkeypatch.setattr(streams, "MAX_CATCH_UP", 5)
    ada = await (await serve()).caller()
    run = await ada.run()
    async with ada.watching(f"sessions/{run['session_id']}/events", after=cursor) as events:
        gap = await anext(events)
    assert (gap["type"], gap["data"]["reason"], gap["frame_id"]) == ("stream.gap", reason, str(run["last_seq"]))
    async with ada.watching(f"runs/{run['id']}/events", after=cursor) as events:
        assert [event["type"] async for event in events] == ["stream.gap", "run.succeeded"]


async def test_a_reader_that_stalls_holds_neither_the_run_nor_memory(serve, monkeypatch):
    async def flood(request):
        await is_watched.wait()
        while not any(watch.has_gap for watch in watches()):
            request.on_text("word " * 100_000)
            await asyncio.sleep(0.03)
        return says(1)

    def watches():
        return [watch for listed in server.app.state.service.services.hub.watches.values() for watch in listed]

    monkeypatch.setattr(hub, "MAX_UNREAD", 3)
    is_watched = asyncio.Event()
    server = await serve(Panel(ann=flood), SOLO)
    ada = await server.caller()
    run = await ada.launch()
    async with ada.watching(f"runs/{run['id']}/events") as events:
        is_watched.set()
        ended = await ada.settled(run)
        assert (ended["status"], [len(watch.unread) <= 3 for watch in watches()]) == ("succeeded", [True])
        seen = [event async for event in events]
    assert seqs(seen) == list(range(1, ended["last_seq"] + 1))
    assert "slow_reader" in [event["data"].get("reason") for event in seen]


async def test_idle_streams_beat_and_ask_the_database_nothing(serve, monkeypatch):
    monkeypatch.setattr(sse, "HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(relay, "LOOK_SECONDS", 3600)
    server = await serve(worker=False)
    ada, statements = await server.caller(), []
    run = await ada.launch()
    async with AsyncExitStack() as stack:
        path = f"/v1/runs/{run['id']}/events?after={run['last_seq']}"
        responses = [await stack.enter_async_context(ada.stream("GET", path)) for _ in range(5)]
        readers = [await stack.enter_async_context(aclosing(response.aiter_lines())) for response in responses]
        for count in (3, 10):
            statements.clear()
            for lines in readers * count:
                while await anext(lines) != ": heartbeat":
                    pass
            engine = server.app.state.service.store.engine.sync_engine
            sql_events.listen(engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    assert [statement for statement in statements if "rt_events" in statement or "last_seq" in statement] == []


async def test_the_inbox_stream_has_the_callers_open_pauses_and_then_their_changes(serve):
    server = await serve(Panel(manager=ASK))
    ada, bo = await server.caller("ada"), await server.caller("bo")
    earlier = await ada.run("One?")
    async with ada.watching("pauses/stream") as pauses:
        seen = [await anext(pauses)]
        await bo.run("Not hers?")
        await ada.run("Two?")
        seen.append(await anext(pauses))
        await ada.do(f"runs/{earlier['id']}/cancel")
        seen.append(await anext(pauses))
    assert [(pause["task"], pause["status"]) for pause in seen] == [
        ("One?", "open"),
        ("Two?", "open"),
        ("One?", "cancelled"),
    ]


async def test_a_new_connection_begins_by_confirming_the_readers_cursor(serve):
    ada = await (await serve(Panel(manager=ASK))).caller()
    run = await ada.run()
    cursor = {"Last-Event-ID": str(run["last_seq"])}
    for path in (f"runs/{run['id']}", f"sessions/{run['session_id']}"):
        async with (
            ada.stream("GET", f"/v1/{path}/events", headers=cursor) as response,
            aclosing(aiter(httpx2.EventSource(response))) as frames,
        ):
            first = await anext(frames)
        assert (first.id, first.data, first.retry) == (cursor["Last-Event-ID"], "", 1000)
