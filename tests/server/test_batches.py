import asyncio
import csv
import io
import tempfile

import pytest

from roundtable.batch import runner
from roundtable.batch.plan import make_plan
from roundtable.server import Limits
from roundtable.testing import Reply
from tests.batch.conftest import task_of
from tests.support.panel import ASK, DISPATCH, Gate, Panel, prompt, says, table, until
from tests.support.server import ok, refusal

SHEET = "id,question\n1,One?\n2,=Two?\n3,Three?\n"


def voting(**fields):
    return table(["ann"], **{"name": "vote", "vote": "number", "routing": False, **fields})


async def send(caller, text=SHEET, file="tasks.csv", **form):
    return await caller.post("/v1/batches", files={"file": (file, text.encode())}, data=form)


async def reaches(caller, batch, status):
    async def has():
        now = await caller.read(f"batches/{batch['id']}")
        return now if now["status"] == status else None

    return await until(has)


async def results(caller, batch):
    response = await caller.get(f"/v1/batches/{batch['id']}/results")
    assert response.headers["content-disposition"].startswith("attachment")
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


@pytest.mark.databases("sqlite", "postgres")
async def test_a_sheet_is_worked_through_once_and_its_results_are_served(serve):
    ada = await (await serve(panel := Panel(), voting())).caller()
    batch = await reaches(ada, ok(await send(ada), 202), "done")
    assert (batch["name"], batch["summary"]["rows"], batch["summary"]["succeeded"]) == ("tasks", 3, 3)
    rows = await results(ada, batch)
    assert [(row["question"], row["rt_verdict"]) for row in rows] == [("One?", "1"), ("'=Two?", "1"), ("Three?", "1")]
    assert {run["user_id"] for run in (await ada.read("runs", batch=batch["id"]))["items"]} == {"ada"}
    assert "Three?" in (await ada.get(f"/v1/batches/{batch['id']}/report")).text
    await reaches(ada, ok(await send(ada), 202), "done")
    assert [one["id"] for one in (await ada.read("batches"))["items"]] == [batch["id"]]
    assert panel.calls == {"ann": 3}


async def test_a_longer_sheet_under_the_same_name_pays_only_for_its_new_rows(serve):
    server = await serve(panel := Panel(), voting())
    ada, bo = await server.caller("ada"), await server.caller("bo")
    first = await reaches(ada, ok(await send(ada, name="q"), 202), "done")
    second = await reaches(ada, ok(await send(ada, SHEET + "4,Four?\n", name="q"), 202), "done")
    assert (second["id"], second["summary"]["succeeded"], panel.calls) == (first["id"], 4, {"ann": 4})
    assert ok(await send(bo, name="q", dry_run=True), 202)["summary"]["pending"] == 3
    assert (await bo.read("batches"))["items"] == []


async def test_a_row_that_is_answered_in_the_inbox_reaches_the_results(serve):
    def asks_about_one(request):
        return ASK if "One?" in prompt(request) and "said: 2026" not in prompt(request) else DISPATCH

    ada = await (await serve(Panel(manager=asks_about_one), voting(routing=True))).caller()
    batch = await reaches(ada, ok(await send(ada), 202), "waiting")
    (pause,) = (await ada.read("pauses"))["items"]
    ok(await ada.do(f"pauses/{pause['id']}/answer", text="2026"), 202)
    assert (await reaches(ada, batch, "done"))["summary"]["succeeded"] == 3
    assert [row["rt_status"] for row in await results(ada, batch)] == ["succeeded"] * 3


@pytest.mark.parametrize("way", ["resume", "inbox"])
async def test_a_batch_stops_at_its_cap_and_goes_on_under_a_higher_one(serve, way):
    panel = Panel(ann=Reply(says(1), input_tokens=1000, output_tokens=4000))
    ada = await (await serve(panel, voting())).caller()
    many = "task\n" + "".join(f"Row {n}?\n" for n in range(6))
    batch = await reaches(ada, ok(await send(ada, many, max_total_tokens=12_000), 202), "stopped")
    assert (batch["summary"]["stopped"]["code"], batch["spent_tokens"] <= 12_000) == ("budget", True)
    if way == "resume":
        ok(await ada.do(f"batches/{batch['id']}/resume", max_total_tokens=90_000), 202)
    else:
        pause = (await ada.read("pauses"))["items"][0]
        ok(await ada.do(f"pauses/{pause['id']}/answer", text="90000"), 202)
    batch = await reaches(ada, batch, "done")
    assert (batch["summary"]["succeeded"], batch["max_total_tokens"], panel.calls) == (6, 90_000, {"ann": 6})


async def test_a_stopped_batch_starts_no_more_rows_until_it_is_resumed(serve):
    ada = await (await serve(panel := Panel(ann=(gate := Gate())), voting())).caller()
    batch = ok(await send(ada, concurrency=1), 202)
    await gate.reached.wait()
    ok(await ada.do(f"batches/{batch['id']}/stop"))
    gate.opened.set()
    summary = (await reaches(ada, batch, "stopped"))["summary"]
    assert (summary["succeeded"], summary["pending"], panel.calls) == (1, 2, {"ann": 1})
    ok(await ada.do(f"batches/{batch['id']}/resume"), 202)
    assert (await reaches(ada, batch, "done"))["summary"]["succeeded"] == 3


async def test_a_batch_goes_on_after_a_restart(serve):
    server = await serve(panel := Panel(), voting(), worker=False)
    ada = await server.caller()
    batch = ok(await send(ada, concurrency=1), 202)
    await until(server.rt.runs)
    await server.stop()
    server.options["worker"] = True
    await server.start()
    assert (await reaches(ada, batch, "done"))["summary"]["succeeded"] == 3
    assert panel.calls == {"ann": 3}


@pytest.mark.parametrize(
    ("text", "file", "form", "named"),
    [
        ("a,b\n1,2\n", "t.csv", {}, "task"),
        (SHEET, "t.exe", {}, ".csv"),
        (SHEET, "../..", {}, ".csv"),
        ("not a workbook", "t.xlsx", {}, "Cannot read t.xlsx"),
        (SHEET, "t.csv", {"source_column": "id"}, "source_column"),
        (SHEET, "t.csv", {"model": "openai:gpt-5"}, "no model"),
        (SHEET, "t.csv", {"max_cost_usd": "nan"}, "max_cost_usd"),
    ],
)
async def test_a_bad_sheet_is_refused_with_its_cause_and_no_path(serve, text, file, form, named):
    ada = await (await serve(None, voting())).caller()
    response = await send(ada, text, file, **form)
    assert refusal(response) == (422, "invalid_input")
    assert named in response.json()["detail"]
    assert "roundtable-" not in response.text
    assert (await ada.read("batches"))["items"] == []


async def test_a_cap_that_is_lowered_while_a_batch_is_being_planned_stays_lowered(serve, sql, monkeypatch):
    async def overtaken(*arguments, **keywords):
        plan = await make_plan(*arguments, **keywords)
        await asyncio.to_thread(sql, "UPDATE rt_batches SET max_total_tokens = 50000")
        return plan

    monkeypatch.setattr(runner, "make_plan", overtaken)
    ada = await (await serve(None, voting())).caller()
    batch = await reaches(ada, ok(await send(ada, max_total_tokens=90_000), 202), "done")
    assert batch["max_total_tokens"] == 50_000


async def test_a_batch_takes_as_many_sources_as_a_run(serve):
    ada = await (await serve(None, voting())).caller()
    source = ok(await ada.post("/v1/sources", files={"file": ("notes.txt", b"Notes.")}), 201)
    assert ok(await send(ada, sources=[source["id"]] * 150, dry_run=True), 202)["summary"]["rows"] == 3


@pytest.mark.databases("sqlite", "postgres")
async def test_paging_skips_none_of_the_batches_of_one_commit(serve, sql):
    ada = await (await serve(None, voting(), worker=False)).caller()
    ids = {ok(await send(ada, name=name, limit=1), 202)["id"] for name in "abc"}
    await asyncio.to_thread(sql, "UPDATE rt_sheets SET created_at = 1")
    first = await ada.read("batches", limit=2)
    second = await ada.read("batches", limit=2, after=first["next"])
    assert sorted(batch["id"] for batch in first["items"] + second["items"]) == sorted(ids)


async def test_a_served_batch_needs_no_temporary_files(serve, monkeypatch, tmp_path):
    server = await serve(Panel(), voting())
    ada = await server.caller()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "not there"))
    batch = await reaches(ada, ok(await send(ada), 202), "done")
    assert [row["rt_verdict"] for row in await results(ada, batch)] == ["1", "1", "1"]
    report = await ada.get(f"/v1/batches/{batch['id']}/report", params={"expected_column": "id"})
    assert (report.status_code, "Three?" in report.text) == (200, True)
    assert "Three?" in await server.rt.report(batch["id"])


@pytest.mark.databases("sqlite", "postgres")
async def test_a_sheet_that_comes_again_with_its_key_retries_nothing(serve):
    ada = await (await serve(panel := Panel(ann=ValueError("No.")), voting())).caller()

    async def send_with(key, text=SHEET):
        files = {"file": ("tasks.csv", text.encode())}
        return await ada.post("/v1/batches", files=files, data={"retry_failed": True}, headers={"Idempotency-Key": key})

    first = await reaches(ada, ok(await send_with("a"), 202), "done")
    assert (ok(await send_with("a"), 202), panel.calls) == (first, {"ann": 3})
    assert refusal(await send_with("a", "question\nAnother?")) == (409, "idempotency_conflict")
    await reaches(ada, ok(await send_with("b"), 202), "done")
    assert panel.calls == {"ann": 6}


@pytest.mark.databases("sqlite", "postgres")
async def test_a_users_uploads_and_sheets_share_a_quota(serve):
    server = await serve(Panel(), voting(), limits=Limits(stored_bytes_per_user=100))
    ada, bob = await server.caller(), await server.caller("bob")
    notes = {"file": ("notes.txt", b"word " * 18)}
    ok(await ada.post("/v1/sources", files=notes), 201)
    assert refusal(await send(ada)) == (413, "upload_quota")
    ok(await send(bob), 202)
    assert refusal(await bob.post("/v1/sources", files=notes)) == (413, "upload_quota")


async def test_a_cap_in_dollars_with_no_price_is_refused_at_the_launch(serve):
    ada = await (await serve(Panel(), voting())).caller()
    for reply in (
        await ada.post("/v1/runs", json={"task": "Go", "max_cost_usd": 1}),
        await send(ada, max_cost_usd=1),
    ):
        assert refusal(reply)[1] == "unknown_price"
        assert reply.json()["detail"].endswith(
            "'main', and none is known. Cap tokens instead, or ask whoever runs this server to give the model a price."
        )
    assert (await ada.read("runs"))["items"] == []


async def test_the_inbox_pages_when_asked_to_even_while_it_is_answered(serve):
    def asks(request):
        return ASK | {"question": f"What is {task_of(request)}?"}

    ada = await (await serve(Panel(manager=asks), table(["ann"]))).caller()
    await reaches(ada, ok(await send(ada, "task\nb\na\nb\nc", concurrency=1), 202), "waiting")
    assert len((await ada.read("inbox"))["items"]) == 3
    first = await ada.read("inbox", limit=2)
    assert [group["question"] for group in first["items"]] == ["What is b?", "What is a?"]
    ok(await ada.post(f"/v1/pauses/{first['items'][1]['pauses'][0]['id']}/answer", json={"action": "decline"}), 202)
    rest = await ada.read("inbox", limit=2, after=first["next"])
    assert (rest["items"][0]["question"], rest["next"]) == ("What is c?", None)
    assert refusal(await ada.get("/v1/inbox?after=x")) == (422, "invalid_input")
