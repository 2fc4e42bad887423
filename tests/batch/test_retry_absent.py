"""`retry_absent` leaves a row as it would have been, had the seat been there."""

import pytest

from roundtable import Table
from roundtable.models import ModelError
from tests.support.fields import COUNTRY, PAPER, PATIENTS, claim, fills, voting
from tests.support.panel import Panel, says, table

AGREED = fills(patients=PATIENTS, country=COUNTRY)
OTHER = fills(patients=claim(64, "64 got aspirin"), country=COUNTRY)
REFUSED = ModelError("It refused.")
PLAIN = {"routing": False, "vote": "number"}
TEAM = {"id": "team", "table": table(["ann", "bob"], **PLAIN)}


def by_stage(draft, position):
    return lambda request: draft if request.stage == "seat_round" else position


def by_round(*replies):
    return lambda request: replies[min(request.round, len(replies)) - 1]


def ranking(position):
    return by_stage(says(position), "ANSWER: A, B, C")


CASES = {
    "council": (table(mode="council", **PLAIN), {"ann": ranking(1), "bob": ranking(2), "cy": ranking(2)}),
    "position turn": (table(**PLAIN), {"ann": by_stage("Hard to say.", says(1)), "cy": by_stage("Hm.", says(1))}),
    "a second round": (table(mode="debate", max_rounds=2, **PLAIN), {"cy": by_round(says(2), says(1))}),
    "a manager": (table(vote="number", max_rounds=2), {"cy": by_round(says(2), says(1))}),
    "fields": (voting(max_rounds=2), {"ann": AGREED, "bob": AGREED, "cy": by_round(OTHER, AGREED)}),
    "repaired fields": (voting(), {"ann": by_stage("No JSON.", AGREED), "bob": AGREED, "cy": by_stage("?", AGREED)}),
    "a nested table": (Table(model="main", seats=[TEAM, {"id": "cy"}], **PLAIN), {}),
}


@pytest.mark.parametrize("case", CASES)
async def test_the_row_ends_as_if_the_seat_had_been_there(open_rt, case):
    panel_table, scripts = CASES[case]
    scripts = {"ann": says(1), "bob": says(1), "cy": says(1), "chair": says(1)} | scripts
    rt = await open_rt(model := Panel(**scripts))

    async def batch(name, **options):
        model.requests.clear()
        rows = [{"task": "Extract.", "abstract": PAPER}]
        summary = await rt.batch(rows, panel_table, name=name, text_column="abstract", **options)
        (row,) = await rt.rows(name)
        return summary.short, {key: row[key] for key in row.keys() - {"rt_run_id", "rt_cost_usd"}}

    whole = await batch("whole")
    model.scripts["cy"] = REFUSED
    assert (await batch("short"))[0] == 1
    model.scripts["cy"] = scripts["cy"]
    assert await batch("short", retry_absent=True) == whole
    drafts = [request.agent_id for request in model.requests if (request.stage, request.round) == ("seat_round", 1)]
    assert drafts == ["cy"]
