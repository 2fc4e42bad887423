import base64
import hashlib

import pytest

from roundtable import Roundtable, Table, tool
from roundtable.models import ModelError
from roundtable.report.runs import run_report
from roundtable.testing import Reply
from tests.report.reading import parsed, table_under, texts, visible
from tests.support.panel import ASK, DISPATCH, Panel, call, equipped, events_of, says, table, using


@tool(risk="read")
def stock(item: str) -> int:
    """How many are in stock."""
    return 317


@tool(risk="high")
def order(item: str) -> str:
    """Order more."""
    return "Ordered."


def paid(reply, dollars):
    return Reply(reply, input_tokens=1000, output_tokens=50, cost_usd=dollars)


async def page_of(rt, run, kind="html"):
    return parsed(run_report(await rt.get(run.id), await events_of(rt, run.id), kind), kind)


@pytest.fixture
def report(open_rt):
    async def run_and_read(panel, seated, kind="html", task="How many?", **options):
        rt = await open_rt(panel, tools=[stock, order])
        return await page_of(rt, await rt.run(seated, task, **options), kind)

    return run_and_read


async def test_the_answer_comes_first_and_then_all_that_qualifies_it(report, kind):
    panel = Panel(
        manager=DISPATCH | {"assumption": "Metric units."},
        cy=says(2),
        dee=ModelError("Out of credit."),
        eve=says("unsure"),
        chair="It is **one**.\nANSWER: 1",
    )
    page = await report(panel, table(["ann", "bob", "cy", "dee", "eve"], vote="number", max_rounds=1), kind)
    text = visible(page)
    parts = [
        "It is one.",
        "Verdict",
        "67%",
        "cy: 2",
        "Out of credit.",
        "Metric units.",
        "read from eve",
        "Transcript",
    ]
    assert sorted(parts, key=text.index) == parts
    assert "one" in texts(page, "//strong")


async def test_positions_show_who_moved_and_why_a_seat_has_none(report, kind):
    panel = Panel(
        manager=[DISPATCH, DISPATCH | {"seats": [{"id": "bob"}, {"id": "cy"}, {"id": "dee"}]}],
        ann=says("$1,200"),
        bob=[says(7), says("1200.0")],
        cy=[says(9), ModelError("Down.")],
        dee=says("unsure"),
    )
    page = await report(panel, table(["ann", "bob", "cy", "dee"], vote="number", max_rounds=2), kind)
    assert table_under(page, "Seat") == {
        "ann": ["1200", "not asked"],
        "bob": ["7", "1200 (changed)"],
        "cy": ["9", "absent"],
        "dee": ["no position", "no position"],
    }
    if kind == "html":
        assert texts(page, "//svg//g[@class='verdict']/text") == ["1200", "1200"]
        assert texts(page, "//svg//g[path/@class='moved']/title") == ["bob, round 2: 1200 (changed)"]


async def test_long_positions_go_by_letters_with_a_legend(report):
    panel = Panel(ann=says("Stay on SQLite"), bob=says("Move to Postgres"), cy=says("move to postgres."))
    page = await report(panel, table(max_rounds=1))
    assert texts(page, "//svg//g[rect]/text") == ["B", "A", "A"]
    assert texts(page, "//dl[@class='legend']/div/*") == ["A", "Move to Postgres", "B", "Stay on SQLite"]


async def test_an_unverified_quote_is_marked_in_words(report, kind, tmp_path):
    (tmp_path / "q3.txt").write_text("Revenue rose by 12 percent.\n")
    panel = Panel(chair=says("yes", '[q3.txt: "rose by 12 percent"] [q3.txt: "rose by 21 percent"]'))
    page = await report(panel, table(), kind, sources=[tmp_path / "q3.txt"])
    true, false = texts(page, "//h2[. = 'Quotes']/following-sibling::figure | //h2[. = 'Quotes']/following::ul[1]/li")
    assert true.startswith("✓ Verified")
    assert "q3.txt, line 1" in true
    assert false.startswith("✗ UNVERIFIED")
    assert "21 percent" in false
    assert "1 quote could not be verified" in visible(page)


async def test_an_unknown_cost_is_not_zero_and_an_estimate_is_marked(report, kind):
    panel = Panel(ann=paid(says(1), 0.25), bob=paid(says(1), 0.0))
    costs = table_under(await report(panel, table(vote="number", routing=False), kind), "Agent")
    assert costs["ann"] == ["1", "1,000", "50", "$0.2500"]
    assert costs["bob"][-1] == "$0"
    assert costs["cy"][-1] == costs["Total"][-1] == "unknown"
    assert costs["cy"][1].startswith("≈")


async def test_a_turn_that_waits_for_approval_shows_its_calls_and_its_cost(report, kind):
    panel = Panel(ann=using(call("stock", item="paper"), call("order", item="toner")))
    page = await report(panel, equipped("stock", "order"), kind)
    outcome, transcript = visible(page).split("Transcript")
    assert "ann needs approval" in outcome
    assert '"toner"' in outcome
    assert "317" in transcript
    assert table_under(page, "Agent")["(unfinished turns)"][0] == "2"


async def test_tool_calls_are_folded_into_the_turn_that_made_them(report):
    panel = Panel(ann=using(call("stock", item="paper")), bob=using(call("stock", item="ink")))
    page = await report(panel, equipped("stock", seats=["ann", "bob"]))
    for seat, item in [("ann", "paper"), ("bob", "ink")]:
        folded = f"//li[header//b = '{seat}']/details[not(@open)]/*"
        assert texts(page, folded) == ["stock ok", f'{{ "item": "{item}" }}', "317"]


async def test_files_and_data_are_listed(report, kind, tmp_path):
    (tmp_path / "work").mkdir()
    panel = Panel(ann=using(call("write_file", path="a_b.md", content="42")), chair={"weeks": 3})
    seated = equipped("write_file", output_schema={"type": "object"})
    page = await report(panel, seated, kind, workspace=tmp_path / "work")
    assert table_under(page, "File") == {"a_b.md": ["2 bytes", hashlib.sha256(b"42").hexdigest()]}
    assert '{ "weeks": 3 }' in texts(page, "//pre")


async def test_a_nested_table_stays_together_and_out_of_the_outer_positions(report, kind):
    inner = table(["x", "y"], routing=False, vote="number")
    seated = Table(model="main", routing=False, vote="number", seats=[{"id": "ann"}, {"id": "team", "table": inner}])
    page = await report(Panel(), seated, kind)
    nested = texts(page, "//li[@class='table'] | //p[starts-with(., 'At the table')]/following-sibling::*[1]")
    assert [("x thinks" in text, "y thinks" in text, "ann thinks" in text) for text in nested] == [(True, True, False)]
    assert list(table_under(page, "Seat")) == ["ann", "team"]
    assert list(table_under(page, "Agent")) == ["ann", "team/x", "team/y", "Total"]


async def test_a_question_shows_while_open_and_with_its_answer_afterwards(open_rt, kind):
    rt = await open_rt(Panel(manager=[ASK, DISPATCH]))
    run = await rt.run(table(), "How many?")
    outcome = visible(await page_of(rt, run, kind)).split("Transcript")[0]
    assert all(part in outcome for part in ["Waiting", "Which year?", "2025, 2026", run.pauses[0].id])

    await rt.answer(run.pauses[0].id, "The year 1999")
    transcript = visible(await page_of(rt, await rt.wait(run.id), kind)).split("Transcript")[1]
    parts = [
        "The year matters.",
        "Which year?",
        "The year 1999",
        "It takes thought.",
        "Round 1",
        "All in all.",
    ]
    assert sorted(parts, key=transcript.index) == parts


async def test_a_direct_answer_has_no_positions_and_no_agreement(report, kind):
    text = visible(await report(Panel(manager={"decision": "direct", "answer": "Paris."}), table(), kind))
    assert "The manager answered alone" in text
    assert "Positions" not in text
    assert "Agreement" not in text


async def test_a_failed_run_says_why_and_keeps_its_positions(report, kind):
    page = await report(Panel(bob=says(2), chair=ModelError("Bad key.")), table(max_rounds=1), kind)
    assert "Bad key." in visible(page).split("Positions")[0]
    assert table_under(page, "Seat") == {"ann": ["1"], "bob": ["2"], "cy": ["1"]}


async def test_a_cancelled_run_says_so(open_rt, kind):
    rt = await open_rt(Panel(manager=ASK))
    run = await rt.run(table(), "How many?")
    await rt.cancel(run.id)
    text = visible(await page_of(rt, run, kind))
    assert "No answer The run was cancelled." in text
    assert "closed unanswered (cancelled)" in text


async def test_a_note_from_the_user_is_told_and_an_unknown_event_is_not(open_rt, kind):
    rt = await open_rt(Panel())
    run = await rt.run(table(), "How many?")
    events = await events_of(rt, run.id)
    for name, text in [("run.interjected", "Count the spares."), ("run.unheard_of", "From the future.")]:
        events.append(events[0].model_copy(update={"type": name, "data": {"text": text}}))
    text = visible(parsed(run_report(run, events, kind), kind))
    assert "Count the spares." in text
    assert "From the future." not in text


async def test_a_long_task_is_cut_in_the_title_and_given_whole(report, kind):
    page = await report(Panel(), table(), kind, task="Count. " * 100 + "The end.")
    assert texts(page, "//h1")[0].endswith("…")
    assert "The end." in visible(page)


async def test_the_page_allows_its_own_style_and_script_and_nothing_else(report):
    page = await report(Panel(chair=says("yes", "| a |\n| --: |\n| 1 |")), table())
    (policy,) = page.xpath("//meta[@http-equiv='Content-Security-Policy']/@content")
    rules = dict(rule.split(" ", 1) for rule in policy.split("; "))
    assert rules["default-src"] == "'none'"
    for tag in ("style", "script"):
        (element,) = page.xpath(f"//{tag}")
        digest = base64.b64encode(hashlib.sha256(element.text.encode()).digest()).decode()
        assert rules[f"{tag}-src"] == f"'sha256-{digest}'"
    assert page.xpath("//@style | //@src | //link") == []


@pytest.mark.parametrize("kind", ["html", "markdown"])
async def test_a_forks_report_has_the_answer_and_the_note_that_it_was_given(db, kind):
    async with Roundtable(db, models={"main": Panel(manager=[ASK, DISPATCH])}) as rt:
        first = await rt.run(table(), "How many?")
        fork = await rt.fork(first.id, answer="In <b>1999", note="Mind *the* tax.")
        text = visible(parsed(await rt.report(fork.id, format=kind), kind))
        assert "This fork was given Which year? In <b>1999" in text
        assert "A note: Mind *the* tax." in text
        assert "This fork" not in await rt.report(first.id, format=kind)
