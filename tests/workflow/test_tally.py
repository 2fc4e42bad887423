import csv
import json

import pytest

from roundtable.models import ModelError
from roundtable.report import wording
from roundtable.workflow.vote import count
from roundtable_store.repository import Reader
from tests.support.panel import Panel, says, table

FIVE = ["ann", "bob", "cy", "di", "eve"]
DOWN = ModelError("Down.")


def test_a_count_says_who_voted_for_what_and_who_abstained():
    counted = count({"ann": "No", "bob": "Yes", "cy": None, "di": "yes."})
    assert list(counted.positions.items()) == [("Yes", ["bob", "di"]), ("No", ["ann"])]
    assert (counted.verdict, counted.backers, counted.dissenters) == ("Yes", ["bob", "di"], ["ann"])
    assert (counted.abstained, counted.leaders) == (["cy"], ["Yes"])


def forget_tallies(sql):
    """Leave the stored results as the first release wrote them."""
    sql("UPDATE rt_runs SET result = json_remove(result, '$.tally', '$.drafts', '$.critiques')")


@pytest.mark.parametrize(
    ("vote", "chair", "positions", "abstained", "agreement"),
    [
        ("number", "So.", {"1": ["ann", "bob"], "2": ["cy"]}, ["di"], 2 / 3),
        (None, "So.\nANSWER: 2\nDISSENT: bob", {"2": ["ann", "cy", "di"], "1": ["bob"]}, [], 3 / 4),
        (None, "So.\nDISSENT: bob", {"1": ["ann", "cy", "di"], "1 (in dissent)": ["bob"]}, [], 3 / 4),
        (None, "So.\nDISSENT: none", {"1": ["ann", "bob", "cy", "di"]}, [], 1),
        (None, "So.\nANSWER: 2", {"2": ["cy"], "1": ["ann", "bob"]}, ["di"], 1 / 3),
        (None, "So.\nANSWER: 7", {"7": ["ann", "bob"], "2": ["cy"]}, ["di"], 2 / 3),
    ],
)
async def test_a_result_has_its_tally_also_if_it_was_stored_without(
    open_rt, sql, vote, chair, positions, abstained, agreement
):
    rt = await open_rt(Panel(cy=says(2), di="Hard to say.", eve=DOWN, chair=chair))
    run = await rt.run(table(FIVE, vote=vote, max_rounds=1), "How many?")
    assert run.result.tally.model_dump() == {
        "positions": positions,
        "abstained": abstained,
        "absent": ["eve"],
        "tied": False,
        "counted_by": "code" if vote else "chair",
        "spared": [],
    }
    assert (list(run.result.tally.positions), run.result.agreement) == (list(positions), agreement)
    assert await rt.get(run.id) == run
    forget_tallies(sql)
    assert await rt.runs() == [run]
    assert (await rt.replay(run.id)).matches


async def test_a_direct_answer_has_no_tally_and_no_drafts(open_rt):
    rt = await open_rt(Panel(manager={"decision": "direct", "answer": "Hello."}))
    result = (await rt.run(table(), "Hi")).result
    assert (result.tally, result.drafts) == (None, [])


async def test_drafts_are_each_seats_last_text_and_are_stored_once(open_rt, sql):
    only_cy = {"decision": "dispatch", "seats": [{"id": "cy"}]}
    panel = Panel(manager=[{"decision": "dispatch"}, only_cy], cy=[says(2, "At first."), says(1, "On reflection.")])
    rt = await open_rt(panel)
    run = await rt.run(table(vote="number"), "How many?")
    assert [draft.model_dump() for draft in run.result.drafts] == [
        {"seat": "ann", "round": 1, "text": "ann thinks so."},
        {"seat": "bob", "round": 1, "text": "bob thinks so."},
        {"seat": "cy", "round": 2, "text": "On reflection."},
    ]
    assert (await rt.get(run.id)).result == run.result
    assert "On reflection" not in json.dumps(sql("SELECT result, checkpoint FROM rt_runs"))


async def test_a_council_keeps_its_critiques(open_rt, sql):
    rt = await open_rt(Panel(ann=[says(1), says("B, A", "A is vague.")], bob=[says(1), DOWN]))
    run = await rt.run(table(mode="council"), "How many?")
    ann, cy = run.result.critiques
    assert (ann.seat, ann.text, cy.seat) == ("ann", "A is vague.", "cy")
    assert (sorted(ann.labels), sorted(ann.labels.values())) == (["A", "B"], ["bob", "cy"])
    assert "vague" not in json.dumps(sql("SELECT result FROM rt_runs"))
    assert await rt.get(run.id) == run
    forget_tallies(sql)
    assert await rt.get(run.id) == run


async def test_a_list_takes_no_query_for_each_run(open_rt, sql, monkeypatch):
    rt = await open_rt(Panel())
    queries = []
    read = Reader._read
    monkeypatch.setattr(Reader, "_read", lambda *arguments: queries.append(arguments) or read(*arguments))

    async def queries_to_list(more):
        for _ in range(more):
            await rt.run(table(vote="number"), "How many?")
        forget_tallies(sql)
        queries.clear()
        assert all(len(run.result.drafts) == 3 for run in await rt.runs())
        return len(queries)

    assert await queries_to_list(1) == await queries_to_list(5)


async def test_a_tie_is_a_warning_and_shows_in_every_view(open_rt, tmp_path):
    rt = await open_rt(Panel(ann=says(2), chair="So."))
    await rt.batch(["How many?"], table(["ann", "bob"], vote="number", max_rounds=1), out=tmp_path / "out.csv")
    run = (await rt.runs())[0]
    warning = "The vote is tied between 2 and 1. The verdict is that of the seat listed first."
    assert (run.result.verdict, run.result.tally.tied, run.result.warnings) == ("2", True, [warning])
    (row,) = csv.DictReader((tmp_path / "out.csv").open(encoding="utf-8-sig"))
    assert (row["rt_votes"], row["rt_warnings"]) == ("1 of 2", warning)
    assert [event async for event in rt.events(run.id)][-1].data["tally"] == run.result.tally.model_dump()
    assert "**Verdict:** 2 (tied)" in await rt.report(run.id, format="markdown")
    assert "| 2 **(tied)**" in await rt.report("out", format="markdown")
    assert ">tied</span>" in await rt.report("out")


async def test_a_short_panel_is_never_plainly_unanimous(open_rt, tmp_path):
    rt = await open_rt(Panel(cy="Hard to say.", di=DOWN))
    await rt.batch(["How many?"], table(FIVE[:4], vote="number"), out=tmp_path / "out.csv")
    run = (await rt.runs())[0]
    assert [f"{fact.label} {fact}" for fact in wording.figures(run.result)] == [
        "Verdict 1",
        "Agreement 100% of the seats that answered (1 abstained, 1 absent)",
        "Votes 2 of 4 seats that were asked",
    ]
    assert wording.why_it_ended(run) == "the seats that voted agreed (1 abstained, 1 absent)"
    (row,) = csv.DictReader((tmp_path / "out.csv").open(encoding="utf-8-sig"))
    assert (row["rt_agreement"], row["rt_votes"]) == ("1", "2 of 4")
    assert "| 2 of 4 |" in await rt.report("out", format="markdown")


@pytest.mark.parametrize(("chair", "is_said"), [("So.\nDISSENT: none", True), ("So.", False)])
async def test_the_views_say_where_the_chair_judged_the_agreement(open_rt, tmp_path, chair, is_said):
    rt = await open_rt(Panel(chair=chair))
    await rt.batch(["How many?"], table(), out=tmp_path / "out.csv")
    for target in ("out", (await rt.runs())[0].id):
        for kind in ("html", "markdown"):
            assert ("chair judged" in await rt.report(target, format=kind)) is is_said


@pytest.mark.parametrize(("vote", "counted_by"), [(None, "chair"), ("number", "code")])
async def test_a_row_says_who_counted(open_rt, vote, counted_by):
    rt = await open_rt(Panel())
    await rt.batch(["How many?"], table(vote=vote), name="all")
    (row,) = await rt.rows("all")
    assert (row["rt_votes"], row["rt_counted_by"]) == ("3 of 3", counted_by)
