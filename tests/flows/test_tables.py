"""What a flow's table has of its own: sources, caps, and replies that a batch's rerun may take."""

import pytest

from roundtable import Roundtable, RoundtableError, flow
from roundtable.testing import Reply
from tests.flows.support import VOTE, Counted, answered
from tests.support.fields import COUNTRY, PAPER, PATIENTS, claim, fills, voting
from tests.support.panel import ASK, DISPATCH, Panel, call, equipped, prompt, says, table, using
from tests.support.server import Server

EXTRACT = voting(seats=["ann"], max_rounds=1)


async def test_each_table_reads_its_own_sources_besides_the_runs(open_rt, tmp_path):
    (tmp_path / "guide.txt").write_text("Count adults only.")

    @flow
    async def job(ctx, task):
        papers = {"own": PAPER, "other": "We enrolled 7 cats."}
        work = (ctx.table(key, EXTRACT, key, sources={"trial.txt": text}) for key, text in papers.items())
        results = [*await ctx.gather(*work), await ctx.table("none", EXTRACT, task)]
        return [[citation.verified for citation in result.citations] for result in results]

    model = Panel(ann=fills(patients=PATIENTS, country=claim("Peru", "Count adults only", "guide.txt")))
    run = await (await open_rt(model)).run(job, "x", sources=tmp_path / "guide.txt")
    assert run.result.data == [[True, True], [False, True], [False, True]]
    seen = {("in Peru" in prompt(one), "7 cats" in prompt(one)) for one in model.of("ann")}
    assert seen == {(True, False), (False, True), (False, False)}


@pytest.mark.databases("sqlite", "postgres")
async def test_a_tables_files_are_read_once_and_outlast_a_prune_and_an_export(open_rt, tmp_path):
    file = tmp_path / "trial.txt"
    file.write_text(PAPER)

    @flow
    async def job(ctx, task):
        result = await ctx.table("t", equipped("search_sources", routing=True), task, sources=file)
        await ctx.ask("q", "Fine?")
        return result

    rt = await open_rt(Panel(manager=ASK))
    run = await rt.run(job, "How many?")
    await rt.cancel((await rt.start(VOTE, "Another", sources=file)).id)
    file.unlink()
    assert (await rt.prune(0)).runs == 1
    model = Panel(manager=DISPATCH, ann=using(call("search_sources", query="aspirin")))
    async with Roundtable(tmp_path / "other.db", models={"main": model}, flows=[job]) as other:
        run = await answered(other, await other.import_run(await rt.export_run(run.id)), "2025")
        run = await answered(other, run, "yes")
        assert "64 got aspirin" in model.of("ann")[1].messages[-1].content
        assert (await other.replay(run.id)).matches
        fork = await other.wait((await other.fork(run.id, key="q", answer="no")).id)
    assert (fork.status, fork.usage.model_calls) == ("succeeded", 0)


def extracting(sources):
    @flow(name="job")
    async def job(ctx, task):
        return await ctx.table("t", EXTRACT, task, sources=sources)

    return job


async def test_a_quote_from_a_tables_source_has_its_passage_and_a_replay_sees_another_text(db):
    model = Panel(ann=fills(patients=PATIENTS, country=COUNTRY))
    async with Server(db, model, flows=[extracting({"trial.txt": PAPER})]) as server:
        ada = await server.caller()
        run = await ada.run(table="job")
        passage = await ada.read(f"runs/{run['id']}/passage", citation=0)
        assert passage["before"] + passage["quote"] + passage["after"] == PAPER
        assert (await server.rt.replay(run["id"], table=extracting({"trial.txt": "Other."}))).differs_at == "t"


@pytest.mark.parametrize(
    ("sources", "said"),
    [
        ("missing.pdf", "missing.pdf"),
        ("A title\nand a text.", "Give a text with a name"),
        ({"paper": None}, "source 'paper' must be text"),
        ({"paper": " "}, "source 'paper' is empty"),
    ],
)
async def test_sources_that_cannot_be_read_fail_the_table_before_it_pays(open_rt, sources, said):
    run = await (await open_rt(Panel())).run(extracting(sources), "x")
    assert ("table 't'" in run.error.message, said in run.error.message, run.usage.model_calls) == (True, True, 0)


def capped(tokens):
    models = {"main": {"settings": {"max_tokens": 5_000}}}
    return table(
        ["ann", "bob", "cy"], vote="number", routing=False, max_rounds=1, max_total_tokens=tokens, models=models
    )


def long_reply(_):
    return Reply(says(1), input_tokens=100, output_tokens=4_900)


async def test_a_tables_cap_holds_for_that_call_alone_and_can_be_raised(run_flow):
    async def job(ctx, task):
        results = await ctx.gather(ctx.table("small", capped(13_000), task), ctx.table("large", capped(19_000), task))
        return [result.verdict for result in results]

    rt, run = await run_flow(job, Panel(ann=long_reply, bob=long_reply, cy=long_reply))
    (pause,) = run.pauses
    assert (pause.kind, pause.step, run.usage.model_calls) == ("budget", "small", 5)
    assert pause.question.startswith("The table's cap of 13,000 tokens")
    run = await answered(rt, run, "14000")
    assert (len(run.pauses), run.usage.model_calls) == (1, 5)
    run = await answered(rt, run, "19000")
    assert (run.result.data, run.usage.model_calls) == (["1", "1"], 6)
    assert (await rt.replay(run.id)).matches


async def test_a_batch_leaves_a_tables_cap_to_a_person_and_declining_stops_only_that_table(open_rt):
    @flow(model="main")
    async def job(ctx, task):
        try:
            await ctx.table("t", capped(10), task)
        except RoundtableError as error:
            return [error.code, await ctx.model("m", None, task)]

    model = Panel(m="Fine.")
    rt = await open_rt(model)
    for _ in range(2):
        await rt.batch(["a"], job, name="b")
    (pause,) = await rt.pauses()
    await rt.answer(pause.id, action="decline")
    assert ((await rt.wait(pause.run_id)).result.data, model.calls) == (["budget", "Fine."], {"m": 1})


async def test_a_rerun_takes_the_replies_whose_prompt_model_and_table_are_the_same(open_rt):
    fetch = Counted("paper")

    def job_of(version):
        is_new = version > 1
        changed = table(["cy"], vote="number", routing=False, max_rounds=1, reasoning_effort="low" if is_new else None)

        @flow(version=version, model="main")
        async def job(ctx, task):
            paper = await ctx.step("fetch", fetch, task)
            await ctx.table("same", VOTE, paper)
            await ctx.table("changed", changed, paper)
            await ctx.model("kept", None, paper)
            await ctx.model("reworded", None, f"{paper} {version}")
            await ctx.model("moved", "other" if is_new else "main", paper)
            return await (ctx.step("k", str.upper, paper, risk="write") if is_new else ctx.model("k", None, paper))

        return job

    model = Panel()
    rt = await open_rt(models={"main": model, "other": model})
    await rt.batch(["a"], job_of(1), name="b")
    model.requests.clear()
    await rt.batch(["a"], job_of(2), name="b", on_change="rerun")
    run = (await rt.runs())[0]
    assert (model.calls, len(fetch.calls), run.result.answer) == ({"cy": 1, "reworded": 1, "moved": 1}, 2, "PAPER")
    assert (await rt.replay(run.id)).matches
    await rt.batch(["a"], job_of(3), name="b", on_change="rerun", fresh=True)
    assert model.calls["ann"] == model.calls["kept"] == 1
