import io
from datetime import UTC, datetime

import pytest
from rich.cells import cell_len
from rich.console import Console, Group

from roundtable import Event
from roundtable.cli.output import Output
from roundtable.cli.progress import Watcher
from roundtable.cli.views.activity import Activity, Loading
from roundtable.cli.views.live import LiveView, summary
from roundtable.cli.views.narration import log_line, narrate

TURN = {"stage": "seat_round", "round": 1}


def event(kind, agent=None, scope=(), **data):
    return Event(
        seq=1,
        type=kind,
        session_id="s",
        run_id="r",
        scope=list(scope),
        agent_id=agent,
        at=datetime.now(UTC),
        data=data,
    )


def seated(seats, text=""):
    activity = Activity()
    activity.apply(event("round.started", round=1, seats=seats))
    for seat in seats:
        activity.apply(event("turn.started", seat, **TURN))
        activity.apply(event("turn.delta", seat, offset=0, text=text))
    return activity


def drawn(renderable, width=100, height=30):
    console = Console(file=io.StringIO(), width=width, height=height)
    console.print(renderable, crop=False)
    return console.file.getvalue()


@pytest.mark.parametrize(("width", "height"), [(120, 40), (80, 24), (50, 24), (20, 6)])
@pytest.mark.parametrize("seats", [1, 3, 7, 100])
@pytest.mark.parametrize("text", ["Some\twords. " * 900, "很长的一句话，" * 900], ids=["English", "Chinese"])
def test_the_live_area_fits_the_screen_and_shows_the_end_of_the_text(width, height, seats, text):
    screen = drawn(LiveView(seated([f"s{n}" for n in range(seats)], f"FIRST {text}\nLAST")), width, height)
    lines = screen.splitlines()
    assert len(lines) < height
    assert max(map(cell_len, lines)) <= width
    assert "FIRST" not in screen
    assert "LAST" in screen


def test_a_retry_replaces_the_discarded_text():
    activity = seated(["ann"], "A false start")
    activity.apply(event("turn.discarded", "ann", reason="HTTP 503"))
    assert "Trying again. HTTP 503" in drawn(LiveView(activity))
    activity.apply(event("turn.delta", "ann", offset=0, text="Better"))
    screen = drawn(LiveView(activity))
    assert "Better" in screen
    assert "false start" not in screen


def test_a_round_is_summed_up_when_the_next_stage_begins():
    activity = seated(["ann", "bob"])
    usage = {"model_calls": 1, "input_tokens": 900, "output_tokens": 100, "cost_usd": 0.25}
    activity.apply(event("turn.completed", "ann", **TURN, text="**Yes**, because.", position="yes", usage=usage))
    activity.apply(event("turn.failed", "bob", **TURN, message="It timed out.", usage={}))
    finished = activity.apply(event("turn.started", "chair", stage="synthesis", round=1))
    words = " ".join(drawn(Group(*summary(finished))).split())
    assert words == "Round 1 ✓ ann yes Yes, because. ✗ bob absent: It timed out."
    screen = drawn(LiveView(activity))
    assert "chair is writing the answer" in screen
    assert " 1,000 tokens · cost $0.2500" in screen


def test_text_that_gives_way_to_tool_calls_is_no_failure():
    activity = seated(["ann"], "Let me look.")
    activity.apply(withdrawn := event("turn.discarded", "ann", reason=None))
    activity.apply(event("tool.started", "ann", call_id="1", tool="search", arguments={"query": "tax"}))
    assert "› search(tax)" in drawn(LiveView(activity))
    activity.apply(event("tool.completed", "ann", call_id="1", tool="search", status="ok", result="Found."))
    activity.apply(event("tool.completed", "ann", call_id="2", tool="wipe", status="refused", result="Not run."))
    screen = drawn(LiveView(activity))
    assert "✓ search(tax)" in screen
    assert "✗ wipe refused: Not run." in screen
    assert not any(words in screen for words in ("› search", "Let me look", "Trying again"))
    assert narrate(withdrawn) is None


def test_a_table_at_a_seat_stays_in_that_seats_column():
    activity, inner = seated(["team", "chair"]), {"scope": ["team"], "turn": "k"}
    last = {"stage": "synthesis", "round": 2, "text": "So.", "position": None}
    for inside in (
        event("intent.routed", "manager", ["team"], route="dispatch"),
        event("round.started", None, ["team"], round=2, seats=["x"]),
        event("turn.started", "chair", **inner, stage="synthesis", round=2),
        event("turn.delta", "chair", **inner, offset=0, text="Inner words"),
    ):
        assert activity.apply(inside) is None
    assert "│ › chair: Inner words" in drawn(LiveView(activity))
    activity.apply(event("turn.completed", "chair", **inner, **last, usage={"model_calls": 1, "input_tokens": 70}))
    screen = drawn(LiveView(activity))
    assert "│ ✓ chair wrote the answer" in screen
    assert "Round 1 · 0 of 2 done" in screen
    assert " 70 tokens" in screen


@pytest.mark.parametrize("between", ["run.waiting", "run.failed"])
def test_a_paused_turn_goes_on_without_being_announced_again(between):
    activity = seated(["ann"])
    for earlier in (event("approval.required", "ann"), event(between), event("run.resumed")):
        activity.apply(earlier)
    activity.apply(event("turn.delta", "ann", offset=0, text="Carrying on"))
    screen = drawn(LiveView(activity))
    assert "› ann" in screen
    assert "Carrying on" in screen


@pytest.mark.parametrize(("width", "height"), [(120, 40), (60, 24), (20, 6)])
@pytest.mark.parametrize("seats", [1, 7, 100])
def test_many_tool_calls_fit_the_screen(width, height, seats):
    activity = seated([f"s{n}" for n in range(seats)], "Some words. " * 90)
    for number in range(50):
        activity.apply(event("tool.started", "s0", call_id=str(number), tool="t", arguments={"a": "长\n" * 500}))
    lines = drawn(LiveView(activity), width, height).splitlines()
    assert len(lines) < height
    assert max(map(cell_len, lines)) <= width


def test_an_absent_seats_reason_is_told_once(capsys):
    watcher = Watcher(Output(as_json=False))
    for reason in ("HTTP 429", "HTTP 503", "HTTP 503"):
        watcher.see(event("turn.discarded", "ann", reason=reason))
    watcher.see(event("turn.failed", "ann", **TURN, message="HTTP 503"))
    assert capsys.readouterr().err == "ann gave up an attempt: HTTP 429\nann is absent: HTTP 503\n"


def test_a_download_shows_how_far_it_is():
    activity = Activity(loading={"m": Loading("m", "download", 10**9, 4 * 10**9)})
    assert "25% of 4.0 GB" in drawn(LiveView(activity))


def test_an_unknown_type_of_event_is_passed_over_but_listed():
    novel = event("tool.invented", "ann", tool="search")
    assert seated(["ann"]).apply(novel) is None
    assert narrate(novel) is None
    assert 'ann {"tool": "search"}' in log_line(novel).plain
