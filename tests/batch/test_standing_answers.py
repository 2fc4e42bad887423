import pytest

from tests.batch.conftest import clerk, solo, task_of
from tests.support.panel import ASK, DISPATCH, prompt, refused

WHICH = "Which do you prefer?"
OPTIONS = {"store": ["Postgres", "SQLite"], "trip": ["Train", "Plane"]}


def manager(request):
    options = OPTIONS[task_of(request).split()[0]]
    return DISPATCH if "<clarification>" in prompt(request) else ASK | {"question": WHICH, "options": options}


@pytest.fixture
def model():
    return clerk(manager=manager)


async def answers(rt):
    return {pause.task: pause.answer for pause in await rt.pauses(status=None)}


@pytest.mark.databases
async def test_the_same_words_with_other_options_are_another_question(rt):
    await rt.batch(["store 1", "store 2", "trip 1"], solo(), name="mixed")
    stores, trip = await rt.inbox()
    assert (len(stores.pauses), len(trip.pauses)) == (2, 1)
    with refused("ambiguous_question", f"{trip.pauses[0].id} .Train, Plane"):
        await rt.answer_all(WHICH, "Whichever")
    with refused("invalid_input", "empty"):
        await rt.answer_all(stores, " ")
    receipts = await rt.answer_all("which do you prefer", "Postgres")
    assert [receipt.run.status for receipt in receipts] == ["queued"] * 2
    assert await answers(rt) == {"store 1": "Postgres", "store 2": "Postgres", "trip 1": None}
    with refused("not_found", "No open question"):
        await rt.answer_all("Which year?", "2031")


async def test_a_standing_answer_serves_later_rows_of_its_batch_only(rt):
    rows = ["store 1", "store 2", "trip 1"]
    await rt.batch(rows, solo(), name="mine", limit=1)
    await rt.batch(["store 3"], solo(), name="other")
    with refused("invalid_input", "Name the batch"):
        await rt.answer_all(WHICH, "MySQL", standing=True)
    assert len(await rt.answer_all(WHICH, "MySQL", batch="mine", standing=True)) == 1
    summary = await rt.batch(rows, solo(), name="mine")
    assert (summary.succeeded, summary.waiting) == (2, 1)
    assert await answers(rt) == {"store 1": "MySQL", "store 2": "MySQL", "store 3": None, "trip 1": None}


async def test_an_answer_given_beforehand_fits_only_a_question_that_offers_it(rt):
    await rt.batch(["store 1"], solo(), name="mine", assume=True)
    assert await rt.answer_all(WHICH, "Train", batch="mine", standing=True) == []
    await rt.batch(["store 2", "trip 1"], solo(), name="mine")
    assert await answers(rt) == {"store 2": None, "trip 1": "Train"}


async def test_assume_opens_no_question_and_settles_those_that_wait(rt):
    await rt.batch(["store 1", "trip 1"], solo(), name="mine", limit=1)
    assert (await rt.batch(["store 1", "trip 1"], solo(), name="mine", assume=True)).succeeded == 2
    assert list(await answers(rt)) == ["store 1"]
    assert all("This year." in row["rt_assumptions"] for row in await rt.rows("mine"))
