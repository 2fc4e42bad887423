import pytest

from roundtable import Table
from roundtable.workflow import state
from tests.support.panel import Panel, events_of, prompt, says, table

VOTE = table(vote=["A", "B", "C"], routing=False, max_rounds=1)
SILENT = "The second looks the soundest."


def positions(run):
    return {one.seat: one.position for one in run.result.positions}


async def test_a_seat_without_a_position_is_asked_once_and_its_answer_shows_everywhere(open_rt):
    panel = Panel(ann=[SILENT, "B"], bob="So the answer is $(B)$.", cy=says("[C]"), chair=says("B"))
    rt = await open_rt(panel)
    run = await rt.run(VOTE, "Which?")
    assert (run.result.verdict, run.result.warnings) == ("B", [])
    assert positions(run) == {"ann": "B", "bob": "B", "cy": "C"}
    assert panel.calls == {"ann": 2, "bob": 1, "cy": 1, "chair": 1}
    assert SILENT in prompt(panel.of("ann")[1])
    assert f"{SILENT}\nPosition: B" in prompt(panel.of("chair")[0])
    turns = await events_of(rt, run.id, "turn.completed")
    assert {(turn.agent_id, turn.data["stage"]): turn.data["position"] for turn in turns} == {
        ("ann", "seat_round"): None,
        ("ann", "position"): "B",
        ("bob", "seat_round"): "B",
        ("cy", "seat_round"): "C",
        ("chair", "synthesis"): "B",
    }
    replay = await rt.replay(run.id)
    assert (replay.matches, replay.calls) == (True, 5)


@pytest.mark.parametrize("second", [says("A or B"), RuntimeError("It is down.")])
async def test_a_seat_that_still_has_none_abstains_with_a_warning(run_with, second):
    panel = Panel(ann=[says("A or B"), second, says("A")], bob=says("B"), cy=says("C"), chair=says("B"))
    run = await run_with(panel, VOTE)
    assert (positions(run)["ann"], run.result.absent, panel.calls["ann"]) == (None, [], 2)
    assert "No position could be read from ann, which counts as abstaining." in run.result.warnings
    assert "A or B" in prompt(panel.of("chair")[0])
    assert "Position: A" not in prompt(panel.of("chair")[0])


async def test_nobody_is_asked_where_the_table_has_no_vote(run_with):
    await run_with(panel := Panel(ann=SILENT), table(["ann"], routing=False, max_rounds=1))
    assert panel.calls["ann"] == 1


async def test_a_table_at_a_seat_is_not_asked(run_with):
    seats = [{"id": "team", "table": table(["x"], model=None, routing=False)}]
    run = await run_with(Panel(), Table(model="main", routing=False, vote="number", seats=seats))
    assert (positions(run), run.result.absent) == ({"team": None}, [])


async def test_a_run_of_the_first_workflow_version_is_read_and_replayed_as_it_was(open_rt, monkeypatch):
    panel = Panel(ann="The answer is B.", bob=says("(B)"), cy=says("C"), chair=says("B"))
    with monkeypatch.context() as released:
        released.setattr(state, "WORKFLOW_VERSION", 1)
        run = await (await open_rt(panel)).run(VOTE, "Which?")
    assert (positions(run)["ann"], panel.calls["ann"]) == (None, 1)
    assert "Position: (B)" in prompt(panel.of("chair")[0])
    assert (await (await open_rt()).replay(run.id)).matches


async def test_short_texts_are_counted_by_code(run_with):
    panel = Panel(ann=says("Nice"), bob=says("**Le  Havre**."), cy=says('"le havre"'), chair=says("LE HAVRE"))
    result = (await run_with(panel, table(vote="text", routing=False, max_rounds=1))).result
    assert (result.verdict, result.agreement, result.warnings) == ("Le Havre", 2 / 3, [])
    assert "ANSWER: <the answer alone" in prompt(panel.of("ann")[0])


async def test_a_seat_that_corrects_itself_is_asked_and_one_that_adds_its_confidence_is_not(run_with):
    panel = Panel(
        ann=["ANSWER: 41 (the correct value is 42)", "42"],
        bob=["ANSWER: 41\nIt should be 42.", "42"],
        cy="Six sevens.\nANSWER: 42\nConfidence: 90%",
    )
    run = await run_with(panel, table(vote="number", routing=False, max_rounds=1))
    assert (run.result.verdict, run.result.agreement, panel.calls) == ("42", 1, {"ann": 2, "bob": 2, "cy": 1})
