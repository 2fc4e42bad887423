"""The providers' own wire formats: OpenAI's Responses API, Anthropic and Google."""

import json
from contextlib import aclosing

import pytest

from roundtable.domain.table import ModelConfig
from roundtable.models import Message
from roundtable.models.providers import connect
from tests.models.test_hosted import QUESTION, SCHEMA, TOOLS, ask, failure
from tests.models.test_hosted import request as plain_request
from tests.support.openai_server import Body, Events, OpenAIServer, in_turn

# The formats outlive the models that are named here.
pytestmark = pytest.mark.filterwarnings("ignore::pydantic_ai.exceptions.DeprecatedModelWarning")


class Responses:
    model = "openai-responses:gpt-5"
    path = "/v1/responses"
    key_header = "authorization"
    effort = '"effort": "high"'
    overflow = Body({"error": {"message": "Too long.", "code": "context_length_exceeded"}}, 400)

    def reply(self, *output, **fields):
        usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 1,
            "model": "gpt-5",
            "status": "completed",
            "output": output,
            "usage": usage,
        } | fields

    def message(self, text):
        content = [{"type": "output_text", "text": text, "annotations": []}]
        return {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "content": content,
        }

    def whole(self, text, cut_off=False):
        end = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}} if cut_off else {}
        return self.reply(self.message(text), **end)

    def stream(self, *pieces):
        """The events up to the last piece of text, and those that end the reply."""
        place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
        start = {"type": "response.created", "response": self.reply(status="in_progress", usage=None)}
        deltas = [{"type": "response.output_text.delta", "delta": piece, **place} for piece in pieces]
        return [start, *deltas], [{"type": "response.completed", "response": self.whole("".join(pieces))}]

    def signed_call(self):
        summary = [{"type": "summary_text", "text": "PRIVATE"}]
        return self.reply(
            {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "U0lHTkVE"},
            self.message("Let me add."),
            {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "add", "arguments": '{"a": 2}'},
        )


class Anthropic:
    model = "anthropic:claude-sonnet-4-5"
    path = "/v1/messages"
    key_header = "x-api-key"
    effort = '"budget_tokens"'
    overflow = Body(
        {"type": "error", "error": {"type": "invalid_request_error", "message": "prompt is too long: 9 > 8"}},
        400,
    )

    def reply(self, *content, stop_reason="end_turn"):
        usage = {"input_tokens": 10, "output_tokens": 5}
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "claude-sonnet-4-5",
            "content": content,
            "stop_reason": stop_reason,
            "usage": usage,
        }

    def whole(self, text, cut_off=False):
        return self.reply({"type": "text", "text": text}, stop_reason="max_tokens" if cut_off else "end_turn")

    def stream(self, *pieces):
        return [
            {"type": "message_start", "message": self.reply(stop_reason=None)},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            *(
                {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": piece}}
                for piece in pieces
            ),
        ], [
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}},
            {"type": "message_stop"},
        ]

    def signed_call(self):
        return self.reply(
            {"type": "thinking", "thinking": "PRIVATE", "signature": "U0lHTkVE"},
            {"type": "text", "text": "Let me add."},
            {"type": "tool_use", "id": "c1", "name": "add", "input": {"a": 2}},
            stop_reason="tool_use",
        )


class Google:
    model = "google:gemini-2.5-flash"
    path = "/v1beta/models/gemini-2.5-flash:generateContent"
    key_header = "x-goog-api-key"
    effort = '"thinkingConfig"'
    overflow = Body(
        {
            "error": {
                "code": 400,
                "status": "INVALID_ARGUMENT",
                "message": "The input token count (9) exceeds the maximum number of tokens allowed (8).",
            }
        },
        400,
    )

    def reply(self, *parts, reason="STOP"):
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}],
            "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15},
            "modelVersion": "gemini-2.5-flash",
        }

    def whole(self, text, cut_off=False):
        return self.reply({"text": text}, reason="MAX_TOKENS" if cut_off else "STOP")

    def stream(self, *pieces):
        return [self.reply({"text": piece}, reason=None) for piece in pieces], [self.whole("")]

    def signed_call(self):
        return self.reply(
            {"text": "PRIVATE", "thought": True},
            {"text": "Let me add."},
            {"functionCall": {"name": "add", "args": {"a": 2}}, "thoughtSignature": "U0lHTkVE"},
        )


@pytest.fixture(params=[Responses, Anthropic, Google])
def wire(request):
    return request.param()


@pytest.fixture
def server(wire):
    with OpenAIServer(in_turn(Body(wire.whole("Four.")))) as server:
        yield server


def request(*messages, **fields):
    # With a higher limit, as by default, Anthropic's replies are always streamed.
    return plain_request(*messages, settings={"max_tokens": 20_000}, **fields)


def at(server, wire):
    address = server.origin if isinstance(wire, Google) else server.url
    return {"model": wire.model, "base_url": address}


@pytest.mark.parametrize("cut_off", [False, True])
async def test_a_whole_reply(server, wire, cut_off):
    server.script = in_turn(Body(wire.whole("Four.", cut_off)))
    reply = await ask(server, request(), **at(server, wire))
    assert (reply.text, reply.cut_off, reply.input_tokens, reply.output_tokens) == ("Four.", cut_off, 10, 5)
    assert (reply.cost_usd, reply.provider_data) == (None, None)
    assert server.requests[0].path.partition("?")[0] == wire.path


async def test_a_stream(server, wire):
    body, end = wire.stream("It is", " four.")
    server.script, pieces = in_turn(Events(body + end)), []
    reply = await ask(server, request(on_text=pieces.append), **at(server, wire))
    assert pieces == ["It is", " four."]
    assert (reply.text, reply.input_tokens, reply.output_tokens) == ("It is four.", 10, 5)


@pytest.mark.parametrize("cut", [False, True], ids=["ends", "cut"])
async def test_an_unfinished_stream_is_worth_retrying(server, wire, cut):
    server.script = in_turn(Events(wire.stream("It is")[0], cut=cut))
    error = await failure(server, request(on_text=len), **at(server, wire))
    assert (error.code, error.retryable, len(server.requests)) == ("model_error", True, 1)


async def test_a_reply_that_google_stopped_for_no_stated_reason_is_worth_retrying():
    wire = Google()
    with OpenAIServer(in_turn(Body(wire.reply({"text": "It is"}, reason="OTHER")))) as server:
        assert (await failure(server, request(), **at(server, wire))).retryable


async def test_a_stream_that_anthropic_makes_unasked_must_finish_too():
    body, end = Anthropic().stream("Four.")
    with OpenAIServer(in_turn(Events(body + end), Events(body))) as server:
        assert (await ask(server, model=Anthropic.model)).text == "Four."
        assert (await failure(server, model=Anthropic.model)).retryable


@pytest.mark.parametrize(
    ("status", "code", "retry_after"),
    [(429, "rate_limited", 3), (503, "model_error", 3), (401, "bad_key", None), (404, "unknown_model", None)],
)
async def test_an_error_is_classified_after_one_attempt(server, wire, status, code, retry_after):
    server.script = in_turn(Body({"error": {"message": "Not now."}}, status, {"retry-after": "3"}))
    error = await failure(server, request(), **at(server, wire))
    assert (error.code, error.retry_after, len(server.requests)) == (code, retry_after, 1)
    assert "Not now." in error.message


async def test_an_overflow_is_not_blamed_on_the_schema(server, wire):
    server.script = in_turn(wire.overflow)
    error = await failure(server, request(schema=SCHEMA), **at(server, wire))
    assert (error.code, len(server.requests)) == ("context_overflow", 1)


async def test_the_schema_and_the_effort_are_sent(server, wire):
    await ask(server, request(schema=SCHEMA, reasoning_effort="high"), **at(server, wire))
    sent = json.dumps(server.requests[0].body)
    assert '"required": ["sum"]' in sent
    assert wire.effort in sent


async def test_signed_reasoning_goes_back_only_to_its_provider(server, wire):
    server.script = in_turn(Body(wire.signed_call()), Body(wire.whole("Four.")))
    reply = await ask(server, request(tools=TOOLS), **at(server, wire))
    [call], stored = reply.tool_calls, json.dumps(reply.provider_data)
    assert (reply.text, call.name, call.arguments) == ("Let me add.", "add", {"a": 2})
    assert reply.text not in stored
    turn = Message("assistant", reply.text, [call], provider_data=json.loads(stored))
    again = request(QUESTION, turn, Message("tool", "RESULT", tool_call_id=call.id), tools=TOOLS)
    with OpenAIServer() as other:
        await ask(server, again, **at(server, wire))
        await ask(other, again)
    own, foreign = (json.dumps(s.requests[-1].body) for s in (server, other))
    words = ["U0lHTkVE", "PRIVATE", "Let me add.", "RESULT"]
    assert [word for word in words if word in own] == words
    assert [word for word in words if word in foreign] == words[2:]


@pytest.mark.parametrize("variable", [None, "MY_KEY"])
async def test_a_custom_address_gets_only_the_key_that_is_named(server, wire, monkeypatch, variable):
    for name in (
        "OPENAI_API_KEY",
        "OPENAI_ORG_ID",
        "OPENAI_PROJECT_ID",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "GOOGLE_API_KEY",
        "GOOGLE_CLOUD_PROJECT",
    ):
        monkeypatch.setenv(name, "for-the-provider")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Team: for-the-provider\nAuthorization: for-the-provider")
    monkeypatch.setenv("MY_KEY", "for-this-server")
    await ask(server, request(), api_key_env=variable, **at(server, wire))
    [sent] = server.requests
    assert "for-the-provider" not in repr(sent)
    assert sent.headers.get(wire.key_header, "").removeprefix("Bearer ") == ("for-this-server" if variable else "")


@pytest.mark.parametrize(("name", "cost"), [("gpt-5", (10 * 1.25 + 5 * 10) / 1e6), ("unheard-of", None)])
async def test_openai_itself_gets_its_key_and_has_prices(monkeypatch, name, cost):
    with OpenAIServer(in_turn(Body(Responses().whole("Four.") | {"model": name}))) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
        async with aclosing(connect(ModelConfig(model=f"openai:{name}"))) as model:
            reply = await model.complete(request())
    [sent] = server.requests
    assert (sent.path, sent.headers["authorization"]) == ("/v1/responses", "Bearer made-up-key")
    assert reply.cost_usd == pytest.approx(cost)
