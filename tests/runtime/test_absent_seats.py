"""The quorum, and seats that an outage cut off."""

import pytest

from roundtable import Table
from roundtable.models import ModelError
from tests.support.panel import Panel, prompt, refused, says, table

DOWN = ModelError("It is down.", retryable=True)
CHAIR = "Move.\nANSWER: Move\nDISSENT: none"


def debate(**fields):
    once = {"main": {"max_retries": 0}}
    return table(mode="debate", routing=False, vote=["Move", "Stay"], max_rounds=2, models=once, **fields)


async def test_below_the_quorum_a_run_fails_and_a_resume_asks_only_the_absent(open_rt):
    rt = await open_rt(model := Panel(cy=[ModelError("It refused."), says(1)]))
    run = await rt.run(table(routing=False, vote="number", quorum=3), "How many?")
    assert (run.status, run.error.code) == ("failed", "no_quorum")
    assert "Only 2 of 3 seats answered, and the quorum is 3." in run.error.message
    run = await rt.resume(run.id)
    assert (run.result.absent, model.calls["ann"], model.calls["cy"]) == ([], 1, 2)


def test_a_quorum_above_the_seats_is_refused():
    with refused("invalid_table", "more than the table has seats"):
        Table(seats=[{"id": "ann"}], quorum=2)


async def test_a_resume_asks_the_seats_that_the_outage_cut_off(open_rt):
    model = Panel(
        ann=says("Move"),
        bob=[says("Stay"), DOWN, says("Stay")],
        cy=[says("Move"), DOWN, says("Move")],
        chair=[DOWN, CHAIR],
    )
    rt = await open_rt(model)
    run = await rt.run(debate(), "Move or stay?")
    assert run.status == "failed"
    run = await rt.resume(run.id)
    assert model.calls == {"ann": 2, "bob": 3, "cy": 3, "chair": 2}
    assert (run.result.absent, run.result.agreement) == ([], pytest.approx(2 / 3, abs=0.01))


async def test_a_seat_that_stays_absent_keeps_its_last_position_and_draft(run_with):
    model = Panel(ann=says("Move"), bob=[says("Stay", "Rents are high."), DOWN], cy=says("Move"), chair=CHAIR)
    run = await run_with(model, debate())
    assert (run.result.tally.absent, run.result.agreement) == (["bob"], pytest.approx(2 / 3, abs=0.01))
    assert "Rents are high." in prompt(model.of("chair")[0])
