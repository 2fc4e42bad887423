"""Streams and snapshots that no Roundtable server should send."""

from datetime import UTC, datetime

import pytest

from roundtable import Event, Pause
from roundtable.client import drafts, transcript
from roundtable.client.transcript import Transcript
from roundtable.domain.sessions import Message, Session
from tests.client.faults import answering, streaming
from tests.client.reading import of, said, texts, up_to
from tests.support.panel import refused

NOW = datetime.now(UTC)


def event(kind, seq=None, **data):
    return Event(seq=seq, type=kind, session_id="s", run_id="r", agent_id="ann", at=NOW, data=data)


def delta(text, offset=0, message_id="m"):
    return event("turn.delta", turn=message_id, message_id=message_id, offset=offset, text=text)


def completed(seq, text, message_id="m"):
    about = {"stage": "seat_round", "round": 1, "cut_off": False}
    return event("turn.completed", seq, turn=message_id, message_id=message_id, text=text, **about)


def message(text, seq=5, message_id="m"):
    return Message(id=message_id, kind="turn", run_id="r", seq=seq, agent_id="ann", text=text)


def snapshot(*messages, cursor=9, pauses=(), has_earlier=False):
    fixed = {"id": "s", "user_id": "u", "settled": True, "control_version": 0, "taken_over_by": None, "runs": []}
    return Session(cursor=cursor, messages=messages, pauses=pauses, has_earlier=has_earlier, **fixed)


GAP = event("stream.gap", reason="slow_reader")
ASKED = {"kind": "clarification", "question": "Which?"}
PAUSE = Pause(
    id="p", run_id="r", user_id="u", metadata={}, task="", status="open", agent_id="a", created_at=NOW, **ASKED
)


@pytest.fixture
def subscribe(pretend):
    """To a server that sends these events, and then has this snapshot."""

    async def start(events, then=None, later=(), **options):
        snapshots = [answering(one.model_dump_json()) for one in (snapshot(cursor=0), then or snapshot())]
        routes = {"sessions/s": snapshots, "sessions/s/events": [streaming(*events), streaming(*later)]}
        return await (await pretend(routes, **options)).subscribe("s")

    return start


@pytest.mark.parametrize(
    ("events", "then", "cause"),
    [
        ([delta("One"), GAP], snapshot(message("Two and more")), "does not go on"),
        ([delta("One"), GAP], snapshot(message("On")), "does not go on"),
        ([completed(1, "One"), GAP], snapshot(message("Two", seq=1)), "does not go on"),
        ([delta("One"), GAP], snapshot(message("One more"), message("One more", seq=6)), "repeats a message id"),
        ([completed(1, "One"), GAP], snapshot(cursor=0), "ends at event 0"),
        ([delta("One"), delta("Two and more")], None, "other text"),
        ([delta("One"), completed(1, "Two")], None, "does not go on"),
        ([completed(1, "One"), completed(2, "One")], None, "ended twice"),
    ],
)
async def test_what_contradicts_the_text_shown_is_an_error_and_not_guessed_at(subscribe, events, then, cause):
    subscription, seen = await subscribe(events, then), []
    with refused("stream_mismatch", cause):
        async for one in subscription:
            seen.append(one)
    assert (texts(seen), [one async for one in subscription]) == (["One"], [])


@pytest.mark.parametrize("skipping", [delta("end", offset=8), event("round.started", 2)])
async def test_a_gap_that_is_not_signalled_is_recovered_too(subscribe, skipping):
    seen = await up_to(await subscribe([delta("One"), skipping], snapshot(message("One and end"))), "stream.reset")
    assert (texts(seen), said(seen)) == (["One and end"], [("turn", "One and end")])


async def test_a_pause_comes_once_whichever_of_stream_and_snapshot_is_first(subscribe):
    last = event("run.waiting", 11)
    for first in ([event("clarification.required", 1, pause_id="p")], []):
        later = [event("clarification.required", 10, pause_id="p"), last]
        seen = await up_to(await subscribe([*first, GAP], snapshot(pauses=[PAUSE]), later), "run.waiting")
        assert [one.seq for one in of(seen, "clarification.required")] == [1 if first else None]


async def test_repeated_events_and_late_deltas_are_dropped_and_unknown_types_pass(subscribe):
    events = [delta("One"), delta("ne two", 1), completed(1, "One two"), completed(1, "One two"), delta("One")]
    seen = await up_to(await subscribe([*events, event("new.thing", 2)]), "new.thing")
    assert (texts(seen), len(of(seen, "turn.completed"))) == (["One two"], 1)


async def test_a_gap_that_no_snapshot_can_fill_is_an_error(subscribe):
    with refused("stream_lost", "More runs were missed"):
        await anext(await subscribe([GAP], snapshot(message("Late"), has_earlier=True)))


async def test_any_framing_that_the_standard_allows_is_read_and_an_unfinished_event_is_not(pretend):
    first, second = event("new.thing", 1, text="é\u2028"), event("new.thing", 2)
    unfinished = event("cut.off", 2)
    split = first.model_dump_json().replace(",", ",\r\n: aside\rid: a\0\ndata: ", 1)
    bodies = [f"\ufeffdata:{split}\r\rdata: {unfinished.model_dump_json()}\n", f"data: {second.model_dump_json()}\n\n"]
    replies = [answering(body, Content_Type="text/event-stream; charset=latin-1") for body in bodies]
    rt = await pretend({"sessions/s": [answering(snapshot(cursor=0).model_dump_json())], "sessions/s/events": replies})
    subscription = await rt.subscribe("s")
    assert [await anext(subscription), await anext(subscription)] == [first, second]


async def test_a_malformed_event_is_an_error(subscribe):
    with refused("bad_response", "message_id"):
        await anext(await subscribe([event("turn.delta")]))


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (streaming(delta("One"), then_ends=True), "stream_lost"),
        (answering("<p>Log in</p>", Content_Type="text/html"), "bad_response"),
        (answering({"code": "unauthorized", "detail": "Revoked."}, 401), "unauthorized"),
    ],
)
async def test_a_stream_that_opens_but_never_goes_on_is_given_up(pretend, reply, code):
    routes = {"sessions/s": [answering(snapshot().model_dump_json())], "sessions/s/events": [reply]}
    subscription = await (await pretend(routes, retry_seconds=0.03)).subscribe("s")
    with refused(code):
        await up_to(subscription, "run.succeeded")


@pytest.mark.parametrize(
    ("bound", "nth"),
    [
        ((transcript, "MAX_REMEMBERED"), lambda n: completed(n, "x", f"m{n}")),
        ((transcript, "MAX_REMEMBERED"), lambda n: event("approval.required", n, pause_id=f"p{n}")),
        ((drafts, "MAX_DRAFTS"), lambda n: delta("", message_id=f"m{n}")),
        ((drafts, "MAX_CHARS"), lambda n: delta("x", offset=n - 1)),
    ],
)
def test_past_the_bound_of_its_memory_a_reader_fails_rather_than_forget(monkeypatch, bound, nth):
    monkeypatch.setattr(*bound, 3)
    reader = Transcript(0)
    for number in (1, 2, 3):
        reader.see(nth(number))
    with refused("stream_overflow"):
        reader.see(nth(4))


def test_the_text_of_finished_messages_does_not_count_against_the_bound(monkeypatch):
    monkeypatch.setattr(drafts, "MAX_CHARS", 3)
    reader = Transcript(0)
    events = [one for n in (1, 2, 3) for one in (delta("abc", message_id=f"m{n}"), completed(n, "abc", f"m{n}"))]
    assert texts([shown for one in events for shown in reader.see(one)]) == ["abc"] * 3
