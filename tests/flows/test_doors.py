"""The manual's screening job, through Python, HTTP and the remote client."""

import pytest

from roundtable import flow
from roundtable.client import RemoteRoundtable
from roundtable.doors.replies import answer_with_facts
from tests.flows.screening import DOI, INCLUDED, SCREEN, seats
from tests.flows.support import VOTE, answered
from tests.support.panel import refused
from tests.support.server import Server


@pytest.mark.parametrize(
    ("votes", "answers", "include"),
    [("no no no yes", [], True), ("no no no no", [], False), ("yes yes no no", ["no"], False)],
)
async def test_the_job_keeps_its_own_vote_rule_and_sends_a_wrong_number_back(open_rt, votes, answers, include):
    model = seats(*votes.split())
    rt = await open_rt(model)
    run = await answered(rt, await rt.run(SCREEN, DOI, model="main"), *answers)
    assert run.result.data == (INCLUDED if include else {"include": False, "patients": None, "country": None})
    assert model.calls["clinician"] == (3 if include else 1)


async def test_a_reader_who_gets_only_text_gets_a_flows_data_once(run_flow):
    async def job(ctx, task):
        return {"city": "Zürich", "n": [1, 2]}

    _, run = await run_flow(job)
    assert answer_with_facts(run.result).count("Zürich") == 1


async def test_a_server_offers_its_flows_by_name(db):
    @flow
    async def own_model(ctx, task):
        return await ctx.table("t", VOTE, task)

    model = seats("yes", "yes", "no", "no")
    async with (
        Server(db, model, flows=[SCREEN, own_model], models=["missing"]) as server,
        RemoteRoundtable(server.url, api_key=await server.key()) as rt,
    ):
        offered = [(table.name, table.flow_version) for table in await rt.tables()]
        assert offered[0] == ("default", None)
        assert [one for one in offered if one[0] in ("screen", "own_model")] == [("screen", 1), ("own_model", 1)]
        run = await answered(rt, await rt.run("screen", DOI, model="main"), "yes")
        assert run.result.data == INCLUDED
        assert (await rt.replay(run.id)).matches
        fork = await rt.wait((await rt.fork(run.id, key="tie", answer="no")).id)
        assert fork.result.data["include"] is False
        assert (await rt.run(None, DOI, session_id=run.session_id)).pauses[0].step == "tie"
        assert (await rt.batch(["x"], own_model, name="b")).succeeded == 1
        with refused("invalid_table", "Did you mean 'screen'"):
            await rt.run("scren", DOI)
