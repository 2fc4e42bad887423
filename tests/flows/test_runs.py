"""A flow's run has what a table's has: tables and models, versions, workers, forks, replays, exports and batches."""

import csv

import pytest
from pydantic import BaseModel

from roundtable import Roundtable, RoundtableError, flow
from roundtable.models import ModelError
from tests.flows.support import VOTE, Counted, answered
from tests.support.panel import ASK, Panel, events_of, prompt, refused, says, table
from tests.support.workers import once, working


def screening(fetch=str.upper, version=1):
    @flow(name="screen", version=version, model="main")
    async def screen(ctx, task):
        paper = await ctx.step("fetch", fetch, task)
        fit, gist = await ctx.gather(ctx.table("fit/1", VOTE, paper), ctx.model("gist", "main", paper))
        return {"fit": fit.verdict, "gist": gist, "said": await ctx.ask("sure", "Sure?"), "version": version}

    return screen


async def test_a_flow_that_returns_a_tables_result_has_it(run_flow):
    results = []

    async def job(ctx, task):
        results.append(await ctx.table("t", VOTE, "How many?"))
        return results[-1]

    rt, run = await run_flow(job, Panel())
    assert (run.result.drafts[0].text, run.usage.model_calls) == ("ann thinks so.", 2)
    assert run.result == results[0] == (await rt.get(run.id)).result
    assert {tuple(event.scope) for event in await events_of(rt, run.id, "turn.completed")} == {("t",)}


async def test_a_model_call_gives_the_whole_reply_and_streams_it(open_rt):
    @flow
    async def job(ctx, task):
        return await ctx.model("m", "main", task, instructions="Be brief.")

    model = Panel(m=says(4))
    rt = await open_rt(model)
    run = await rt.start(job, "Two and two?")
    deltas = [event.data["text"] async for event in rt.events(run.id, follow=True) if event.type == "turn.delta"]
    assert "".join(deltas) == (await rt.get(run.id)).result.answer == says(4)
    assert prompt(model.requests[0]) == "Be brief.\nTwo and two?"


async def test_failed_tables_and_models_can_be_caught_and_a_resume_pays_only_for_what_failed(run_flow):
    model = Panel(bob=says(2), chair=[ModelError("No."), says(1)], m=ModelError("Never."))

    async def job(ctx, task):
        try:
            await ctx.model("m", "main", task)
        except RoundtableError as error:
            return [error.code, (await ctx.table("t", VOTE, task)).verdict]

    rt, run = await run_flow(job, model)
    assert run.error.code == "model_error"
    assert run.error.message.startswith("The table 't' failed.")
    assert (await rt.resume(run.id)).result.data == ["model_error", "1"]
    assert model.calls == {"m": 1, "ann": 1, "bob": 1, "chair": 2}


@pytest.mark.parametrize("call", [("model", "nope", "x"), ("table", table(model="nope"), "x")])
async def test_a_model_that_is_missing_fails_the_run_until_it_is_there(open_rt, call):
    @flow
    async def job(ctx, task):
        await getattr(ctx, call[0])("k", *call[1:])

    run = await (await open_rt()).run(job, "x")
    assert run.error.code == "unknown_model"
    assert (await (await open_rt(models={"nope": Panel()}, flows=[job])).resume(run.id)).status == "succeeded"


@pytest.mark.databases("sqlite", "postgres")
async def test_a_table_stays_as_it_began_through_an_edit_a_prune_and_an_export(open_rt, tmp_path):
    file = tmp_path / "t.toml"
    file.write_text('model = "main"\nvote = "number"\n[[seats]]\nid = "ann"')

    @flow
    async def job(ctx, task):
        return await ctx.table("t", file, task)

    rt = await open_rt(Panel(manager=ASK))
    run = await rt.run(job, "How many?")
    await rt.cancel((await rt.run(job, "Another")).id)
    assert (await rt.prune(0)).runs == 1
    file.write_text('[[seats]]\nid = "other"')
    async with Roundtable(tmp_path / "other.db", models={"main": Panel()}, flows=[job]) as other:
        run = await answered(other, await other.import_run(await rt.export_run(run.id)), "2025")
    assert run.result.tally.positions == {"1": ["ann"]}


async def test_a_table_reads_the_runs_sources_by_its_own_task_and_the_notes_before_it(open_rt, tmp_path):
    (tmp_path / "a.txt").write_text("\n\n".join([*(f"Filler number {n}. " * 60 for n in range(60)), "Zebras: 12."]))

    @flow
    async def job(ctx, task):
        await ctx.ask("q", "Ready?")
        return await ctx.table("t", table(["ann"], routing=False), "How many zebras?")

    model = Panel()
    rt = await open_rt(model)
    run = await rt.run(job, "row 7", sources=tmp_path / "a.txt")
    await rt.interject(run.id, "Count foals too.")
    run = await answered(rt, run, "yes")
    assert all(text in prompt(model.of("ann")[0]) for text in ("Zebras: 12.", "Count foals too."))
    assert (await rt.replay(run.id)).matches


async def test_a_run_stays_with_its_version(open_rt):
    old, new = screening(), screening(version=2)
    first = await open_rt(Panel(), flows=[old])
    run = await first.run("screen", "x", request_id="r")
    await first.answer(run.pauses[0].id, "yes")

    only_new = await open_rt(Panel(), flows=[new])
    assert (await only_new.start("screen", "x", request_id="r")).id == run.id
    with refused("unknown_flow", "needs version 1 of the flow 'screen', and this process has only version 2"):
        await only_new.wait(run.id)
    left = await only_new.get(run.id)
    assert (left.status, "version 1" in left.blocked_reason) == ("queued", True)

    both = await open_rt(Panel(), flows=[new, old])
    async with working(both):
        assert (await once(both, run, status="succeeded")).result.data["version"] == 1
    assert (await both.start("screen", "y")).flow_version == 2


async def test_a_worker_tries_a_flow_again_after_an_outage(open_rt):
    fetch = Counted("paper")
    down = ModelError("Down.", retryable=True)
    rt = await open_rt(Panel(gist=[down] * 9 + ["Up."]))
    run = await rt.start(screening(fetch), "x")
    async with working(rt, retry_delays=[0]):
        await once(rt, run, status="waiting_input")
        await rt.answer((await rt.get(run.id)).pauses[0].id, "yes")
        assert (await once(rt, run, status="succeeded")).result.data["gist"] == "Up."
    assert len(fetch.calls) == 1


async def test_a_replay_calls_nothing_and_names_the_first_call_that_differs(open_rt):
    fetch, model = Counted("paper"), Panel()
    rt = await open_rt(model)
    run = await rt.run(screening(fetch), "x")
    assert (await rt.replay(run.id)).matches
    run = await answered(rt, run, "yes")
    replay = await rt.replay(run.id)
    assert (replay.matches, replay.calls, replay.result) == (True, 4, run.result)

    @flow(name="screen", version=2)
    async def edited(ctx, task):
        try:
            await ctx.table("fit/1", VOTE, await ctx.step("fetch", fetch, task) + " and more")
        except Exception:
            return "swallowed"

    assert (await rt.replay(run.id, table=edited)).differs_at == "fit/1/table/r1/ann"
    assert (len(fetch.calls), len(model.requests)) == (1, 3)


@pytest.mark.databases("sqlite", "postgres")
@pytest.mark.parametrize(("key", "fetches", "paid"), [(None, 2, 3), ("fetch", 2, 3), ("gist", 1, 1), ("fit/1", 1, 2)])
async def test_a_fork_from_a_key_makes_again_only_that_call_and_what_follows(open_rt, key, fetches, paid):
    fetch = Counted("paper")
    rt = await open_rt(Panel())
    run = await answered(rt, await rt.run(screening(fetch), "x"), "yes")
    fork = await answered(rt, await rt.wait((await rt.fork(run.id, key=key)).id), "yes")
    assert (fork.result, len(fetch.calls), fork.usage.model_calls) == (run.result, fetches, paid)
    assert len(await events_of(rt, fork.id, "step.completed")) == 2


async def test_a_fork_from_a_question_takes_another_answer(open_rt):
    rt = await open_rt(Panel())
    run = await answered(rt, await rt.run(screening(), "x"), "yes")
    fork = await rt.wait((await rt.fork(run.id, key="sure", answer="no")).id)
    assert (fork.result.data["said"], fork.usage.model_calls, fork.flow_version) == ("no", 0, 1)
    with refused("invalid_input", "no call with the key 'gyst'. Did you mean 'gist'"):
        await rt.fork(run.id, key="gyst")
    with refused("invalid_input", "no rounds"):
        await rt.fork(run.id, round=1)
    with refused("invalid_input", "Only a flow's calls have keys"):
        await rt.fork((await rt.start(VOTE, "x")).id, key="ann")


@pytest.mark.parametrize("format", ["html", "markdown"])
async def test_the_report_shows_steps_and_their_tables(open_rt, format):  # noqa: A002
    rt = await open_rt(Panel(gist="In short."))
    run = await answered(rt, await rt.run(screening(), "<b>paper</b>"), "yes")
    report = await rt.report(run.id, format=format)
    for text in (
        "version 1",
        "Step fetch",
        "PAPER",
        "At the table",
        "ann thinks so.",
        "In short.",
        "Sure?",
        "fit/1/ann",
    ):
        assert text in report
    assert "<B>" not in report


class Screened(BaseModel):
    include: bool
    said: str


async def test_a_batch_of_a_flow(open_rt, tmp_path):
    def job_of(version):
        @flow(version=version)
        async def job(ctx, task) -> Screened:
            fit = await ctx.table("fit", VOTE, task)
            return Screened(include=fit.verdict == "1", said=await ctx.ask("q", "Sure?") if task == "b" else "")

        return job

    # The table keeps its own model, and the batch waits for one that is down.
    model = Panel(bob=[ModelError("Down.", retry_after=0.01)] * 12 + [says(1)])
    rt = await open_rt(model, flows=[job_of(1)])
    out = tmp_path / "out.csv"
    await rt.batch(["a", "b"], "job", out=out)
    await rt.answer((await rt.pauses())[0].id, "yes")
    await rt.batch(["a", "b"], "job", out=out)
    rows = list(csv.DictReader(out.read_text(encoding="utf-8-sig").splitlines()))
    assert [(row["rt_status"], row["include"].lower(), row["said"]) for row in rows] == [
        ("succeeded", "true", ""),
        ("succeeded", "true", "yes"),
    ]
    assert model.calls["ann"] == 2
    assert "Answered" in await rt.report(out)
    with refused("table_changed"):
        await rt.batch(["a", "b"], job_of(2), out=out)
    assert (await rt.batch(["a", "b"], job_of(2), out=out, on_change="rerun", assume=True)).succeeded == 2
    reviewed = await rt.review((await rt.runs())[0].id, data={"include": False})
    assert reviewed.review.corrected_fields == ["include"]
