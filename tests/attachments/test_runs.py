"""Attachments through a run's life: stored once, kept by follow-ups, forks and exports, capped and pruned."""

import json

import pytest

import roundtable
from roundtable import Roundtable
from roundtable.runtime.entries import request_hash
from tests.support.panel import ASK, DISPATCH, Panel, equipped, refused, table
from tests.support.pictures import BLUE, RED, colours, plain

STORED = "SELECT count(*) FROM rt_documents"


async def test_every_agent_sees_them_and_follow_ups_keep_or_replace_them(open_rt):
    rt = await open_rt(panel := Panel())
    inner = table(["dee"], name="inner")
    run = await rt.run(nested(inner), "Which colour?", attachments=plain())
    assert {request.agent_id for request in panel.requests} == {"manager", "ann", "dee", "chair"}
    assert all(colours(request) == [RED] for request in panel.requests)
    assert run.attachments == ["attachment 1"]
    for given, seen in ((None, [RED]), ([plain(BLUE)], [BLUE]), (None, [BLUE]), ([], [])):
        await rt.run(None, "And now?", session_id=run.session_id, attachments=given)
        assert colours(panel.of("ann")[-1]) == seen


def nested(inner):
    return roundtable.Table(model="main", seats=[{"id": "ann"}, {"id": "team", "table": inner}])


async def test_a_flows_tables_and_models_see_them(open_rt):
    @roundtable.flow(version=1)
    async def look(ctx, task):
        await ctx.table("panel", equipped(), task)
        return await ctx.model("gist", "main", task)

    rt = await open_rt(panel := Panel())
    await rt.run(look, "Which colour?", attachments=[plain()])
    assert colours(panel.of("ann")[0]) == colours(panel.of("gist")[0]) == [RED]


@pytest.mark.databases("sqlite", "postgres")
async def test_they_outlive_their_file_and_process_and_go_with_the_last_run_that_has_them(open_rt, sql, tmp_path):
    (file := tmp_path / "red.png").write_bytes(plain())
    first = await open_rt(Panel(manager=ASK))
    waiting = await first.run(table(), "Which colour?", attachments=file, request_id="r")
    await (await open_rt(Panel())).run(table(), "Again?", attachments=[plain(), plain(BLUE)])
    assert sql(STORED) == [(2,)]
    file.write_bytes(plain(BLUE))
    with refused("idempotency_conflict"):
        await first.run(table(), "Which colour?", attachments=file, request_id="r")
    file.unlink()
    assert (await first.run(table(), "Which colour?", attachments=file, request_id="r")).id == waiting.id

    await first.prune(0)
    assert sql(STORED) == [(1,)]
    second = await open_rt(panel := Panel(manager=DISPATCH))
    await second.answer(waiting.pauses[0].id, "2026")
    assert (await second.wait(waiting.id)).status == "succeeded"
    assert colours(panel.of("ann")[0]) == [RED]
    await second.prune(0)
    assert sql(STORED) == [(0,)]


async def test_an_export_replays_and_forks_elsewhere_with_its_pictures(open_rt, tmp_path):
    rt = await open_rt(Panel())
    run = await rt.run(table(), "Which colour?", attachments=[plain()])
    exported = json.loads(json.dumps(await rt.export_run(run.id)))
    async with Roundtable(tmp_path / "other.db", models={"main": (panel := Panel())}) as other:
        with refused("invalid_input", "pictures of an attachment are missing"):
            await other.import_run(exported | {"documents": []})
        await other.import_run(exported)
        assert (await other.replay(run.id)).matches
        await other.wait((await other.fork(run.id, round=1)).id)
    assert "manager" not in panel.calls
    assert colours(panel.of("ann")[0]) == [RED]


async def test_the_request_hash_covers_the_pictures(open_rt):
    rt = await open_rt(panel := Panel())
    for given in ([], [plain()], [plain(BLUE)], [plain()]):
        await rt.run(equipped(), "Which colour?", attachments=given)
    none, red, blue, red_again = map(request_hash, panel.of("ann"))
    assert (len({none, red, blue}), red) == (3, red_again)


async def test_pictures_count_as_usage_and_against_caps(open_rt):
    rt = await open_rt(panel := Panel())
    small = equipped(models={"main": {"settings": {"max_tokens": 100}}})
    large = plain(size=(1500, 1500))
    assert (await rt.run(small, "Which colour?", attachments=large, max_total_tokens=5000)).pauses[0].kind == "budget"
    assert not panel.requests
    without = await rt.run(small, "Which colour?", max_total_tokens=5000)
    run = await rt.run(small, "Which colour?", attachments=large)
    assert run.usage.input_tokens - without.usage.input_tokens == 3000 * run.usage.model_calls
