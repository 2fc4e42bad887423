"""What the release d7e6da5 stored must open whole, and go on to its end with nothing paid again."""

import csv
import gzip
import io
import json
from pathlib import Path

import pytest
from openpyxl import load_workbook

from roundtable import Roundtable
from tests.kept import make
from tests.kept.make import BATCHES, COSTLY, LAUNCHES, PAYS, QUOTES, bank
from tests.support.databases import execute_script
from tests.support.panel import Panel, decisions, events_of, prompt, refused, says
from tests.support.server import Server, ok, refusal
from tests.support.workers import once, working

pytestmark = pytest.mark.databases("sqlite", "postgres")

RELEASE = Path(__file__).with_name("d7e6da5")
WHOLE_PANEL = {"manager": 1, "ann": 1, "bob": 1, "cy": 1}


def read(database, name):
    return gzip.decompress((RELEASE / database / f"{name}.gz").read_bytes())


@pytest.fixture
def db(blank_db, database, tmp_path, monkeypatch):
    """The release's database, in a current folder with the files that it was made from and the outputs."""
    monkeypatch.chdir(tmp_path)
    make.write_files()
    for name in ("capped.csv", "limited.xlsx"):
        Path(name).write_bytes(read(database, name))
    if database == "sqlite":
        blank_db.write_bytes(read(database, "runs.db"))
    else:
        execute_script(blank_db, read(database, "runs.sql").decode())
    return blank_db


@pytest.fixture
def served(database):
    return json.loads(read(database, "served.json"))


def cut_to(old, new):
    """`new` without the fields that `old` lacks, which a later release may add."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: cut_to(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(cut_to, old, new))
    return new


async def named(rt, request_id):
    (run,) = await rt.runs(request_id=request_id)
    return run


async def check_ended_well(rt, run):
    assert run.status == "succeeded", run.error
    assert [event.seq for event in await events_of(rt, run.id)] == list(range(1, run.last_seq + 1))
    replay = await rt.replay(run.id)
    assert replay.matches, replay.reason


def csv_rows(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def xlsx_rows(content):
    header, *rows = load_workbook(io.BytesIO(content)).active.values
    return [dict(zip(header, row, strict=True)) for row in rows]


def column(rows, name):
    return [row[name] for row in rows]


async def test_runs_events_pauses_batches_and_keys_read_as_the_release_showed_them(open_rt, database):
    then = json.loads(read(database, "shown.json"))
    now = await make.shown(await open_rt(drive=False))
    assert list(now["runs"]) == list(then["runs"])
    for part in then:
        assert cut_to(then[part], now[part]) == then[part]
    assert {run["status"] for run in then["runs"].values()} == {
        *("queued", "running", "waiting_input"),
        *("succeeded", "failed", "cancelled"),
    }


async def test_every_run_replays_and_has_a_report_and_an_export(open_rt, tmp_path):
    rt = await open_rt(drive=False)
    async with Roundtable(tmp_path / "other.db") as other:
        for run in await rt.runs():
            replay = await rt.replay(run.id)
            assert replay.matches, (run.request_id, replay.reason)
            assert replay.result == run.result
            assert run.task in await rt.report(run.id)
            assert (await other.import_run(await rt.export_run(run.id))).result == run.result


async def test_every_launch_that_is_repeated_finds_its_run(open_rt):
    rt = await open_rt(drive=False)
    before = {run.request_id: run for run in await rt.runs()}
    for name, launch in LAUNCHES.items():
        assert await rt.start(**launch) == before[name]
        with refused("idempotency_conflict"):
            await rt.start(**launch | {"task": "Something else?"})
    follow_up = await rt.start(None, "And tomorrow?", session_id=before["succeeded"].session_id, request_id="follow-up")
    assert follow_up == before["follow-up"]
    assert await rt.fork(before["debate"].id, round=2, request_id="ended fork") == before["ended fork"]
    assert await rt.runs() == list(before.values())
    assert await rt.runs(metadata={"team": "Zoë's"}) == [before["succeeded"]]


async def test_an_answer_that_is_repeated_gets_its_receipt(open_rt):
    rt = await open_rt(drive=False)
    debate = await named(rt, "debate")
    (pause,) = await rt.pauses(run_id=debate.id, status="answered")
    receipt = await rt.answer(pause.id, "2025", idempotency_key="once")
    assert (receipt.run.id, receipt.run.status) == (debate.id, "queued")
    assert await rt.get(debate.id) == debate


@pytest.mark.parametrize(
    ("name", "calls"),
    [
        ("succeeded", {}),
        ("queued", WHOLE_PANEL),
        ("failed", {"chair": 1}),
        ("mid-round", {"cy": 1, "chair": 1}),
        ("after-tool", {"ann": 1}),
        ("queued fork", {"chair": 1}),
    ],
)
async def test_a_run_ends_with_only_the_calls_that_it_lacks(open_rt, name, calls):
    rt = await open_rt(panel := Panel(), tools=bank(paid := []))
    before = await named(rt, name)
    run = await rt.resume(before.id)
    assert (panel.calls, paid) == (calls, [])
    assert run.usage.model_calls == before.usage.model_calls + len(panel.requests)
    await check_ended_well(rt, run)


async def test_a_worker_takes_up_the_queued_and_the_interrupted_runs(open_rt):
    rt = await open_rt(Panel(), tools=bank(paid := []))
    async with working(rt, retry_delays=[0]):
        for name in ("queued", "queued fork", "mid-round", "after-tool"):
            await once(rt, await named(rt, name), status="succeeded")
        await once(rt, await named(rt, "mid-tool"), status="waiting_input")
    assert paid == []


async def test_an_interjection_reaches_every_agent(open_rt):
    rt = await open_rt(panel := Panel())
    await check_ended_well(rt, await rt.run(**LAUNCHES["interjection"]))
    assert panel.calls == WHOLE_PANEL | {"chair": 1}
    assert all("Count the kittens too." in prompt(request) for request in panel.requests)


async def test_a_question_is_answered_and_quotes_are_checked_against_the_stored_sources(open_rt):
    for name in make.SOURCES:
        Path(name).unlink()
    rt = await open_rt(panel := Panel(ann=QUOTES))
    (pause,) = (await rt.run(**LAUNCHES["clarification"])).pauses
    await rt.answer(pause.id, "2025")
    run = await rt.wait(pause.run_id)
    assert panel.calls == WHOLE_PANEL
    assert run.result.citations == (await named(rt, "sources")).result.citations
    assert [cited.verified for cited in run.result.citations] == [True]
    assert "in Zürich" in prompt(panel.of("bob")[0])
    await check_ended_well(rt, run)


@pytest.mark.parametrize(
    ("name", "kind", "decision", "payments"),
    [
        ("approval", "approval", "approve", [5]),
        ("mid-tool", "unknown_outcome", "approve", [5]),
        ("mid-tool", "unknown_outcome", "reject", []),
    ],
)
async def test_a_stored_tool_call_runs_only_as_a_person_decides(open_rt, name, kind, decision, payments):
    rt = await open_rt(panel := Panel(ann=PAYS), tools=bank(paid := []))
    (pause,) = (await rt.run(**LAUNCHES[name])).pauses
    assert (pause.kind, paid, panel.calls) == (kind, [], {})
    await rt.decide(pause.id, decisions(pause, decision))
    await check_ended_well(rt, await rt.wait(pause.run_id))
    assert (paid, panel.calls) == (payments, {"ann": 1})


async def test_a_run_at_its_cap_goes_on_under_a_higher_one(open_rt):
    rt = await open_rt(panel := Panel(ann=COSTLY, bob=COSTLY, cy=COSTLY))
    (pause,) = (await rt.run(**LAUNCHES["budget"])).pauses
    await rt.answer(pause.id, "5")
    run = await rt.wait(pause.run_id)
    assert (pause.kind, len(panel.requests), run.usage.cost_usd) == ("budget", 1, 1.5)
    await check_ended_well(rt, run)


async def test_a_nested_table_goes_on_after_its_question(open_rt):
    rt = await open_rt(panel := Panel(lead={"decision": "dispatch"}))
    (pause,) = (await rt.run(**LAUNCHES["nested"])).pauses
    await rt.answer(pause.id, "2025")
    await check_ended_well(rt, await rt.wait(pause.run_id))
    assert (pause.scope, panel.calls) == (["team"], {"lead": 1, "x": 1, "y": 1, "chair": 1})


async def test_a_session_takes_another_follow_up_with_its_table_and_history(open_rt):
    rt = await open_rt(panel := Panel())
    last = await named(rt, "follow-up")
    run = await rt.run(None, "And next week?", session_id=last.session_id)
    assert (run.status, run.user_id, panel.calls) == ("succeeded", "ada", WHOLE_PANEL)
    assert all(task in prompt(panel.of("ann")[0]) for task in ("How many?", "And tomorrow?"))
    assert (await events_of(rt, run.id))[0].seq == last.last_seq + 1


async def test_a_new_fork_takes_over_the_stored_calls(open_rt):
    rt = await open_rt(panel := Panel())
    fork = await rt.fork((await named(rt, "debate")).id, round=3)
    await check_ended_well(rt, await rt.wait(fork.id))
    assert panel.calls == {"chair": 1}


async def test_an_export_is_imported_and_goes_on(database, blank_db):
    async with Roundtable(blank_db, models={"main": (panel := Panel(ann=QUOTES))}) as rt:
        imported = await rt.import_run(json.loads(read(database, "export.json")))
        await rt.answer(imported.pauses[0].id, "2025")
        run = await rt.wait(imported.id)
        assert panel.calls == WHOLE_PANEL
        assert [cited.verified for cited in run.result.citations] == [True]
        await check_ended_well(rt, run)


async def test_a_batch_stays_at_its_cap_and_goes_on_under_a_higher_one(open_rt):
    before = csv_rows(Path("capped.csv").read_bytes())
    assert column(before, "rt_status") == ["succeeded", "succeeded", "waiting_input", "pending"]
    rt = await open_rt(panel := Panel(ann=COSTLY))
    assert (await rt.batch(**BATCHES["capped"])).stopped.code == "budget"
    assert panel.calls == {}

    summary = await rt.batch(**BATCHES["capped"], max_cost_usd=10)
    rows = csv_rows(Path("capped.csv").read_bytes())
    assert (summary.succeeded, summary.warnings, panel.calls) == (4, [], {"ann": 2})
    assert cut_to(before[:2], rows[:2]) == before[:2]
    assert rows[2]["rt_run_id"] == before[2]["rt_run_id"]
    assert {batch.name: batch.spent_usd for batch in await rt.batches()}["capped"] == 2
    assert list(Path().glob("capped*")) == [Path("capped.csv")]


async def test_a_batch_with_sources_and_a_workbook_pays_only_for_the_rows_left(open_rt):
    before = xlsx_rows(Path("limited.xlsx").read_bytes())
    assert column(before, "rt_status") == ["succeeded", "succeeded", "pending", "pending"]
    rt = await open_rt(panel := Panel(ann=COSTLY))
    assert "How many cats?" in await rt.report("limited.xlsx")
    summary = await rt.batch(**BATCHES["limited"])
    rows = xlsx_rows(Path("limited.xlsx").read_bytes())
    assert (summary.succeeded, summary.warnings, panel.calls) == (4, [], {"ann": 2})
    assert cut_to(before[:2], rows[:2]) == before[:2]
    assert list(Path().glob("limited*")) == [Path("limited.xlsx")]


async def test_a_server_honours_the_stored_keys_and_serves_the_finished_batch(db, served):
    async with Server(db, Panel(), make.SERVED, worker=False) as server:
        assert refusal(await server.with_key(served["revoked_key"]).get("/v1/me"))[0] == 401
        ada = server.with_key(served["key"])
        assert (await ada.read("me"))["user_id"] == "ada"
        assert (await ada.do("runs", key="over HTTP", task="How many?")).json()["id"] == served["run"]

        path = f"batches/{served['finished']}"
        batch = await ada.read(path)
        assert (batch["name"], batch["status"], batch["summary"]["succeeded"]) == ("night", "done", 2)
        rows = xlsx_rows((await ada.get(f"/v1/{path}/results")).content)
        assert column(rows, "question") == ["How many owls?", "How many bats?"]
        assert column(rows, "rt_status") == ["succeeded"] * 2
        assert "How many bats?" in (await ada.get(f"/v1/{path}/report")).text
        listed = (await ada.read(f"{path}/listing", sort="task"))["rows"]
        assert [row["cells"]["task"] for row in listed] == ["How many bats?", "How many owls?"]
        assert "How many bats?" in (await ada.get(f"/runs/{listed[0]['run_id']}/review-card")).text
        local = (await (await server.caller("local")).read("batches", is_local=True))["items"]
        assert {batch["name"] for batch in local} == set(BATCHES)

        sheet = {"file": ("night.csv", b"id,question\n1,How many owls?\n2,How many bats?\n3,How many moths?\n")}
        longer = ok(await ada.post("/v1/batches", files=sheet, data={"name": "night", "dry_run": True}), 202)
        assert (longer["id"], longer["summary"]["succeeded"], longer["summary"]["pending"]) == (batch["id"], 2, 1)


async def test_a_server_finishes_the_interrupted_batch_with_its_upload(db, served):
    async with Server(db, panel := Panel(ann=says(3)), make.SERVED) as server:
        ada = server.with_key(served["key"])
        await make.batch_once(ada, served["unfinished"], "done")
        assert (await make.send_unfinished_sheet(ada, served["source"]))["id"] == served["unfinished"]
        await make.batch_once(ada, served["unfinished"], "done")
        rows = csv_rows((await ada.get(f"/v1/batches/{served['unfinished']}/results")).content)
    assert column(rows, "rt_verdict") == ["1", "3", "3"]
    # The server's worker takes up the database's other runs too.
    assert sum("One and two make three." in prompt(request) for request in panel.requests) == 2
