"""A database that was written earlier must open, and its runs must finish, in every later release."""

import csv
import gzip
from pathlib import Path

import httpx2
import pytest

from roundtable.server import create_app
from tests.kept.make import bank
from tests.support.panel import Panel, call, decisions, events_of, says, table, using

KEPT = Path(__file__).with_name("format_1.db.gz")
# The key opens only this database.
KEY = Path(__file__).with_name("format_1.key")
TABLE = table(vote="number", max_rounds=1)
ROWS = ["How many cats?", "How many dogs?", "How many hens?"]
PAYS = using(call("pay", amount=5))


@pytest.fixture
def db(tmp_path):
    (path := tmp_path / "runs.db").write_bytes(gzip.decompress(KEPT.read_bytes()))
    return path


async def named(rt, request_id):
    (run,) = await rt.runs(request_id=request_id)
    return run


async def has_no_gaps(rt, run):
    return [event.seq for event in await events_of(rt, run.id)] == list(range(1, run.last_seq + 1))


async def test_its_runs_read_as_they_were_left(open_rt):
    rt = await open_rt(drive=False)
    assert {run.request_id: run.status for run in await rt.runs() if not run.batch} == {
        **{status: status for status in ("succeeded", "cancelled", "queued", "failed")},
        "clarification": "waiting_input",
        "approval": "waiting_input",
        "interrupted": "running",
    }
    (run,) = await rt.runs(metadata={"team": "Zoë's"})
    assert (run.result.answer, run.result.verdict, run.result.agreement) == ("ann thinks so.", "1", 1)
    assert (await rt.replay(run.id)).matches
    assert "ann thinks so." in await rt.report(run.id)


@pytest.mark.parametrize(
    ("name", "calls"),
    [
        ("succeeded", []),
        ("queued", ["manager", "ann", "bob", "cy"]),
        ("interrupted", ["cy"]),
        ("failed", ["chair"]),
    ],
)
async def test_a_run_finishes_with_only_the_calls_that_it_lacks(open_rt, name, calls):
    rt = await open_rt(panel := Panel())
    run = await rt.resume((await named(rt, name)).id)
    assert (run.status, panel.calls) == ("succeeded", dict.fromkeys(calls, 1))
    assert await has_no_gaps(rt, run)


async def test_a_question_is_answered_and_quotes_are_checked_against_the_kept_source(open_rt):
    rt = await open_rt(panel := Panel(ann=says(1, '[report.txt: "rose by 12 percent"]')))
    (pause,) = (await named(rt, "clarification")).pauses
    await rt.answer(pause.id, "2025")
    run = await rt.wait(pause.run_id)
    assert (pause.question, panel.calls) == ("Which year?", dict.fromkeys(["manager", "ann", "bob", "cy"], 1))
    assert [(cited.locator, cited.verified) for cited in run.result.citations] == [("line 1", True)]
    assert await has_no_gaps(rt, run)


async def test_an_approval_runs_the_kept_call_once(open_rt):
    rt = await open_rt(panel := Panel(ann=PAYS), tools=bank(paid := []))
    (pause,) = (await named(rt, "approval")).pauses
    await rt.decide(pause.id, decisions(pause, "approve"))
    run = await rt.wait(pause.run_id)
    assert (run.result.answer, paid, panel.calls) == ("paid 5", [5], {"ann": 1})


async def test_a_batch_goes_on_with_its_last_row(open_rt, tmp_path):
    rt = await open_rt(panel := Panel())
    await rt.batch(ROWS, TABLE, out=tmp_path / "animals.csv")
    with (tmp_path / "animals.csv").open(encoding="utf-8-sig") as file:
        assert [(row["task"], row["rt_status"]) for row in csv.DictReader(file)] == [(r, "succeeded") for r in ROWS]
    assert set(panel.calls.values()) == {1}


async def test_its_key_still_opens_a_server(open_rt):
    app = create_app(await open_rt(), worker=False)
    headers = {"Authorization": f"Bearer {KEY.read_text().strip()}"}
    async with app.router.lifespan_context(app), httpx2.AsyncClient(transport=httpx2.ASGITransport(app)) as http:
        response = await http.get("http://localhost/v1/me", headers=headers)
    assert response.json()["user_id"] == "ada"
