"""Whole runs against real MCP servers."""

import pytest

from roundtable.testing import Reply
from tests.support.mcp_server import HttpServer, lines, log_in, stdio_server
from tests.support.panel import Panel, call, decisions, equipped, events_of, refused, using


async def test_a_servers_tool_is_high_risk_unless_the_table_says_otherwise(open_rt, tmp_path):
    rt = await open_rt(panel := Panel(ann=using([call("s__add", a=1, b=2), call("s__record", text="hi")])))
    server = stdio_server(tmp_path, risks={"add": "read"})
    run = await rt.run(equipped("s.add", "s.record", mcp={"s": server}), "Go")
    assert [spec.name for spec in panel.requests[0].tools] == ["s__add", "s__record"]
    assert [proposed.tool for proposed in run.pauses[0].calls] == ["s__record"]
    await rt.decide(run.pauses[0].id, decisions(run.pauses[0], "approve"))
    assert (await rt.wait(run.id)).result.answer.startswith("3")
    assert len(lines(tmp_path, "record")) == 1


async def test_elicitations_are_pauses_delivered_once_and_matched_by_id(open_rt, tmp_path):
    with HttpServer(tmp_path) as server:
        table = equipped("s", mcp={"s": server.config(risk="write")})
        first = await open_rt(Panel(ann=using(call("s__book"))))
        run = await first.run(table, "Go")
        await first.close()
        rt = await open_rt(Panel(ann=using(call("s__book"))))
        assert await rt.wait(run.id) == run
        asked = {pause.missing_fields[0]: pause for pause in run.pauses if pause.kind == "elicitation"}
        with refused("invalid_input", "does not fit the question.s form.*nights"):
            await rt.answer(asked["nights"].id, "several")
        await rt.answer(asked["nights"].id, "3")
        await rt.answer(asked["city"].id, data={"city": "Oslo"})
        answer = (await rt.wait(run.id)).result.answer
        assert ("Oslo" in answer, "3" in answer) == (True, True)
        assert len(await events_of(rt, run.id, "clarification.required")) == 2
        await rt.close()


@pytest.mark.parametrize("declines", [False, True])
async def test_a_login_is_one_pause_for_all_seats(open_rt, tmp_path, monkeypatch, declines):
    monkeypatch.setenv("ROUNDTABLE_LOGINS", str(tmp_path / "logins"))
    with HttpServer(tmp_path, login=True) as server:
        rt = await open_rt(Panel(ann=using(call("s__add", a=1, b=2))))
        run = await rt.run(equipped("s", seats=["ann", "bob"], mcp={"s": server.config(risk="read")}), "Go")
        (pause,) = run.pauses
        with refused("invalid_input", "empty"):
            await rt.answer(pause.id)
        await rt.answer(pause.id, "not the address")
        (pause,) = (await rt.wait(run.id)).pauses
        await (rt.answer(pause.id, action="decline") if declines else rt.answer(pause.id, log_in(pause.url)))
        result = (await rt.wait(run.id)).result
        await rt.close()
    assert (result.answer == "3", "nobody logged in" in str(result.warnings)) == (not declines, declines)


async def test_a_server_that_is_down_or_lacks_the_tool_fails_the_seat(open_rt, tmp_path):
    rt = await open_rt(Panel())
    with HttpServer(tmp_path) as server:
        config = server.config()
        run = await rt.run(equipped("s.ad", mcp={"s": config}), "Go")
        await rt.close()
    assert (run.error.code, "Did you mean 'add'" in run.error.message) == ("tool_unavailable", True)
    assert (await (await open_rt(Panel())).run(equipped("s", mcp={"s": config}), "Go")).error.code == "tool_unavailable"


async def test_a_tables_prompts_can_be_listed_and_rendered(open_rt, tmp_path):
    rt = await open_rt()
    with HttpServer(tmp_path) as server:
        table = equipped(mcp={"s": server.config()})
        assert ("s", "review") in [(prompt.server, prompt.name) for prompt in await rt.prompts(table)]
        assert "the plan" in await rt.render_prompt(table, "s.review", {"topic": "the plan"})
        with refused("not_found", "s.review"):
            await rt.render_prompt(table, "reveiw")
        await rt.close()


async def test_a_server_that_is_gone_does_not_hide_an_interrupted_change(open_rt, tmp_path, sql):
    rt = await open_rt(Panel(ann=[Reply(tool_calls=[call("s__record", text="hi")]), RuntimeError("down")]))
    with HttpServer(tmp_path) as server:
        run = await rt.run(equipped("s", mcp={"s": server.config(risk="write")}), "Go")
        await rt.close()
    sql("DELETE FROM rt_journal WHERE kind = 'result'")
    assert [pause.kind for pause in (await (await open_rt(Panel())).resume(run.id)).pauses] == ["unknown_outcome"]
