import asyncio
import sys
import threading
from datetime import date

import pytest
from pydantic import BaseModel

from roundtable import Roundtable, ToolContext, tool
from roundtable.models import ModelError
from roundtable.testing import Reply, ToolCall
from tests.support.openai_server import OpenAIServer, Text
from tests.support.panel import Panel, call, equipped, events_of, prompt, refused, results, says, table, using


@tool(risk="read")
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


@pytest.fixture
def work(open_rt):
    """Runs one seat's script with these tools. Returns the run, the seat's requests and the Roundtable."""

    async def run(script, *tools, launch=None, **fields):
        rt = await open_rt(panel := Panel(ann=script), tools=tools)
        names = [t.spec.name for t in tools]
        return await rt.run(equipped(*names, **fields), "Go", **launch or {}), panel.of("ann"), rt

    return run


async def test_a_seat_calls_a_function_and_reads_its_result(work, sql):
    run, requests, rt = await work(using(call("add", a="2", b=3), call("add", a=5)), add)
    assert (run.result.answer, run.usage.model_calls, add(1, 1)) == ("5 | 6", 3, 2)
    (spec,) = requests[0].tools
    assert (spec.name, spec.description, spec.parameters["required"]) == ("add", "Add two numbers.", ["a"])
    assert [m.role for m in requests[2].messages] == ["system", "user", "assistant", "tool", "assistant", "tool"]
    assert len({message.tool_call_id for message in requests[2].messages[3::2]}) == 2
    assert sql("SELECT capability_snapshot ->> 'tools' FROM rt_participants WHERE agent_id = 'ann'") == [('["add"]',)]

    started, completed = [(await events_of(rt, run.id, kind))[0].data for kind in ("tool.started", "tool.completed")]
    assert started == {"call_id": completed["call_id"], "tool": "add", "arguments": {"a": "2", "b": 3}}
    assert (completed["status"], completed["result"]) == ("ok", "5")
    assert (await events_of(rt, run.id, "turn.completed"))[0].data["usage"] == run.usage.model_dump()


class Trip(BaseModel):
    day: date


async def test_a_tool_gets_typed_arguments_and_a_context_that_the_model_cannot_see_or_set(work):
    seen = []

    @tool(risk="read")
    async def plan(json: Trip, ctx: ToolContext):
        seen.append(ctx)
        return {"year": json.day.year, "trip": json}

    script = using([call("plan", json={"day": "2031-01-02"}), call("plan", json={"day": "2031-01-02"}, ctx="mine")])
    run, requests, _ = await work(script, plan, launch={"context": {"team": 7}, "user_id": "u"})
    good, forged = results(requests[1])
    assert (good, "ctx: Extra inputs" in forged) == ('{"year":2031,"trip":{"day":"2031-01-02"}}', True)
    assert list(requests[0].tools[0].parameters["properties"]) == ["json"]
    assert [(ctx.context, ctx.run_id, ctx.user_id) for ctx in seen] == [({"team": 7}, run.id, "u")]


async def test_reads_run_together_and_changes_run_in_order(work):
    both, log = threading.Barrier(2), []

    @tool(risk="read")
    def look():
        return both.wait(60)

    @tool(risk="write")
    async def change(name: str, seconds: float):
        await asyncio.sleep(seconds)
        log.append(name)

    calls = [
        call("look"),
        call("look"),
        call("change", name="slow", seconds=0.05),
        call("change", name="quick", seconds=0),
    ]
    _, requests, _ = await work(using(calls), look, change)
    assert (sorted(results(requests[1])[:2]), log) == (["0", "1"], ["slow", "quick"])


@tool(risk="read")
def misbehave(how: str):
    if how == "hang":
        threading.Event().wait(5)
    if how == "exit":
        sys.exit(3)
    if how == "raise":
        raise KeyError("no such row")
    return "\x00\ud83d" + "long " * 100


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (Reply(tool_calls=[call("misbehave", how="raise")]), "KeyError: 'no such row'"),
        (Reply(tool_calls=[call("misbehave", how="exit")]), "SystemExit"),
        (Reply(tool_calls=[call("misbehave", how="hang")]), "timed out after 0.3 seconds"),
        (Reply(tool_calls=[call("misbehave")]), "how: Field required"),
        (Reply(tool_calls=[call("misbehav", how="x")]), "Did you mean 'misbehave'"),
        (Reply(tool_calls=[call("run_command", command="ls")]), "There is no tool 'run_command'"),
        (Reply(tool_calls=[ToolCall("misbehave", '{"how": ')]), "no JSON object"),
        (Reply(tool_calls=[call("misbehave", how="x")], cut_off=True), "cut off"),
    ],
)
async def test_a_call_that_goes_wrong_goes_back_to_the_model(work, reply, told):
    run, requests, _ = await work([reply, says(1)], misbehave, tool_timeout_seconds=0.3 if "timed" in told else 60)
    assert (run.status, requests[1].messages[-1].is_error) == ("succeeded", True)
    assert told in results(requests[1])[0]


async def test_a_long_result_is_cut_visibly(work):
    run, requests, _ = await work(using(call("misbehave", how="long")), misbehave, max_tool_result_chars=100)
    (result,) = results(requests[1])
    assert (result[:2], len(result) < 150, "Cut from 502 characters" in result) == ("\ufffd\ufffd", True, True)
    assert run.result.warnings == ["A long result of misbehave was cut."]


async def test_a_turn_has_a_cap_on_calls(work):
    def greedy(request):
        return Reply(tool_calls=[call("add", a=1)] * 2) if request.tools else says(1)

    run, requests, rt = await work(greedy, add, max_tool_calls=3)
    assert (len(requests), len(await events_of(rt, run.id, "tool.started"))) == (3, 3)
    assert "Answer now" in results(requests[2])[3]
    assert run.result.warnings == ["ann reached the limit of 3 tool calls."]


async def test_a_model_that_only_ever_calls_tools_is_stopped(work):
    run, requests, _ = await work(Reply(tool_calls=[call("add", a=1)]), add, max_tool_calls=3)
    assert (run.error.code, len(requests), run.usage.model_calls) == ("empty_reply", 4, 4)


async def test_a_turn_that_failed_after_a_change_does_not_repeat_it_on_resume(work):
    log = []

    @tool(risk="write")
    def send():
        log.append("sent")

    run, _, rt = await work([Reply(tool_calls=[call("send")]), RuntimeError("down"), says(1)], send)
    assert run.status == "failed"
    run = await rt.resume(run.id)
    assert (run.status, log, run.usage.model_calls) == ("succeeded", ["sent"], 2)


async def test_reasoning_and_raw_results_stay_with_their_seat_and_changes_are_recalled(open_rt):
    @tool(risk="write")
    def save(name: str):
        return "RAW OUTPUT"

    thinking = Reply("Let me save.", [call("save", name="a.txt")], provider_data={"signature": "SIGNED"})
    rt = await open_rt(panel := Panel(ann=[thinking, says(2), says(1)]), tools=[save])
    run = await rt.run(equipped("save", seats=["ann", "bob"]), "Go")
    assert panel.of("ann")[1].messages[2].provider_data == {"signature": "SIGNED"}
    assert not any(secret in str(panel.of("bob")) for secret in ("SIGNED", "RAW OUTPUT", "Let me save"))
    assert "SIGNED" not in str(await events_of(rt, run.id))
    assert 'save {"name": "a.txt"}: ok' in prompt(panel.of("ann")[2])


async def test_text_that_gives_way_to_a_tool_call_is_withdrawn(open_rt):
    async def preamble(request):
        request.on_text("Let me check that now")
        await asyncio.sleep(0.06)
        return Reply("Let me check that now", [call("add", a=1)])

    rt = await open_rt(Panel(ann=[preamble, says(2, "Two.")]), tools=[add])
    run = await rt.start(equipped("add"), "Go")
    live = [(e.type, e.data.get("text")) async for e in rt.events(run.id, follow=True) if e.seq is None]
    assert live == [("turn.delta", "Let me check that now"), ("turn.discarded", None), ("turn.delta", "Two.")]


async def test_an_overflow_cuts_older_results_before_the_newest(work):
    @tool(risk="read")
    def page(letter: str):
        return letter * 4000

    def narrow(request):
        if len(prompt(request)) > 7800:
            return ModelError("Too long.", code="context_overflow")
        return using(call("page", letter="x"), call("page", letter="y"))(request)

    run, requests, _ = await work(narrow, page)
    older, newest = results(requests[-1])
    assert ("[…]" in older, newest) == (True, "y" * 4000)
    assert "shortened" in run.result.warnings[0]


async def test_the_loop_works_over_http(open_rt):
    def script(request):
        last = request.body["messages"][-1]
        return says(last["content"]) if last["role"] == "tool" else Text(tool_calls=[("add", {"a": 41})])

    with OpenAIServer(script) as server:
        remote = equipped("add", models={"main": {"model": "any", "base_url": server.url}})
        assert (await (await open_rt(tools=[add])).run(remote, "Go")).result.verdict == "42"


async def test_a_tool_that_this_process_lacks_blocks_the_run_and_is_named(open_rt):
    rt = await open_rt(Panel())
    with refused("unknown_tool", "'add'"):
        await rt.run(equipped("add"), "Go")
    run = await rt.start(equipped("add"), "Go")
    with refused("unknown_tool"):
        await rt.wait(run.id)
    assert "'add'" in (await rt.get(run.id)).blocked_reason


async def test_an_undeclared_function_is_high_risk(open_rt):
    rt = await open_rt(Panel(ann=using(call("wipe"))), tools={"wipe": lambda: "wiped"})
    assert (await rt.run(equipped("wipe"), "Go")).pauses[0].kind == "approval"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: tool(risk="safe")(print), "'read', 'write' or 'high'"),
        (lambda: tool(lambda: 1), "cannot name a tool"),
        (lambda: tool(name="f")(lambda *args: 1), "cannot be given by name"),
        (lambda: Roundtable(tools=[add, tool(name="add")(lambda: 1)]), "Two tools"),
    ],
)
def test_a_function_that_cannot_be_a_tool_says_why(make, cause):
    with refused("invalid_input", cause):
        make()


async def test_only_seats_may_call_tools(open_rt):
    rt = await open_rt(Panel(chair=Reply(says("yes", "Done."), [call("add", a=1)])), tools=[add])
    run = await rt.run(table(), "Go")
    assert (run.result.answer, await events_of(rt, run.id, "tool.started")) == ("Done.", [])
