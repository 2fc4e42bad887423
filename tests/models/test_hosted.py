"""OpenAI-compatible servers, with the faults that they have in the field."""

import json
import socket
import traceback
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from roundtable.domain.table import ModelConfig
from roundtable.models import Message, ModelError, ModelRequest, Reply, ToolCall, ToolSpec
from roundtable.models.providers import connect
from roundtable.models.reasoning import without_reasoning
from tests.support.openai_server import (
    DONE,
    Body,
    Events,
    Failure,
    Hangup,
    OpenAIServer,
    Text,
    chunk,
    completion,
    in_turn,
)

QUESTION = Message("user", "What is 2 + 2?")
SCHEMA = {"type": "object", "properties": {"sum": {"type": "integer", "minimum": 0}}, "required": ["sum"]}
TOOLS = [ToolSpec("add", "Adds.", {"type": "object", "properties": {"a": {"type": "integer"}}})]
whole_and_streamed = pytest.mark.parametrize("on_text", [None, lambda text: None], ids=["whole", "streamed"])


def request(*messages, **fields):
    return ModelRequest(agent_id="seat", stage="draft", round=1, messages=messages or [QUESTION], **fields)


async def ask(server, question=None, **config):
    async with aclosing(connect(ModelConfig(**{"model": "m", "base_url": server.url} | config))) as model:
        return await model.complete(question or request())


async def failure(server, question=None, **config):
    with pytest.raises(ModelError) as raised:
        await ask(server, question, **config)
    return raised.value


@pytest.fixture
def server():
    with OpenAIServer() as server:
        yield server


async def test_a_reply_nobody_watches_is_not_streamed(server):
    messages = [Message("system", "Be brief."), QUESTION, Message("assistant", "5"), Message("user", "No.")]
    assert await ask(server, request(*messages)) == Reply("Hello.", input_tokens=10, output_tokens=5)
    [sent] = server.requests
    assert (sent.path, sent.streamed) == ("/v1/chat/completions", False)
    assert sent.body["messages"] == [{"role": m.role, "content": m.content} for m in messages]


async def test_a_watched_reply_arrives_in_pieces(server):
    server.script, pieces = in_turn("It is four."), []
    reply = await ask(server, request(on_text=pieces.append))
    assert pieces == ["It", " is", " four."]
    assert reply == Reply("It is four.", input_tokens=10, output_tokens=5)


@whole_and_streamed
async def test_a_token_limit_and_missing_usage_are_reported(server, on_text):
    server.script = in_turn(Text("It is", finish_reason="length", usage=None))
    assert await ask(server, request(on_text=on_text)) == Reply("It is", cut_off=True)


async def test_chunks_without_choices_or_deltas_are_tolerated(server):
    odd = [chunk({}, choices=[]), chunk({}, choices=None), chunk({"content": "Four."}), chunk(None, "length")]
    server.script = in_turn(Events([*odd, DONE]))
    assert await ask(server, request(on_text=len)) == Reply("Four.", cut_off=True)


@whole_and_streamed
async def test_a_reasoning_tag_that_is_never_closed_still_marks_the_reasoning(server, on_text):
    server.script = in_turn(Text("<think>Perhaps\nANSWER: 3\nthough"))
    assert without_reasoning((await ask(server, request(on_text=on_text))).text) == ""


async def test_reasoning_stays_out_of_the_text(server):
    deltas = [{"reasoning_content": "Hmm."}, {"content": "Four."}]
    server.script, pieces = in_turn(Events([*map(chunk, deltas), chunk({}, "stop"), DONE])), []
    assert await ask(server, request(on_text=pieces.append)) == Reply("Four.")
    assert pieces == ["Four."]


async def test_settings_and_effort_are_passed_on(server):
    settings = {"temperature": 0.5, "max_tokens": 7, "top_k": 3, "extra_body": {"min_p": 0.2}}
    await ask(server, request(settings=settings, reasoning_effort="low"))
    expected = {"temperature": 0.5, "max_tokens": 7, "top_k": 3, "min_p": 0.2, "reasoning_effort": "low"}
    assert expected.items() <= server.requests[0].body.items()


async def test_a_custom_address_has_no_known_price(server):
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
    server.script = in_turn(Body(completion({"role": "assistant", "content": "4"}, model="gpt-4o", usage=usage)))
    assert (await ask(server, model="openai:gpt-4o")).cost_usd is None


async def test_a_schema_is_sent_as_written(server):
    await ask(server, request(schema=SCHEMA))
    assert server.requests[0].body["response_format"]["json_schema"]["schema"] == SCHEMA


@whole_and_streamed
async def test_a_refused_schema_is_left_out_from_then_on(server, on_text):
    server.script = lambda sent: Failure(400, "Unsupported.") if "response_format" in sent.body else "{}"
    async with aclosing(connect(ModelConfig(model="m", base_url=server.url))) as model:
        for _ in range(2):
            assert (await model.complete(request(schema=SCHEMA, on_text=on_text))).text == "{}"
    assert ["response_format" in sent.body for sent in server.requests] == [True, False, False]


async def test_a_refusal_for_another_reason_does_not_turn_the_schema_off(server):
    server.script = in_turn(Failure(400), Failure(400), "{}")
    async with aclosing(connect(ModelConfig(model="m", base_url=server.url))) as model:
        with pytest.raises(ModelError):
            await model.complete(request(schema=SCHEMA))
        await model.complete(request(schema=SCHEMA))
    assert "response_format" in server.requests[-1].body


@whole_and_streamed
async def test_a_tool_call_and_its_result_make_the_round_trip(server, on_text):
    server.script = in_turn(Text(tool_calls=[("add", {"a": 2})]), "Four.")
    reply = await ask(server, request(tools=TOOLS, on_text=on_text))
    assert (reply.tool_calls, reply.provider_data) == ((ToolCall("add", {"a": 2}, "call_0"),), None)
    turn = [Message("assistant", "", reply.tool_calls), Message("tool", "4", tool_call_id="call_0")]
    await ask(server, request(QUESTION, *turn, tools=TOOLS))
    body = server.requests[1].body
    assert body["tools"][0]["function"]["parameters"] == TOOLS[0].parameters
    assert json.loads(body["messages"][1]["tool_calls"][0]["function"]["arguments"]) == {"a": 2}
    assert body["messages"][2] == {"role": "tool", "tool_call_id": "call_0", "content": "4"}


def call(arguments, name="add", **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


def calling(*calls, **fields):
    """A script that answers with these tool calls, or pieces of them."""
    whole = Body(completion({"role": "assistant", "tool_calls": calls, **fields}, "tool_calls"))
    pieces = [
        chunk(fields),
        *(chunk({"tool_calls": [call]}) for call in calls),
        chunk({}, "tool_calls"),
        DONE,
    ]
    return lambda sent: Events(pieces) if sent.streamed else whole


@whole_and_streamed
@pytest.mark.parametrize("marks", [{}, {"index": 0}, {"id": "x"}, {"index": 0, "id": "x"}, {"id": ""}], ids=str)
async def test_calls_with_missing_or_equal_marks_stay_apart(server, marks, on_text):
    server.script = calling(call('{"a": 1}', **marks), call({"a": 2}, **marks), call("", "now", **marks))
    calls = (await ask(server, request(tools=TOOLS, on_text=on_text))).tool_calls
    assert [(call.name, call.arguments) for call in calls] == [
        ("add", {"a": 1}),
        ("add", {"a": 2}),
        ("now", {}),
    ]
    assert len({call.id for call in calls} - {""}) == 3


@pytest.mark.parametrize("name", [None, "add"], ids=["named once", "named in every piece"])
async def test_interleaved_pieces_join_their_own_calls(server, name):
    server.script = calling(
        call("", index=0, id="x"),
        call('{"a":', index=1, id="y"),
        call('{"a": 1}', name, index=0),
        call("2}", name, index=1),
    )
    reply = await ask(server, request(tools=TOOLS, on_text=len))
    assert reply.tool_calls == (ToolCall("add", {"a": 1}, "x"), ToolCall("add", {"a": 2}, "y"))


@pytest.mark.parametrize(("given", "read"), [(None, {}), ("null", {}), ('{"a": ', '{"a": '), ("[1]", "[1]")])
async def test_arguments_are_text_only_if_they_are_no_object(server, given, read):
    server.script = calling(call(given, id="x"))
    assert (await ask(server, request(tools=TOOLS))).tool_calls == (ToolCall("add", read, "x"),)


@whole_and_streamed
async def test_reasoning_goes_back_only_to_the_server_it_came_from(server, on_text):
    signed = call("{}", id="x", extra_content={"google": {"thought_signature": "SIGNED"}})
    server.script = calling(signed, content="Let me add.", reasoning_content="PRIVATE")
    reply = await ask(server, request(tools=TOOLS, on_text=on_text))
    stored = json.dumps(reply.provider_data)
    assert reply.text == "Let me add."
    assert reply.text not in stored
    turn = Message("assistant", reply.text, reply.tool_calls, provider_data=json.loads(stored))
    again = request(QUESTION, turn, Message("tool", "4", tool_call_id="x"), tools=TOOLS)
    with OpenAIServer() as other:
        await ask(server, again)
        await ask(other, again)
    own, foreign = (s.requests[-1].body["messages"][1] for s in (server, other))
    assert own.pop("reasoning_content") == "PRIVATE"
    assert own["tool_calls"][0].pop("extra_content") == signed["extra_content"]
    assert own == foreign


@whole_and_streamed
@pytest.mark.parametrize(
    ("answer", "code", "retryable"),
    [
        (Failure(429, "Slow down."), "rate_limited", True),
        (Failure(429, "No credit.", "insufficient_quota", {"retry-after": "1"}), "quota_exceeded", False),
        (Failure(402, "Pay up."), "quota_exceeded", False),
        (Failure(401, "Who are you?"), "bad_key", False),
        (Failure(404, "No such model."), "unknown_model", False),
        (Failure(400, "Too long.", "context_length_exceeded"), "context_overflow", False),
        (Failure(400, "The request exceeds the available context size."), "context_overflow", False),
        (Failure(500, "Context size has been exceeded."), "context_overflow", False),
        (Failure(400, "Bad temperature.", headers={"retry-after": "1"}), "model_error", False),
        (Failure(408, "Too slow."), "model_error", True),
        (Failure(409, "Busy."), "model_error", True),
        (Failure(500, "Oops."), "model_error", True),
        (Failure(503, "Loading."), "model_error", True),
    ],
    ids=lambda value: getattr(value, "message", ""),
)
async def test_an_http_error_is_classified_after_one_attempt(server, answer, code, retryable, on_text):
    server.script = in_turn(answer)
    error = await failure(server, request(on_text=on_text))
    assert (error.code, error.retryable, len(server.requests)) == (code, retryable, 1)
    assert f"HTTP {answer.status}: {answer.message}" in error.message


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after-ms": "250"}, 0.25),
        ({"retry-after": "soon"}, None),
    ],
)
async def test_retry_after_is_read(server, headers, seconds):
    server.script = in_turn(Failure(429, headers=headers))
    assert (await failure(server)).retry_after == seconds


async def test_retry_after_may_be_a_date(server):
    tomorrow = format_datetime(datetime.now(UTC) + timedelta(days=1), usegmt=True)
    server.script = in_turn(Failure(503, headers={"retry-after": tomorrow}))
    assert round((await failure(server)).retry_after / 3600) == 24


BEGUN = chunk({"content": "It is"})
BROKEN = {
    "stream ends": Events([BEGUN]),
    "stream ends politely": Events([BEGUN, DONE]),
    "stream is empty": Events([]),
    "stream is cut": Events([BEGUN], cut=True),
    "error in stream": Events([BEGUN, {"error": {"message": "Oops.", "code": 400}}]),
    "error as finish reason": Events([BEGUN, chunk({}, "error"), DONE]),
    "junk in stream": Events([BEGUN, "{junk"]),
    "junk": Body(b"{junk"),
    "a web page": Body(b"<html>", headers={"content-type": "text/html"}),
    "no choices": Body(completion(None, choices=[])),
    "error with 200": Body({"error": {"message": "Oops."}}),
    "hangup": Hangup(),
}


@pytest.mark.parametrize("fault", BROKEN)
async def test_a_broken_reply_is_a_failure_worth_retrying(server, fault):
    server.script = in_turn(BROKEN[fault])
    error = await failure(server, request(on_text=len if isinstance(BROKEN[fault], Events) else None))
    assert (error.code, error.retryable, len(server.requests)) == ("model_error", True, 1)


@whole_and_streamed
@pytest.mark.parametrize("reason", ["abort", "insufficient_system_resource"])
async def test_a_reply_that_the_server_broke_off_is_worth_retrying(server, on_text, reason):
    server.script = in_turn(Text("ANSWER: 12", finish_reason=reason))
    error = await failure(server, request(on_text=on_text))
    assert (error.retryable, reason in error.message) == (True, True)


@pytest.mark.parametrize(("reason", "cut_off"), [("model_length", True), ("repetition", True), ("eos", False)])
async def test_a_server_may_have_its_own_word_for_the_end(server, reason, cut_off):
    server.script = in_turn(Text("It is", finish_reason=reason))
    assert (await ask(server)).cut_off == cut_off


@whole_and_streamed
async def test_a_filtered_reply_is_not_worth_retrying(server, on_text):
    server.script = in_turn(Text("It", finish_reason="content_filter"))
    error = await failure(server, request(on_text=on_text))
    assert (error.code, error.retryable) == ("model_error", False)
    assert "content filter" in error.message


async def test_an_unreachable_server_is_named(server):
    with socket.socket() as closed:  # Bound, so that nobody else takes the port, but not listening.
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        error = await failure(server, base_url=address)
    assert (error.code, error.retryable) == ("model_unreachable", True)
    assert address in error.message


@pytest.mark.parametrize("padding", [0, 380])
async def test_an_echoed_key_is_in_no_error_or_traceback(server, monkeypatch, padding):
    monkeypatch.setenv("MY_KEY", "zebra-0123456789\n")
    server.script = lambda sent: Failure(
        401, f"{'x' * padding} Bad key {sent.headers['authorization'][7:]}, zebra***789"
    )
    error = await failure(server, api_key_env="MY_KEY")
    assert "MY_KEY" in error.message
    assert "zebra" not in "".join(traceback.format_exception(error))
    assert error.__context__ is None


async def test_a_redirect_does_not_take_the_key_elsewhere(server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "made-up-key")
    with OpenAIServer() as other:
        server.script = in_turn(Body({}, 307, {"location": f"{other.url}/chat/completions"}))
        await failure(server, api_key_env="MY_KEY")
    assert other.requests == []
