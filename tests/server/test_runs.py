import asyncio
import json

import pytest

from roundtable import Table
from roundtable.models import ModelError
from tests.support.panel import ASK, DISPATCH, Gate, Panel, prompt, says, table
from tests.support.server import ok, refusal


@pytest.mark.databases("sqlite", "postgres")
async def test_a_launched_run_is_worked_on_and_belongs_to_the_caller(serve):
    ada = await (await serve()).caller("ada", tenant_id="acme")
    launched = await ada.launch("Why?", metadata={"team": "a"})
    run = await ada.settled(launched)
    assert (launched["status"], run["status"], run["result"]["verdict"]) == ("queued", "succeeded", "yes")
    assert (run["user_id"], run["tenant_id"], run["table"], run["metadata"]) == ("ada", "acme", "panel", {"team": "a"})


async def test_a_server_without_a_worker_leaves_runs_to_another_process(serve, open_rt):
    idle = Panel()
    ada = await (await serve(idle, worker=False)).caller()
    run = await ada.launch()
    assert (await (await open_rt(Panel())).wait(run["id"])).status == "succeeded"
    assert idle.requests == []


async def test_one_idempotency_key_is_one_run_for_each_user(serve):
    server = await serve()
    ada, bo = await server.caller("ada"), await server.caller("bo")
    sent = await asyncio.gather(*(ada.do("runs", key="k", task="Why?") for _ in range(3)))
    (run_id,) = {ok(response, 202)["id"] for response in sent}
    assert refusal(await ada.do("runs", key="k", task="How?")) == (409, "idempotency_conflict")
    assert (await ada.launch("Why?", request_id="k"))["id"] == run_id
    assert ok(await bo.do("runs", key="k", task="Why?"), 202)["id"] != run_id


async def test_a_launch_into_a_session_can_be_repeated_whatever_it_changed_there(serve):
    ada = await (await serve()).caller()
    session = ok(await ada.do("sessions"), 201)["id"]
    launches = [{"key": "first"}, {"key": "second", "workspace": True}]
    made = []
    for launch in launches:
        sent = await asyncio.gather(*(ada.do("runs", task="Why?", session_id=session, **launch) for _ in range(2)))
        made += {ok(response, 202)["id"] for response in sent}
        await ada.settled({"id": made[-1]})
    again = [ok(await ada.do("runs", task="Why?", session_id=session, **launch), 202)["id"] for launch in launches]
    assert again == made


async def test_a_session_takes_one_active_run(serve):
    gate = Gate(ASK)
    ada = await (await serve(Panel(manager=gate))).caller()
    run = await ada.launch()
    await gate.reached.wait()
    assert refusal(await ada.do("runs", task="And?", session_id=run["session_id"])) == (409, "session_busy")
    gate.opened.set()
    await ada.settled(run)
    assert refusal(await ada.do("runs", task="And?", session_id=run["session_id"])) == (409, "pause_pending")


@pytest.mark.parametrize(
    ("body", "code", "named"),
    [
        ({"table": "/etc/passwd"}, "invalid_table", "no table"),
        ({"table": "pannel"}, "invalid_table", "panel"),
        ({"model": "openai:gpt-5"}, "invalid_input", "no model"),
        ({"workspace": "/"}, "invalid_input", "workspace"),
        ({"expected_files": ["../x"]}, "invalid_input", "../x"),
        ({"expected_files": ["x"] * 1001}, "invalid_input", "expected_files"),
        ({"user_id": "bo"}, "invalid_input", "user_id"),
        ({"task": " "}, "invalid_input", "empty"),
        ({"max_cost_usd": -1}, "invalid_input", "max_cost_usd"),
    ],
)
async def test_a_caller_gives_only_names_that_the_server_knows(serve, body, code, named):
    ada = await (await serve()).caller()
    response = await ada.do("runs", **{"task": "Why?", **body})
    assert refusal(response) == (422, code)
    assert named in response.json()["detail"]
    assert (await ada.read("runs"))["items"] == []


async def test_lists_page_and_filter(serve):
    ada = await (await serve(worker=False)).caller()
    ids = [(await ada.launch(f"Task {n} 50%", metadata={"odd": n % 2}))["id"] for n in range(4)]
    first = await ada.read("runs", limit=2)
    second = await ada.read("runs", limit=2, after=first["next"])
    assert [run["id"] for run in first["items"] + second["items"]] == ids[::-1]
    assert second["next"] is None
    await ada.do(f"runs/{ids[0]}/cancel")
    filters = [{"metadata": '{"odd": 1}'}, {"status": "cancelled"}, {"search": "task 2"}, {"search": "%k"}]
    found = [[run["id"] for run in (await ada.read("runs", **one))["items"]] for one in filters]
    assert found == [[ids[3], ids[1]], [ids[0]], [ids[2]], []]
    many = json.dumps(dict.fromkeys(range(1100), 1), separators=(",", ":"))
    assert refusal(await ada.get("/v1/runs", params={"metadata": many})) == (413, "too_large")
    assert refusal(await ada.get("/v1/runs?staus=failed")) == (422, "invalid_input")


async def test_a_resume_that_is_sent_again_does_not_resume_again(serve):
    panel = Panel(chair=ModelError("No.", code="provider_auth"))
    ada = await (await serve(panel)).caller()
    run = await ada.run()
    for _ in range(2):
        ok(await ada.do(f"runs/{run['id']}/resume", key="k"), 202)
        assert (await ada.settled(run))["status"] == "failed"
    assert (panel.calls["chair"], panel.calls["ann"]) == (2, 1)


async def test_a_note_that_is_sent_again_is_one_note(serve):
    gate = Gate(DISPATCH)
    ada = await (await serve(panel := Panel(manager=[gate, DISPATCH]))).caller()
    run = await ada.launch()
    await gate.reached.wait()
    for _ in range(2):
        ok(await ada.do(f"runs/{run['id']}/interject", key="k", text="Mind the gap."), 202)
    assert refusal(await ada.do(f"runs/{run['id']}/interject", key="k", text="No.")) == (409, "idempotency_conflict")
    gate.opened.set()
    await ada.settled(run)
    assert prompt(panel.of("chair")[0]).count("Mind the gap.") == 1


async def test_a_fork_that_is_sent_again_is_one_fork(serve):
    ada = await (await serve()).caller()
    run = await ada.run()
    one, two = [ok(await ada.do(f"runs/{run['id']}/fork", key="k", round=1), 202) for _ in range(2)]
    assert (one["id"], one["forked_from"]) == (two["id"], run["id"])
    assert refusal(await ada.do(f"runs/{run['id']}/fork", model="openai:gpt-5")) == (422, "invalid_input")
    assert ok(await ada.do(f"runs/{run['id']}/replay"))["matches"]


async def test_a_chosen_model_stays_with_its_session(serve):
    server = await serve(None, table(name="panel", model="other"))
    ada = await server.caller()
    first = await ada.run(model="main")
    second = await ada.run("And?", session_id=first["session_id"], table="panel")
    assert (first["model"], second["model"], second["status"]) == ("main", "main", "succeeded")


async def test_tables_are_described_without_their_instructions(serve):
    seats = [{"id": "ann", "description": "Counts.", "instructions": "A secret."}]
    ada = await (await serve(None, table(name="counting"), Table(seats=seats))).caller()
    response = await ada.get("/v1/tables")
    assert [seat["description"] for seat in ok(response)["items"][1]["seats"]] == ["Counts."]
    assert "secret" not in response.text


async def test_any_text_is_stored_and_served(serve):
    ada = await (await serve(Panel(ann=says("a\u2028b")))).caller()
    body = rb'{"task": "a\u0000b \ud800 \ud83d\ude00", "metadata": {"\udc00": 1e999}}'
    run = ok(await ada.post("/v1/runs", content=body, headers={"Content-Type": "application/json"}), 202)
    assert (await ada.settled(run))["task"] == "a\ufffdb \ufffd 😀"
