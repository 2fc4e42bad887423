import asyncio
import json
from functools import partial

import pytest
from ag_ui.core import RunAgentInput

from roundtable import Table, tool
from roundtable.domain.events import Event
from roundtable.models import ModelError
from roundtable.server.ag_ui.translation import Translation
from tests.support.ag_ui import Agent, cancelled, node_process, resolved
from tests.support.panel import ASK, DISPATCH, Panel, call, equipped, prompt, results, says, table, until, using
from tests.support.server import refusal

SOLO = table(name="panel", seats=["ann"], routing=False, vote="number")
PAIR = table(name="panel", seats=["ann", "bob"], routing=False, vote="number")
DIRECT = {"decision": "direct", "reason": "It is easy.", "answer": "Four."}


@pytest.fixture(scope="module")
def node():
    with node_process() as node:
        yield node


@pytest.fixture
def agent_of(node):
    async def agent(server, user="ada", thread="t", **options):
        return Agent(node, f"{server.url}/v1/ag-ui/panel", await server.key(user, **options), thread)

    return agent


class Halting:
    """A reply that streams its start, and ends when the test says so."""

    def __init__(self, start, ending):
        self.start, self.ending, self.go = start, ending, asyncio.Event()

    async def __call__(self, request):
        request.on_text(self.start)
        await self.go.wait()
        return self.ending


async def is_listening(server):
    return bool(server.app.state.service.services.hub.watches)


async def watched(serve, model, rules, agent_of):
    """A run whose worker starts only once the client listens, so that its models stream."""
    server = await serve(model, rules, worker=False)
    agent = await agent_of(server)
    agent.start("How many?", runId="one")
    await until(partial(is_listening, server))
    await agent.until_started()
    return server, agent, asyncio.create_task(server.rt.wait(agent.run_id))


async def test_a_table_answers_as_an_agent_and_a_thread_is_one_session(serve, agent_of):
    server = await serve(panel := Panel(manager=[DISPATCH, DIRECT]))
    agent = await agent_of(server)
    last = await agent.run("How many?")
    assert sorted(agent.said[:3]) == [(seat, f"{seat} thinks so.") for seat in ("ann", "bob", "cy")]
    assert agent.said[3:] == [("chair", "All in all.")]
    assert (last["outcome"], agent.result["verdict"]) == ({"type": "success"}, "yes")

    await agent.run("And two and two?")
    assert agent.said[4:] == [(None, "Four.")]
    assert "It is easy" not in json.dumps(agent.events)
    assert "How many?" in prompt(panel.of("manager")[-1])
    assert len({run.session_id for run in await server.rt.runs()}) == 1


async def test_seats_write_at_once_and_a_failed_attempt_is_taken_back(serve, agent_of):
    ann = Halting("Half a thought ", ModelError("The stream broke.", retryable=True))
    bob = Halting("Bob begins ", says(1, "Bob begins and ends."))
    _, agent, work = await watched(serve, Panel(ann=[ann, says(1, "Whole.")], bob=bob), PAIR, agent_of)
    await agent.until_text("Half a")
    await agent.until_text("Bob begins")
    ann.go.set()
    await agent.until_text("Whole.")
    bob.go.set()
    assert await agent.finish() is None
    assert agent.said[:2] == [("bob", "Bob begins and ends."), ("ann", "Whole.")]
    assert agent.said[-1][1] == (await work).result.answer
    assert "Half a" not in json.dumps(agent.messages)


def test_the_text_of_a_worker_that_was_lost_is_taken_back():
    translation = Translation(RunAgentInput(thread_id="t", run_id="r", messages=[]))

    def told(kind, **data):
        event = Event(seq=None, type=kind, session_id="s", run_id="r", agent_id="ann", at=0, data={"turn": "1", **data})
        return list(translation.of(event))

    told("turn.started", stage="seat_round")
    told("turn.delta", message_id="m", text="Half a")
    ended, snapshot, step = told("run.recovered")
    assert (ended.type, snapshot.messages, step.type) == ("TEXT_MESSAGE_END", [], "STEP_FINISHED")


async def test_a_table_at_a_seat_speaks_under_that_seats_name(serve, agent_of):
    inner = table(seats=["ann"], model=None, routing=False, vote="number")
    outer = Table(name="panel", model="main", routing=False, seats=[{"id": "ann"}, {"id": "team", "table": inner}])
    agent = await agent_of(await serve(None, outer))
    await agent.run("How many?")
    assert sorted(name for name, _ in agent.said) == ["ann", "chair", "team", "team/ann"]


async def test_a_failure_is_an_error_and_leaves_no_half_message(serve, agent_of):
    ann = Halting("Half a thought ", ModelError("No such model."))
    _, agent, work = await watched(serve, Panel(ann=ann), SOLO, agent_of)
    await agent.until_text("Half a")
    ann.go.set()
    assert await agent.finish() is None
    error = (await work).error
    assert agent.events[-1] == {"type": "RUN_ERROR", "code": error.code, "message": error.message}
    assert agent.said == []


async def test_a_cancel_keeps_the_text_so_far(serve, agent_of):
    server, agent, work = await watched(serve, Panel(ann=Halting("So far so ", None)), SOLO, agent_of)
    await agent.until_text("So far so")
    await (await server.caller()).do(f"runs/{agent.run_id}/cancel")
    assert await agent.finish() is None
    assert (agent.events[-1]["outcome"], agent.said) == ({"type": "cancelled"}, [("ann", "So far so")])
    await work


async def test_a_stream_that_the_server_cuts_off_is_an_error_and_no_success(serve, agent_of):
    server = await serve(None, SOLO, worker=False)
    agent = await agent_of(server)
    agent.start("How many?")
    await agent.until_started()
    await server.stop()
    await agent.finish()
    assert (agent.events[-1]["type"], agent.events[-1].get("code")) == ("RUN_ERROR", "stream_lost")


async def test_repeating_a_run_id_after_a_cut_goes_on_with_the_same_run(serve, agent_of):
    panel = Panel(bob=(bob := Halting("Bob begins ", says(1, "Bob begins and ends."))))
    server, agent, work = await watched(serve, panel, PAIR, agent_of)
    await agent.until_text("ann thinks so.")
    await agent.until_text("Bob begins")
    await agent.abort()
    agent.start(runId="one")
    await agent.until_text("Bob begins")
    bob.go.set()
    assert await agent.finish() is None
    assert sorted(agent.said[:2]) == [("ann", "ann thinks so."), ("bob", "Bob begins and ends.")]

    before = agent.messages
    await agent.run(runId="one")
    assert agent.messages == before
    assert await agent.refusal("Another task", runId="one") == (409, "idempotency_conflict")
    assert ([run.id for run in await server.rt.runs()], panel.calls) == ([(await work).id], {"ann": 1, "bob": 1})


async def test_a_question_is_an_interrupt_that_resumes(serve, agent_of):
    server = await serve(panel := Panel(manager=[ASK, DIRECT]))
    agent = await agent_of(server)
    await agent.run("How many?")
    (asked,) = agent.interrupts
    assert (asked["reason"], asked["message"]) == ("input_required", "Which year?")
    assert (asked["responseSchema"]["required"], asked["metadata"]["roundtable"]["options"]) == (
        ["year"],
        ASK["options"],
    )
    assert await agent.refusal(resume=[resolved(asked, {"month": 3})]) == (422, "invalid_input")

    for _ in range(2):
        await agent.run(resume=[resolved(asked, {"year": 1999})], runId="two")
        assert (agent.said, agent.interrupts) == ([(None, "Four.")], [])
    assert "1999" in prompt(panel.of("manager")[1])
    assert await agent.refusal(resume=[resolved(asked, "2000")]) == (409, "pause_not_open")


async def test_a_client_that_has_lost_its_interrupts_can_get_them_again(serve, agent_of):
    server = await serve(panel := Panel(manager=[ASK, DIRECT]))
    first, reloaded, hasty = [await agent_of(server) for _ in range(3)]
    assert await reloaded.refusal() == (422, "invalid_input")
    await first.run("How many?")
    assert await hasty.refusal("Hello?") == (409, "pause_pending")
    await reloaded.run()
    assert reloaded.interrupts == first.interrupts
    await reloaded.run(resume=[resolved(first.interrupts[0], "In 1999")])
    await first.run(resume=[cancelled(first.interrupts[0])])
    assert first.said == reloaded.said == [(None, "Four.")]
    assert "In 1999" in prompt(panel.of("manager")[1])


async def test_a_cancelled_interrupt_goes_on_with_the_assumption(serve, agent_of):
    agent = await agent_of(await serve(Panel(manager=[ASK, DISPATCH])))
    await agent.run("How many?")
    await agent.run(resume=[cancelled(agent.interrupts[0])])
    assert "This year." in agent.result["assumptions"][0]


async def test_a_new_message_in_place_of_an_answer_starts_another_run(serve, agent_of):
    server = await serve(Panel(manager=[ASK, DIRECT]))
    agent = await agent_of(server)
    await agent.run("How many?")
    resume = [cancelled(agent.interrupts[0])]
    await agent.run("Never mind. Two and two?", resume=resume, runId="two")
    await agent.run(resume=resume, runId="two")
    assert (agent.events[-1]["outcome"], agent.said) == ({"type": "success"}, [(None, "Four.")])
    assert [run.status for run in await server.rt.runs()] == ["succeeded", "cancelled"]


async def test_a_new_message_that_is_refused_leaves_the_question_open(serve):
    ada = await (await serve(Panel(manager=ASK))).caller()
    messages = [{"id": text, "role": "user", "content": text} for text in ("How many?", "Never mind.")]
    await ada.do("ag-ui/panel", threadId="t", runId="one", messages=messages[:1])
    (pause,) = (await ada.read("pauses"))["items"]
    asked = {"threadId": "t", "runId": "two", "messages": messages, "resume": [cancelled(pause)]}
    for options in ({"model": "other"}, {"max_cost_usd": -1}):
        response = await ada.do("ag-ui/panel", **asked, forwardedProps={"roundtable": options})
        assert refusal(response) == (422, "invalid_input")
    assert (await ada.read("pauses"))["items"] == [pause]


async def test_a_new_message_gives_up_no_question_that_it_leaves_out(serve):
    asks = using(call("request_clarification", question="Which?"))
    ada = await (await serve(Panel(ann=asks, bob=asks))).caller()
    messages = [{"id": text, "role": "user", "content": text} for text in ("How many?", "Never mind.")]
    await ada.do("ag-ui/panel", threadId="t", runId="one", messages=messages[:1])
    one, other = (await ada.read("pauses"))["items"]
    response = await ada.do("ag-ui/panel", threadId="t", runId="two", messages=messages, resume=[cancelled(one)])
    assert refusal(response) == (409, "pause_pending")
    assert (await ada.read("pauses"))["items"] == [one, other]


async def test_a_thread_goes_on_after_its_question_has_expired(serve, agent_of, sql):
    server = await serve(Panel(manager=[ASK, DIRECT]), table(name="panel", pause_timeout_seconds=9999))
    agent = await agent_of(server)
    await agent.run("How many?")
    (asked,) = agent.interrupts
    assert asked["expiresAt"]
    await asyncio.to_thread(sql, "UPDATE rt_pauses SET expires_at = 1")
    assert (await agent.run(resume=[cancelled(asked)]))["code"] == "pause_expired"
    await agent.run("Two and two?", resume=[cancelled(asked)])
    assert agent.said == [(None, "Four.")]


async def test_several_approvals_are_decided_at_once_and_no_tool_output_is_shown(serve, agent_of):
    paid = []

    @tool(risk="high")
    async def pay(amount: int):
        paid.append(amount)
        return "RAW OUTPUT"

    def pays(*amounts):
        calls = using([call("pay", amount=amount) for amount in amounts])
        return lambda request: says(1) if results(request) else calls(request)

    seats = {"ann": pays(1), "bob": pays(2, 3), "cy": pays(4), "di": pays(5)}
    agent = await agent_of(await serve(Panel(**seats), equipped("pay", seats=seats, name="panel"), tools=[pay]))
    await agent.run("Pay them.")
    ann, bob, cy, di = sorted(agent.interrupts, key=lambda asked: asked["metadata"]["roundtable"]["agent_id"])
    calls = {call["id"]: call["function"] for message in agent.messages for call in message.get("toolCalls", ())}
    assert (ann["reason"], calls[ann["toolCallId"]]) == ("tool_call", {"name": "pay", "arguments": '{"amount": 1}'})

    two, three = (call["call_id"] for call in bob["metadata"]["roundtable"]["calls"])
    decisions = [{"call_id": two, "decision": "reject"}, {"call_id": three, "decision": "approve"}]
    resume = [resolved(ann, {"approved": True}), resolved(bob, {"decisions": decisions}), cancelled(cy)]
    for unclear in ("yes", {"approved": "no"}, {"approved": True, "editedArgs": {"amount": 0}}):
        assert await agent.refusal(resume=[*resume, resolved(di, unclear)]) == (422, "invalid_approval_response")

    await agent.run(resume=[*resume, resolved(di, {"approved": False, "reason": "Too much."})])
    statuses = [json.loads(message["content"])["status"] for message in agent.messages if message["role"] == "tool"]
    assert (sorted(paid), sorted(statuses)) == ([1, 3], ["ok", "ok", "rejected", "rejected", "rejected"])
    assert "RAW OUTPUT" not in json.dumps(agent.events)


async def test_no_thread_id_leads_to_another_users_session(serve, agent_of):
    server = await serve(panel := Panel(manager=[ASK, DIRECT]))
    ada = await agent_of(server)
    await ada.run("A secret task", runId="one")
    hers, answer = await server.rt.get(ada.run_id), [resolved(ada.interrupts[0], "1999")]
    for user, thread, options, refused in [
        ("eve", "t", {}, (404, "not_found")),
        ("eve", hers.session_id, {}, (404, "not_found")),
        ("ada", "t", {"tenant_id": "other"}, (404, "not_found")),
        ("ada", "another", {}, (404, "not_found")),
        ("olga", "t", {"role": "operator"}, (403, "forbidden")),
    ]:
        other = await agent_of(server, user, thread, **options)
        assert await other.refusal(resume=answer) == refused
        await other.run("Two and two?", runId="one")
        assert other.said == [(None, "Four.")]
        assert "secret" not in prompt(panel.requests[-1])
    assert await server.rt.get(hers.id) == hers


async def test_launch_options_are_forwarded_and_bad_requests_are_refused(serve):
    server = await serve()
    ada = await server.caller()

    async def ask(content="Hello", at="panel", options=None, **body):
        messages = [{"id": "m", "role": "user", "content": content}]
        asked = {"threadId": "t", "runId": "r", "messages": messages, "forwardedProps": {"roundtable": options or {}}}
        return await ada.do(f"ag-ui/{at}", **asked | body)

    image = {"type": "image", "source": {"type": "data", "value": "AAAA", "mimeType": "image/png"}}
    for bad in [{"content": " "}, {"content": [image]}, {"threadId": ""}, {"messages": 1}, {"options": [1]}]:
        assert refusal(await ask(**bad)) == (422, "invalid_input"), bad
    for options in [{"session_id": "x"}, {"workspace": "/etc"}, {"model": "other"}, {"nothing": 1}]:
        assert refusal(await ask(options=options)) == (422, "invalid_input"), options
    assert refusal(await ask(at="other")) == (422, "invalid_table")
    assert await server.rt.runs() == []

    await ask([{"type": "text", "text": "One"}, {"type": "text", "text": "two"}], options={"metadata": {"a": 1}})
    (run,) = await server.rt.runs(metadata={"ag_ui_thread_id": "t", "a": 1})
    assert (run.task, run.status) == ("One\n\ntwo", "succeeded")

    await ask([image, {"type": "text", "text": "What is it?"}], runId="with an image")
    latest, _ = await server.rt.runs()
    assert latest.task == "What is it?\n\n(Attached, but left out since only text is read: image.)"
