import asyncio
from collections import defaultdict

from roundtable.models import ModelError
from roundtable.runtime.live import hub
from tests.support.databases import dump
from tests.support.panel import ASK, DISPATCH, Panel, events_of, says, table

SOLO = table(seats=["ann"], routing=False, vote="number")


def streaming(*pieces, then=None):
    async def reply(request):
        for piece in pieces:
            request.on_text(piece)
            await asyncio.sleep(0.04)
        return then or "".join(pieces)

    return reply


async def followed(rt, table):
    run = await rt.start(table, "Go")
    return [event async for event in rt.events(run.id, follow=True)]


def messages(events):
    texts = defaultdict(str)
    for event in events:
        if event.type == "turn.delta":
            assert event.data["offset"] == len(texts[event.data["message_id"]])
            texts[event.data["message_id"]] += event.data["text"]
    return texts


async def test_a_run_tells_its_story_in_order(open_rt):
    rt = await open_rt(Panel(manager=[ASK, DISPATCH]))
    run = await rt.run(table(seats=["ann"]), "Go")
    await rt.answer(run.pauses[0].id, "2025")
    run = await rt.wait(run.id)
    events, turn = await events_of(rt, run.id), ["turn.started", "turn.completed"]
    assert [event.type for event in events] == [
        *["run.queued", "run.started", *turn, "intent.routed", "clarification.required", "run.waiting"],
        *["pause.answered", "run.resumed", *turn, "intent.routed", "round.started", *turn, *turn, "run.succeeded"],
    ]
    assert [event.seq for event in events] == list(range(1, run.last_seq + 1))
    assert (events[5].data["question"], events[7].data["answer"]) == ("Which year?", "2025")
    assert events[-1].data["answer"] == run.result.answer == "All in all."
    assert [event async for event in rt.events(run.id, after=16)] == events[16:]
    assert [event async for event in rt.events(run.id, after=2**62)] == []


async def test_deltas_add_up_to_the_shown_text_and_are_never_stored(open_rt):
    pieces = ["<th", "ink>secret</think>\n", "Café 🎉 is", " the answer", " here.\n\n**AN", "SWER:** 4", "2"]
    rt = await open_rt(Panel(ann=streaming(*pieces)))
    events = await followed(rt, SOLO)
    kinds = [event.type for event in events]
    completed = events[kinds.index("turn.completed")]
    assert messages(events) == {completed.data["message_id"]: "Café 🎉 is the answer here."}
    assert completed.data["text"] == "Café 🎉 is the answer here."
    assert kinds.count("turn.delta") > 1
    assert kinds.index("turn.started") < kinds.index("turn.delta")
    assert [event for event in events if event.seq] == await events_of(rt, events[0].run_id)


async def test_a_retried_call_discards_its_message_and_starts_another(open_rt):
    broken = streaming("Half a thou", then=ModelError("The stream broke.", retryable=True))
    events = await followed(await open_rt(Panel(ann=[broken, streaming(says(1, "Whole."))])), SOLO)
    (discarded,) = [event for event in events if event.type == "turn.discarded"]
    assert list(messages(events).values()) == ["Half a thou", "Whole."]
    assert discarded.data["message_id"] == next(iter(messages(events)))


async def test_a_model_streams_only_while_someone_watches(run_with):
    await run_with(panel := Panel(), SOLO)
    assert panel.requests[0].on_text is None


async def test_following_stops_at_a_question_and_shows_no_json(open_rt):
    events = await followed(await open_rt(Panel(manager=ASK)), table())
    assert (events[-1].type, messages(events)) == ("run.waiting", {})


async def test_following_another_processs_run_misses_nothing(open_rt):
    watcher, worker = await open_rt(drive=False), await open_rt(Panel())
    run = await watcher.start(table(), "Go")
    stream = watcher.events(run.id, follow=True)
    first = await anext(stream)
    await worker.wait(run.id)
    assert [first, *[event async for event in stream]] == await events_of(worker, run.id)


async def test_a_slow_reader_gets_a_gap_and_every_stored_event(open_rt, monkeypatch):
    monkeypatch.setattr(hub, "MAX_UNREAD", 5)
    rt = await open_rt(Panel())
    run = await rt.start(table(mode="debate", max_rounds=40), "Go")
    stream = rt.events(run.id, follow=True)
    events = [await anext(stream)]
    run = await rt.wait(run.id)
    events += [event async for event in stream]
    assert "stream.gap" in [event.type for event in events]
    assert [event.seq for event in events if event.seq] == list(range(1, run.last_seq + 1))


async def test_each_text_is_stored_once_and_the_checkpoint_does_not_grow(open_rt, db, sql):
    speak = lambda request: says(1, f"<{request.agent_id} {request.round} {'words ' * 50}>")  # noqa: E731
    rt = await open_rt(panel := Panel(ann=speak, bob=speak, cy=speak, chair=speak))
    for rounds in (3, 60):
        await rt.run(table(mode="debate", max_rounds=rounds), "Go")
    await rt.close()
    short, long = (size for (size,) in sql("SELECT length(checkpoint) FROM rt_runs ORDER BY pk"))
    assert long - short < 20
    assert len(panel.of("ann")[-1].messages[-1].content) - len(panel.of("ann")[1].messages[-1].content) < 20
    stored = dump(db)
    assert (stored.count("<ann 60 "), stored.count("<chair 60 ")) == (1, 1)
    assert sql("SELECT count(*) FROM rt_snapshots") == [(2,)]
