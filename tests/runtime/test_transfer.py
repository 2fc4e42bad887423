"""Exporting, importing and pruning."""

import json

import pytest

from roundtable import Roundtable
from tests.support.panel import ASK, DISPATCH, Panel, events_of, refused, says, table

CITES = says("yes", '[a.txt: "seven ships"]')


@pytest.fixture
def source(tmp_path):
    (tmp_path / "a.txt").write_text("There were seven ships.")
    return tmp_path / "a.txt"


@pytest.fixture
async def elsewhere(tmp_path):
    async with Roundtable(tmp_path / "other.db", models={"main": Panel(chair=CITES)}) as rt:
        yield rt


async def exported(rt, run):
    return json.loads(json.dumps(await rt.export_run(run.id), allow_nan=False))


async def test_a_waiting_run_moves_whole_and_goes_on(open_rt, elsewhere, source):
    rt = await open_rt(Panel(manager=[DISPATCH, ASK], cy=says(2)))
    run = await rt.run(table(max_rounds=2), "How many ships? 中文", sources=[source], metadata={"k": 1}, request_id="q")
    source.unlink()
    assert await elsewhere.import_run(await exported(rt, run)) == run
    assert await events_of(elsewhere, run.id) == await events_of(rt, run.id)
    assert await elsewhere.runs(metadata={"k": 1}, request_id="q") == [run]

    await elsewhere.answer(run.pauses[0].id, "2025")
    done = await elsewhere.wait(run.id)
    assert (done.result.citations[0].verified, done.usage.model_calls) == (True, run.usage.model_calls + 5)
    assert (await elsewhere.replay(run.id)).matches


async def test_runs_of_one_session_move_one_by_one_without_gaps(open_rt, elsewhere):
    rt = await open_rt(Panel())
    first = await rt.run(table(), "One")
    runs = [await rt.run(None, task, session_id=first.session_id) for task in ("Two", "Three")]
    for run in runs:
        assert (await elsewhere.import_run(await exported(rt, run))).result == run.result
        assert (await elsewhere.replay(run.id)).matches
    numbers = [event.seq for run in runs for event in await events_of(elsewhere, run.id)]
    assert numbers == list(range(1, len(numbers) + 1))
    assert (await elsewhere.run(None, "Four", session_id=first.session_id)).status == "succeeded"


@pytest.mark.parametrize(
    ("code", "damage"),
    [
        ("invalid_input", lambda d: d.update(format="other")),
        ("unsupported_version", lambda d: d.update(version=2)),
        ("invalid_input", lambda d: d.pop("journal")),
        ("invalid_input", lambda d: d.update(journal=[])),
        ("invalid_input", lambda d: d.update(documents=[])),
        ("invalid_input", lambda d: d["run"].update(status="odd")),
        ("invalid_input", lambda d: d["run"]["result"].update(positions=[["ann"]])),
        ("invalid_input", lambda d: d["events"][0].pop("type")),
        ("invalid_input", lambda d: d.update(checkpoint="{")),
        ("invalid_input", lambda d: d["snapshot"]["table"].update(write_policy="allow")),
    ],
)
async def test_a_wrong_export_is_refused_and_stores_no_run(open_rt, elsewhere, source, code, damage):
    rt = await open_rt(Panel())
    document = await exported(rt, await rt.run(table(), "Go", sources=[source]))
    damage(document)
    with refused(code):
        await elsewhere.import_run(document)
    assert await elsewhere.runs() == []


async def test_a_run_is_not_imported_twice(open_rt):
    rt = await open_rt()
    with refused("already_exists"):
        await rt.import_run(await exported(rt, await rt.start(table(), "Go")))


async def test_pruning_removes_old_ended_sessions_and_what_only_they_used(open_rt, source, sql, tmp_path):
    (own := tmp_path / "own.txt").write_text("Only the old run read this.")
    rt = await open_rt(Panel(manager=[ASK, DISPATCH], chair=CITES))
    waiting = await rt.run(table(), "Old, but waiting", sources=[source])
    await rt.run(table(name="old"), "Old", sources=[source, own], metadata={"k": 1})
    revived = await rt.run(table(), "Old, with a new follow-up")
    sql("UPDATE rt_runs SET updated_at = updated_at - 40 * 86400")
    await rt.run(None, "New", session_id=revived.session_id)

    assert (await rt.prune(dry_run=True)).model_dump() == {"sessions": 1, "runs": 1, "dry_run": True}
    assert (len(await rt.runs()), (await rt.prune(50)).runs, (await rt.prune()).runs) == (4, 0, 1)
    assert [run.task for run in await rt.runs()] == ["New", "Old, with a new follow-up", "Old, but waiting"]
    assert sql("SELECT text FROM rt_documents") == [("There were seven ships.",)]
    assert sql("SELECT (SELECT count(*) FROM rt_snapshots), count(DISTINCT run_pk) FROM rt_events") == [(2, 3)]
    await rt.answer(waiting.pauses[0].id, "2025")
    assert (await rt.wait(waiting.id)).result.citations[0].verified
    with refused("invalid_input"):
        await rt.prune(-1)


async def test_pruning_removes_old_sessions_that_hold_nothing(open_rt, sql):
    rt = await open_rt(Panel())
    await rt.run(table(), "New")
    for _ in range(2):
        sql("UPDATE rt_sessions SET created_at = created_at - 40 * 86400")
        await rt._engine.services.store.sessions.create_session({"user_id": "ada"})
    assert ((await rt.prune()).sessions, sql("SELECT count(*) FROM rt_sessions")) == (1, [(2,)])
