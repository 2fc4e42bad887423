import pytest

from roundtable.models import ModelError
from roundtable.workflow.vote import count, stored_tally
from tests.support.panel import Panel, says, table


def test_a_tally_says_who_voted_for_what_who_abstained_and_who_was_absent():
    tally = count({"ann": "No", "bob": "Yes", "cy": None, "di": "yes."}, ["eve"])
    assert list(tally.positions.items()) == [("Yes", ["bob", "di"]), ("No", ["ann"])]
    assert (tally.verdict, tally.backers, tally.dissenters) == ("Yes", ["bob", "di"], ["ann"])
    assert (tally.abstained, tally.absent, tally.tied, tally.counted_by) == (["cy"], ["eve"], False, "code")


def test_a_tie_goes_to_the_seat_listed_first():
    tally = count({"ann": "2", "bob": "1"})
    assert (tally.verdict, tally.tied) == ("2", True)


@pytest.mark.parametrize(
    ("vote", "chair", "backers", "dissenters", "counted_by"),
    [
        ("number", "So.", ["ann", "bob"], ["cy"], "code"),
        (None, "So.\nDISSENT: bob", ["ann", "cy", "di"], ["bob"], "chair"),
        (None, "So.\nDISSENT: none", ["ann", "bob", "cy", "di"], [], "chair"),
        (None, "So.\nANSWER: 2", ["cy"], ["ann", "bob"], "code"),
        (None, "So.\nANSWER: 7", ["ann", "bob"], ["cy"], "code"),
    ],
)
async def test_a_stored_result_is_counted_as_its_run_was(open_rt, vote, chair, backers, dissenters, counted_by):
    rt = await open_rt(Panel(cy=says(2), di="Hard to say.", eve=ModelError("Down."), chair=chair))
    run = await rt.run(table(["ann", "bob", "cy", "di", "eve"], vote=vote, max_rounds=1), "How many?")
    tally = stored_tally(run.result, vote)
    assert (tally.backers, tally.dissenters, tally.counted_by) == (backers, dissenters, counted_by)
    assert (tally.absent, tally.agreement) == (["eve"], run.result.agreement)
