"""`POST /v1/runs?wait=`, and a launch's own `output_schema`."""

import asyncio

import pytest

from roundtable.server import Limits
from tests.support.panel import ASK, Gate, Panel
from tests.support.server import ok, refusal

WEEKS = {"type": "object", "properties": {"weeks": {"type": "integer"}}, "required": ["weeks"]}


async def test_one_request_gives_the_answer_with_its_data(serve):
    ada = await (await serve(Panel(chair='Soon.\nDATA: {"weeks": 3}'))).caller()
    run = ok(await ada.do("runs?wait=60", task="When?", output_schema=WEEKS))
    assert (run["status"], run["result"]["data"]) == ("succeeded", {"weeks": 3})
    plain = ok(await ada.do("runs?wait=60", task="When?"))
    assert plain["result"]["data"] is None
    follow_up = ok(await ada.do("runs?wait=60", task="And?", session_id=plain["session_id"], output_schema=WEEKS))
    assert follow_up["result"]["data"] == {"weeks": 3}


async def test_it_answers_at_a_question(serve):
    ada = await (await serve(Panel(manager=ASK))).caller()
    assert ok(await ada.do("runs?wait=60", task="When?"))["pauses"][0]["question"] == "Which year?"


async def test_when_the_time_is_up_the_run_goes_on_and_a_repeat_waits_for_it(serve):
    ada = await (await serve(Panel(ann=(gate := Gate())))).caller()
    first = ok(await ada.do("runs?wait=0.01", key="k", task="When?"), 202)
    gate.opened.set()
    again = ok(await ada.do("runs?wait=60", key="k", task="When?"))
    assert (again["id"], again["status"]) == (first["id"], "succeeded")
    assert refusal(await ada.do("runs", key="k", task="When?", output_schema=WEEKS)) == (409, "idempotency_conflict")


async def test_a_wait_counts_as_a_stream_and_ends_with_the_server(serve):
    server = await serve(Panel(ann=(gate := Gate())), limits=Limits(streams_per_user=1))
    ada = await server.caller()
    waiting = asyncio.create_task(ada.do("runs?wait=600", task="When?"))
    await gate.reached.wait()
    assert refusal(await ada.do("runs?wait=1", task="And?")) == (429, "rate_limited")
    server.app.state.service.open_streams.close()
    assert [run["id"] for run in (await ada.read("runs"))["items"]] == [ok(await waiting, 202)["id"]]
    gate.opened.set()


@pytest.mark.parametrize(
    ("wait", "schema"),
    [
        ("-1", None),
        ("nan", None),
        ("9999", None),
        ("1", {"type": "nothing"}),
        ("1", {"$ref": "other.json"}),
        ("1", {"$schema": []}),
        ("1", {"$ref": "#/a/0", "a": 5}),
        ("1", {"pattern": "a{99999999999999999999}"}),
    ],
)
async def test_bad_input_stores_nothing(serve, wait, schema):
    ada = await (await serve()).caller()
    assert refusal(await ada.do(f"runs?wait={wait}", task="When?", output_schema=schema))[0] == 422
    assert (await ada.read("runs"))["items"] == []
