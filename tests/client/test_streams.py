"""Streams from a real server, over a network that breaks."""

import asyncio

import pytest

from roundtable import Table, tool
from roundtable.models import ModelError
from roundtable.runtime import entries
from roundtable.runtime.execution.journal import Journal
from roundtable.runtime.live import hub
from roundtable.runtime.service import streams
from tests.client.reading import SOLO, Pen, numbers, of, said, texts, up_to
from tests.support.panel import ASK, DISPATCH, Panel, call, equipped, events_of, refused, table, until, using

ASKING = table(["ann"], name="asking", vote="number")


@pytest.fixture(params=["follow", "subscribe"])
def watch(request):
    """Starts a run, and gives it with its events."""

    async def start(rt):
        if request.param == "follow":
            run = await rt.start(None, "Go")
            return run, rt.events(run.id, follow=True)
        return await subscribed(rt)

    return start


@pytest.fixture
def short_memory(monkeypatch):
    """A reader that has missed two events is sent to a snapshot."""
    monkeypatch.setattr(streams, "MAX_CATCH_UP", 1)


async def subscribed(rt):
    subscription = await rt.subscribe()
    return await rt.start(None, "Go", session_id=subscription.session_id), subscription


async def test_connections_cut_in_the_middle_of_events_lose_and_repeat_nothing(connect, watch):
    rt = await connect(Panel(ann=(pen := Pen())), SOLO)
    run, events = await watch(rt)
    pen.write("One 🎉.")
    seen = await up_to(events, "turn.delta")
    rt.network.cuts += ["Two 🎉".encode()[:-2], b'"turn.comp', b'"run.succ']
    pen.write(" Two 🎉.")
    seen += await up_to(events, "turn.delta")
    pen.finish(" Three.")
    seen += await up_to(events, "run.succeeded")
    assert (rt.network.cuts, texts(seen)) == ([], ["One 🎉. Two 🎉. Three."])
    assert [event for event in seen if event.seq] == await events_of(rt, run.id)
    assert f"Last-Event-ID: {of(seen, 'turn.started')[0].seq}\r".encode() in rt.network.sent


async def test_a_reader_goes_on_across_a_restart_of_the_server(connect, open_rt, watch):
    rt = await connect(Panel(), ASKING, worker=False)
    run, events = await watch(rt)
    seen = await up_to(events, "run.queued")
    waiting, reading = asyncio.create_task(rt.wait(run.id)), asyncio.create_task(up_to(events, "run.succeeded"))
    await until(lambda: asyncio.sleep(0, rt.network.sent.count(b"Last-Event-ID") == 2))
    await rt.server.stop()
    finished = await (await open_rt(Panel())).wait(run.id)
    await rt.server.start()
    assert numbers(seen + await reading) == list(range(1, finished.last_seq + 1))
    assert await waiting == finished


async def test_a_connection_that_falls_silent_is_replaced(connect, watch, monkeypatch):
    monkeypatch.setattr("roundtable.client.following.SILENCE_SECONDS", 0.3)
    rt = await connect(Panel(ann=(pen := Pen())), SOLO)
    _, events = await watch(rt)
    pen.write("One.")
    seen = await up_to(events, "turn.delta")
    rt.network.go_silent()
    pen.finish(" Two.")
    assert texts(seen + await up_to(events, "run.succeeded")) == ["One. Two."]


async def test_an_attempt_that_was_given_up_while_the_reader_was_away_is_discarded(connect, watch):
    rt = await connect(Panel(ann=(pen := Pen())), SOLO)
    run, events = await watch(rt)
    pen.write("Half a thought.")
    seen = await up_to(events, "turn.delta")
    await rt.network.go_down()
    pen.write(ModelError("It broke.", retryable=True))
    pen.finish("Whole.")
    await rt.server.rt.wait(run.id)
    rt.network.come_up()
    seen += await up_to(events, "run.succeeded")
    assert [event.data["message_id"] for event in of(seen, "turn.discarded")] == [
        of(seen, "turn.delta")[0].data["message_id"]
    ]
    assert texts(seen) in ([], ["Whole."])


async def test_a_stream_that_cannot_be_reopened_raises_and_stops_without_a_success(connect, watch):
    rt = await connect(Panel(ann=(pen := Pen())), SOLO, retry_seconds=0.05)
    _, events = await watch(rt)
    pen.write("One.")
    await up_to(events, "turn.delta")
    await rt.network.__aexit__()
    pen.finish()
    with refused("stream_lost"):
        await anext(events)
    assert [event async for event in events] == []


async def test_a_subscription_lasts_across_runs_and_never_replays_history(connect):
    rt = await connect(Panel(manager=[DISPATCH, {"decision": "direct", "answer": "Hello."}]), ASKING)
    subscription = await rt.subscribe()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(anext(subscription), 0.02)
    first = await rt.run(None, "One?", session_id=subscription.session_id)
    second = await rt.run(None, "Two?", session_id=first.session_id)
    seen = await up_to(subscription, "run.succeeded") + await up_to(subscription, "run.succeeded")
    assert numbers(seen) == list(range(1, second.last_seq + 1))
    thought = "ann thinks so."
    assert said(seen) == [
        ("task", "One?"),
        ("turn", thought),
        ("answer", thought),
        ("task", "Two?"),
        ("answer", "Hello."),
    ]
    assert (texts(seen), subscription.cursor) == ([thought], second.last_seq)

    late = await rt.subscribe(first.session_id)
    assert [(message.kind, message.text) for message in late.snapshot.messages] == said(seen)
    await rt.run(None, "Three?", session_id=first.session_id)
    assert said(await up_to(late, "run.succeeded")) == [("task", "Three?"), ("answer", "Hello.")]


async def test_following_a_run_reads_from_its_history_what_the_stream_skips(connect, short_memory):
    rt = await connect(Panel(ann=(pen := Pen())), SOLO)
    events = rt.events((run := await rt.start(None, "Go")).id, follow=True)
    pen.write("One.")
    seen = await up_to(events, "turn.delta")
    await rt.network.go_down()
    for note in "abc":
        await rt.server.rt.interject(run.id, note)
    pen.finish(" Two.")
    pen.finish()
    await rt.server.rt.wait(run.id)
    rt.network.come_up()
    seen += [event async for event in events]
    assert (texts(seen), numbers(seen)) == (["One. Two."], numbers(await events_of(rt, run.id)))


async def test_after_a_gap_only_the_missing_end_comes_once_the_run_has_settled(connect, short_memory):
    model = Panel(manager=[DISPATCH, ASK], ann=(pen := Pen()), bob="Two.\nANSWER: 2")
    rt = await connect(model, table(["ann", "bob"], vote="number"))
    run, subscription = await subscribed(rt)
    pen.write("One.")
    seen = await up_to(subscription, "message.completed")
    while len(texts(seen)) < 2 or len(said(seen)) < 2:
        seen.append(await anext(subscription))
    await rt.network.go_down()
    for note in "abc":
        await rt.server.rt.interject(run.id, note)
    reading = asyncio.create_task(up_to(subscription, "stream.reset"))
    rt.network.come_up()
    await until(lambda: asyncio.sleep(0, f"/runs/{run.id}/events".encode() in rt.network.sent))
    assert not reading.done()
    pen.finish(" And more.")
    recovered = await reading
    assert [event.data["text"] for event in of(recovered, "turn.delta")] == [" And more."]
    assert said(recovered) == [("note", "a"), ("note", "b"), ("note", "c"), ("turn", "One. And more.")]
    assert [event.type for event in recovered if event.type.startswith("run.")] == []
    assert [found["status"] for found in recovered[-1].data["runs"]] == ["waiting_input"]

    (asked,) = of(recovered, "clarification.required")
    (stored,) = await events_of(rt.server.rt, run.id, "clarification.required")
    assert (asked.data, asked.agent_id) == (stored.data, stored.agent_id)
    await rt.cancel(run.id)
    assert [event.type for event in await up_to(subscription, "run.cancelled")] == ["pause.closed", "run.cancelled"]


async def test_dropped_deltas_are_recovered_too(connect, monkeypatch):
    rt = await connect(Panel(ann=(pen := Pen())), SOLO)
    _, subscription = await subscribed(rt)
    pen.write("One.")
    seen = await up_to(subscription, "turn.delta")
    monkeypatch.setattr(hub, "MAX_UNREAD", 0)
    pen.finish(" Two.")
    seen += await up_to(subscription, "stream.reset")
    assert (texts(seen), said(seen)[1:]) == (["One. Two."], [("turn", "One. Two."), ("answer", "One. Two.")])


async def test_an_open_pause_survives_a_reset_and_comes_once(connect, short_memory):
    rt = await connect(Panel(manager=ASK), ASKING)
    run = await rt.run(None, "Go")
    subscription = await rt.subscribe(run.session_id)
    assert (await anext(subscription)).data["pause_id"] == run.pauses[0].id

    async def away(*acts):
        await rt.network.go_down()
        for act in acts:
            await act
        rt.network.come_up()
        return [event.type for event in await up_to(subscription, "stream.reset") if event.type != "message.completed"]

    behind = rt.server.rt
    assert await away(behind.interject(run.id, "a"), behind.interject(run.id, "b")) == ["stream.reset"]
    assert await away(behind.cancel(run.id)) == ["pause.closed", "stream.reset"]


@pytest.mark.parametrize("recovered", [False, True])
async def test_reasoning_and_tool_output_are_never_message_text(connect, monkeypatch, recovered):
    pen = Pen()
    look = tool(risk="read", name="look")(lambda: "raw secret")
    rt = await connect(Panel(ann=[using(call("look")), pen]), equipped("look"), tools=[look])
    run, subscription = await subscribed(rt)
    pen.write("<think>private secret</think>", "Seen.")
    seen = await up_to(subscription, "turn.delta")
    if recovered:
        monkeypatch.setattr(streams, "MAX_CATCH_UP", 1)
        await rt.network.go_down()
    pen.finish(" Done.")
    await rt.server.rt.wait(run.id)
    rt.network.come_up()
    seen += await up_to(subscription, "stream.reset" if recovered else "run.succeeded")
    assert [event.data["result"] for event in of(seen, "tool.completed")] == ["raw secret"]
    assert (texts(seen), {text for _, text in said(seen)}) == (["Seen. Done."], {"Go", "Seen. Done."})


@pytest.mark.parametrize("recovered", [False, True])
async def test_a_nested_table_keeps_its_scope_and_its_end_ends_no_outer_message(connect, monkeypatch, recovered):
    team = table(["x"], model=None, routing=False, vote="number")
    outer = Table(model="main", routing=False, vote="number", seats=[{"id": "ann"}, {"id": "team", "table": team}])
    rt = await connect(Panel(ann=(ann := Pen()), x=(x := Pen())), outer)
    run, subscription = await subscribed(rt)
    ann.write("Outer.")
    x.write("Inner.")
    seen = await up_to(subscription, "turn.delta") + await up_to(subscription, "turn.delta")
    if recovered:
        monkeypatch.setattr(streams, "MAX_CATCH_UP", 1)
        await rt.network.go_down()
    x.finish(" End.")
    while not recovered and (seen[-1].type, seen[-1].agent_id) != ("turn.completed", "team"):
        seen.append(await anext(subscription))
    assert "ann" not in [event.agent_id for event in of(seen, "message.completed")]
    ann.finish(" End.")
    await rt.server.rt.wait(run.id)
    rt.network.come_up()
    seen += await up_to(subscription, "stream.reset" if recovered else "run.succeeded")
    spoken = of(seen, "turn.delta") + of(seen, "message.completed")
    assert {(e.agent_id, *e.scope) for e in spoken if e.agent_id} == {("ann",), ("team",), ("x", "team")}
    assert sorted(texts(seen)) == ["Inner. End.", "Inner. End.", "Outer. End."]


async def test_a_message_that_a_cancel_cuts_off_is_kept(connect):
    rt = await connect(Panel(ann=(pen := Pen())), SOLO)
    run, subscription = await subscribed(rt)
    pen.write("So far.")
    await up_to(subscription, "turn.delta")
    await rt.cancel(run.id)
    cut, _ = await up_to(subscription, "run.cancelled")
    assert (cut.type, cut.data["text"], cut.data["cut_off"]) == ("message.completed", "So far.", True)


async def test_a_snapshot_has_all_that_was_shown_of_a_turn_that_is_cancelled_as_it_is_stored(connect, monkeypatch):
    write = Journal._commit

    async def held(journal, new, *more):
        return await (asyncio.Future() if new[0].kind == entries.REPLY else write(journal, new, *more))

    monkeypatch.setattr(Journal, "_commit", held)
    rt = await connect(Panel(ann=(pen := Pen())), SOLO)
    run, subscription = await subscribed(rt)
    pen.write("Plan")
    seen = await up_to(subscription, "turn.delta")
    pen.write(" A", None)  # While it is being written, this could be the start of ANSWER.
    assert texts(seen + await up_to(subscription, "turn.delta")) == ["Plan A"]
    await rt.cancel(run.id)

    async def kept():
        return [message.text for message in (await rt.subscribe(run.session_id)).snapshot.messages if message.cut_off]

    assert await until(kept) == ["Plan A"]


@pytest.mark.parametrize("ending", ["close", "replace"])
async def test_closing_or_replacing_cancels_a_recovery_and_nothing_more_comes(connect, short_memory, ending):
    rt = await connect(Panel(ann=(pen := Pen())), SOLO)
    run, subscription = await subscribed(rt)
    pen.write("One.")
    await up_to(subscription, "turn.delta")
    await rt.network.go_down()
    for note in "abc":
        await rt.server.rt.interject(run.id, note)
    rt.network.come_up()
    reading = asyncio.create_task(anext(subscription, "ended"))
    await until(lambda: asyncio.sleep(0, f"/runs/{run.id}/events".encode() in rt.network.sent))
    await (rt.close() if ending == "close" else rt.subscribe(run.session_id))
    tasks = [task for task in asyncio.all_tasks() if task.get_name() == "roundtable-subscription"]
    assert (await reading, len(tasks)) == ("ended", 0 if ending == "close" else 1)
    pen.finish()
    pen.finish()
    await rt.server.rt.wait(run.id)
    assert [event async for event in subscription] == []


async def test_a_failed_subscription_is_started_again_from_its_cursor(connect):
    rt = await connect(Panel(manager=[ASK, DISPATCH]), ASKING, retry_seconds=0)
    run, failed = await subscribed(rt)
    seen = await up_to(failed, "run.waiting")
    await rt.network.go_down()
    with refused("stream_lost"):
        await anext(failed)
    await rt.server.rt.answer(seen[-1].data["pause_ids"][0], "2025")
    rt.network.come_up()
    seen += await up_to(await rt.subscribe(run.session_id, after=failed.cursor), "run.succeeded")
    assert (numbers(seen), len(of(seen, "clarification.required"))) == (numbers(await events_of(rt, run.id)), 1)
