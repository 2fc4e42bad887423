"""Where providers differ from what their protocols suggest: in errors, settings, schemas, tools and bills."""

import json
import socket
from contextlib import aclosing

import pytest

from roundtable.domain.table import ModelConfig
from roundtable.models import Message, ModelError, Reply, ToolCall, pricing
from roundtable.models.hosted import model as hosted_model
from roundtable.models.protocol import ConnectError, LostError, warnings_of
from roundtable.models.providers import connect
from roundtable.models.registry import ModelRegistry
from roundtable.models.usage import usage_of
from tests.models.test_hosted import QUESTION, SCHEMA, TOOLS, ask, failure, request, whole_and_streamed
from tests.models.test_hosted_protocols import Anthropic, Google, Responses, at
from tests.support.anthropic_cache import AnthropicCache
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
from tests.support.panel import Panel, equipped

pytestmark = pytest.mark.filterwarnings("ignore::pydantic_ai.exceptions.DeprecatedModelWarning")
CLAUDE = "anthropic:claude-sonnet-5-5"
FOUR = {"role": "assistant", "content": "Four."}


@pytest.fixture
def server(monkeypatch):
    """It also stands in for the providers that are named without a `base_url`."""
    with OpenAIServer() as server:
        for name in ("OPENAI", "ANTHROPIC", "AZURE_OPENAI", "OPENROUTER"):
            monkeypatch.setenv(f"{name}_API_KEY", "made-up-key")
        for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "OLLAMA_BASE_URL", "AZURE_OPENAI_ENDPOINT"):
            monkeypatch.setenv(name, server.url if name != "AZURE_OPENAI_ENDPOINT" else server.origin)
        monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
        yield server


@pytest.fixture
async def endpoint_of(server):
    async with aclosing(ModelRegistry({"own": Panel()})) as registry:
        yield lambda model="own", **config: registry.endpoint("m", {"m": ModelConfig(model=model, **config)})


def whole_or_streamed(**fields):
    """A script that says "Four.", with these fields beside the reply."""
    pieces = [chunk(FOUR, **fields | {"usage": None}), chunk({}, "stop"), chunk({}, choices=[], **fields), DONE]
    return lambda sent: Events(pieces) if sent.streamed else Body(completion(FOUR, **fields))


def tokens(read, written, total=None, **details):
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": total or read + written, **details}


def at_openrouter(server):
    """OpenRouter's own model, whose address no variable can set."""
    model = connect(ModelConfig(model="openrouter:openai/gpt-4o"))
    model._model.client.base_url = server.url
    return aclosing(model)


def openrouter_error(status, message, **metadata):
    return Body({"error": {"code": status, "message": message, "metadata": metadata}}, status, {"retry-after": "2"})


TOO_LARGE = (
    "Request too large for gpt-4o in organization org-1 on tokens per min (TPM): Limit 30000, Requested 31538. "
    "The input or output tokens must be reduced in order to run successfully."
)
PER_MINUTE = "GenerateRequestsPerMinutePerProjectPerModel"
UPSTREAM = json.dumps({"type": "error", "error": {"message": "prompt is too long: 9 tokens > 8 maximum"}})
REFUSALS = [
    (openrouter_error(402, "Too many.", limit_source="openrouter_in_flight_budget"), "rate_limited", 2, "Too many."),
    (openrouter_error(402, "Insufficient credits."), "quota_exceeded", None, "Insufficient credits."),
    (openrouter_error(403, "Budget limit exceeded (monthly limit)."), "quota_exceeded", None, "Budget limit"),
    (openrouter_error(403, "Key limit exceeded (total limit)."), "quota_exceeded", None, "Key limit"),
    (openrouter_error(403, "Forbidden."), "bad_key", None, "Forbidden."),
    (openrouter_error(400, "Provider returned error", raw=UPSTREAM), "context_overflow", None, "9 tokens > 8"),
    (openrouter_error(429, "Provider returned error", raw="Busy upstream."), "rate_limited", 2, "Busy upstream."),
    (Failure(429, TOO_LARGE, "rate_limit_exceeded"), "context_overflow", None, "lower max_tokens"),
    (Failure(529, "Overloaded.", headers={"retry-after": "2"}), "model_error", 2, "Overloaded."),
]


class TestErrors:
    @pytest.mark.parametrize("wire", [None, Responses(), Anthropic(), Google()], ids=lambda wire: type(wire).__name__)
    @pytest.mark.parametrize(
        ("number", "code", "retryable"),
        [(503, "model_error", True), (429, "rate_limited", True), (402, "quota_exceeded", False)],
    )
    async def test_an_error_that_comes_with_a_200_is_read(self, server, wire, number, code, retryable):
        server.script = in_turn(Body({"error": {"code": number, "message": "The cause."}}))
        error = await failure(server, request(settings={"max_tokens": 99}), **at(server, wire) if wire else {})
        assert (error.code, error.retryable, error.message.endswith("(The cause.)")) == (code, retryable, True)

    async def test_a_body_with_nothing_in_it_is_no_reply_of_googles(self, server):
        server.script = in_turn(Body({}))
        assert (await failure(server, **at(server, Google()))).retryable

    @pytest.mark.parametrize("status", [425, 498, 499])
    async def test_some_rarer_statuses_may_pass(self, server, status):
        server.script = in_turn(Failure(status))
        assert (await failure(server)).retryable

    @pytest.mark.parametrize(
        "words",
        ["API key expired. Please renew it.", "Incorrect API key provided.", "This organization has been disabled."],
    )
    async def test_a_key_may_be_refused_with_a_400(self, server, words):
        server.script = in_turn(Failure(400, words))
        assert ((await failure(server, request(schema=SCHEMA))).code, len(server.requests)) == ("bad_key", 1)

    async def test_a_web_page_is_told_by_its_title(self, server):
        server.script = in_turn(Body(b"<html><style>p {}</style><title>\nBad gateway</title><p>...", 502))
        assert (await failure(server)).message.endswith("(HTTP 502: Bad gateway)")

    @pytest.mark.parametrize(("answer", "code", "retry_after", "words"), REFUSALS, ids=[row[-1] for row in REFUSALS])
    async def test_a_refusal_is_read_for_what_it_means(self, server, answer, code, retry_after, words):
        server.script = in_turn(answer)
        async with at_openrouter(server) as model:
            with pytest.raises(ModelError) as raised:
                await model.complete(request())
        for error in (raised.value, await failure(server)):
            assert (error.code, error.retryable, error.retry_after) == (code, bool(retry_after), retry_after)
            assert words in error.message
            assert type(error) is ModelError

    @pytest.mark.parametrize(("delay", "seconds"), [("37s", 37), ("1.5s", 1.5)])
    async def test_gemini_says_in_the_body_how_long_to_wait(self, server, delay, seconds):
        details = [
            {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": PER_MINUTE}]},
            {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay},
        ]
        message = "You exceeded your current quota, please check your plan and billing details."
        refusal = {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": message, "details": details}
        server.script = in_turn(Body({"error": refusal}, 429))
        error = await failure(server, model=Google.model)
        assert (error.code, error.retryable, error.retry_after) == ("rate_limited", True, seconds)

    @pytest.mark.parametrize("model", ["m", Responses.model, CLAUDE, Google.model])
    async def test_a_refused_connection_is_told_from_a_dropped_one(self, server, model):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            refused = await failure(server, model=model, base_url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        server.script = in_turn(Hangup())
        dropped = await failure(server, model=model)
        assert (type(refused), refused.code, refused.retryable) == (ConnectError, "model_unreachable", True)
        assert (type(dropped), dropped.retryable) == (ModelError, True)

    async def test_an_unknown_host_is_like_a_refused_connection(self, server, monkeypatch):
        def unknown(*_, **__):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

        monkeypatch.setattr(socket, "getaddrinfo", unknown)
        assert type(await failure(server, base_url=server.url.replace("127.0.0.1", "localhost"))) is ConnectError


class TestSchemas:
    @pytest.mark.parametrize(
        "field",
        [
            {"type": "object", "additionalProperties": {"type": "integer"}},
            {"type": "object"},
            {"anyOf": [{"type": "null"}, {"type": "object", "additionalProperties": True}]},
            {"type": "array", "items": {"$ref": "#/$defs/node"}},
            {},
        ],
        ids=["a dict", "any object", "an optional dict", "recursion", "anything"],
    )
    async def test_a_schema_that_anthropic_would_change_or_refuse_is_left_to_the_prompt(self, server, field):
        node = {"type": "object", "properties": {"value": field}, "required": ["value"]}
        schema = node | ({"$defs": {"node": node}} if "items" in field else {})
        server.script = AnthropicCache(lambda body: "{}", 0)
        for one in (schema, SCHEMA):
            assert (await ask(server, request(schema=one), model=CLAUDE)).text == "{}"
        assert ["json_schema" in json.dumps(sent.body) for sent in server.requests] == [False, True]

    async def test_a_malformed_reply_is_not_blamed_on_the_schema(self, server):
        server.script = in_turn(Body(b"{junk"), "{}")
        assert (await failure(server, request(schema=SCHEMA))).retryable
        assert len(server.requests) == 1


class TestSettings:
    @pytest.mark.parametrize(("name", "effort"), [("our-reasoner", "high"), ("gpt-5", "high"), ("gpt-4o", None)])
    async def test_effort_reaches_an_azure_deployment_unless_it_is_known_not_to_reason(self, server, name, effort):
        await ask(server, request(reasoning_effort="high"), model=f"azure:{name}", base_url=None)
        assert server.requests[0].body.get("reasoning_effort") == effort

    async def test_effort_reaches_an_unknown_model_by_the_responses_api(self, server):
        server.script = in_turn(Body(Responses().whole("Four.")))
        await ask(server, request(reasoning_effort="high"), model="openai-responses:our-reasoner")
        assert server.requests[0].body["reasoning"]["effort"] == "high"

    @pytest.mark.parametrize(("settings", "stored"), [({}, False), ({"openai_store": True}, True)])
    async def test_openai_is_told_not_to_keep_replies(self, server, settings, stored):
        server.script = in_turn(Body(Responses().whole("Four.")))
        await ask(server, request(settings=settings), model="openai:gpt-5", base_url=None)
        assert server.requests[0].body["store"] is stored


class TestOllama:
    LONG = Message("user", "Many words go by. " * 1100)

    @whole_and_streamed
    @pytest.mark.parametrize(
        ("read", "mark", "warns"),
        [(4096, "fp_ollama", True), (900, "fp_ollama", True), (4400, "fp_ollama", False), (900, "fp_other", False)],
    )
    async def test_a_prompt_that_was_cut_is_noticed(self, server, on_text, read, mark, warns):
        server.script = whole_or_streamed(usage=tokens(read, 5), system_fingerprint=mark)
        assert bool(warnings_of(await ask(server, request(self.LONG, on_text=on_text)))) == warns

    async def test_the_result_says_what_to_do(self, server, open_rt):
        server.script = in_turn(Text("ANSWER: 4", usage=(4096, 5)))
        model = {"model": "ollama:llama3", "settings": {"top_k": 3, "extra_body": {"num_ctx": 9000}}}
        run = await (await open_rt(models={})).run(equipped(models={"main": model}), self.LONG.content)
        cut, ignored = run.result.warnings
        assert "OLLAMA_CONTEXT_LENGTH" in cut
        assert "context_tokens" in cut
        assert "ignores num_ctx and top_k" in ignored


def refuses_tools_in_chat(responses):
    def script(sent):
        if sent.path == "/v1/responses":
            return responses
        said = "Function tools with reasoning_effort are not supported for gpt-5.4 in /v1/chat/completions. "
        return Failure(400, f"{said}Please use /v1/responses instead.") if sent.body.get("tools") else "Four."

    return script


class TestTools:
    @pytest.mark.parametrize("result", ["", " \n"])
    async def test_an_empty_result_is_sent_as_words(self, server, result):
        server.script = AnthropicCache(lambda body: "Done.", 0)
        turn = [Message("assistant", "", [ToolCall("add", {}, "c1")]), Message("tool", result, tool_call_id="c1")]
        await ask(server, request(QUESTION, *turn, tools=TOOLS), model=CLAUDE)
        assert server.requests[0].body["messages"][-1]["content"][0]["content"][0]["text"] == "[No output.]"

    @pytest.fixture
    def run_to_the_limit(self, server, open_rt, tmp_path):
        async def run(model):
            table = equipped("list_files", max_tool_calls=1, models={"main": {"model": model, "base_url": server.url}})
            return await (await open_rt(models={})).run(table, "Go", workspace=tmp_path / "work")

        return run

    async def test_the_last_call_keeps_its_tools_but_may_not_use_them(self, server, run_to_the_limit):
        server.script = AnthropicCache(lambda body: "ANSWER: 4" if body["messages"][1:] else ("list_files", {}), 0)
        assert (await run_to_the_limit(CLAUDE)).result.verdict == "4"
        first, last = (sent.body for sent in server.requests)
        assert (last["tools"], last["tool_choice"]) == (first["tools"], {"type": "none"})

    @pytest.mark.parametrize(("model", "choices"), [("m", ["auto", "none", None]), ("ollama:m", ["auto", None])])
    async def test_a_server_that_ignores_that_gets_no_tools(self, server, run_to_the_limit, model, choices):
        server.script = lambda sent: Text(tool_calls=[("list_files", {})]) if "tools" in sent.body else "ANSWER: 4"
        assert (await run_to_the_limit(model)).result.verdict == "4"
        assert [sent.body.get("tool_choice") for sent in server.requests] == choices

    @pytest.mark.parametrize("is_custom", [True, False], ids=["base_url", "openai itself"])
    async def test_tools_with_reasoning_go_by_the_responses_api(self, server, is_custom):
        server.script = refuses_tools_in_chat(Body(Responses().whole("Four.")))
        config = ModelConfig(model="openai-chat:gpt-5.4", base_url=server.url if is_custom else None)
        async with aclosing(connect(config)) as model:
            for tools in (TOOLS, TOOLS, ()):
                assert (await model.complete(request(tools=tools, reasoning_effort="high"))).text == "Four."
        paths = [sent.path.rpartition("/")[2] for sent in server.requests]
        assert paths == ["completions"] * is_custom + ["responses", "responses", "completions"]

    @pytest.mark.parametrize("is_custom", [True, False], ids=["base_url", "openai itself"])
    async def test_without_that_api_the_refusal_is_final(self, server, is_custom):
        server.script = refuses_tools_in_chat(Failure(404))
        config = {"model": "openai-chat:gpt-5.4", "base_url": server.url if is_custom else None}
        error = await failure(server, request(tools=TOOLS, reasoning_effort="high"), **config)
        assert (error.code, error.retryable) == ("model_error", False)
        assert "Responses API" in error.message


class TestBills:
    @whole_and_streamed
    @pytest.mark.parametrize(
        "usage",
        [
            tokens(10, 5, 915, completion_tokens_details={"reasoning_tokens": 900}),
            tokens(10, 5, 915),
            tokens(10, 905, completion_tokens_details={"reasoning_tokens": 900}),
        ],
        ids=["xAI", "only in the total", "OpenAI"],
    )
    async def test_reasoning_is_counted_once_wherever_it_is_reported(self, server, on_text, usage):
        server.script = whole_or_streamed(usage=usage)
        reply = await ask(server, request(on_text=on_text))
        assert (reply.input_tokens, reply.output_tokens, reply.reasoning_tokens) == (10, 905, 900)

    async def test_openrouters_own_charge_wins_over_the_price_list(self, server):
        server.script = whole_or_streamed(usage=tokens(10, 5, cost=0.125), model="openai/gpt-4o", provider="OpenAI")
        async with at_openrouter(server) as model:
            assert (await model.complete(request())).cost_usd == 0.125

    @whole_and_streamed
    @pytest.mark.parametrize("reason", ["content_filter", "abort"])
    async def test_a_filtered_or_aborted_reply_keeps_its_usage(self, server, on_text, reason):
        server.script = in_turn(Text("It", finish_reason=reason, usage=(1000, 200)))
        error = await failure(server, request(on_text=on_text))
        assert (error.reply.input_tokens, error.reply.output_tokens) == (1000, 200)

    async def test_a_reply_that_anthropic_refuses_midway_keeps_its_cost(self, server):
        server.script = in_turn(Body(Anthropic().reply({"type": "text", "text": "It"}, stop_reason="refusal")))
        error = await failure(server, request(settings={"max_tokens": 99}), model=Anthropic.model, base_url=None)
        assert (error.retryable, error.reply.cost_usd) == (False, pytest.approx((10 * 3 + 5 * 15) / 1e6))

    @pytest.mark.parametrize(
        ("model", "events", "read"),
        [
            ("m", [chunk({"reasoning_content": "x" * 300}), chunk({"content": "y" * 100})], 4),
            (Responses.model, Responses().stream("y" * 400)[0], 4),
            (Anthropic.model, Anthropic().stream("y" * 400)[0], 10),
        ],
        ids=["chat", "responses", "anthropic"],
    )
    async def test_a_stream_that_breaks_off_is_estimated(self, server, endpoint_of, model, events, read):
        server.script = in_turn(Events(events, cut=True))
        question = request(on_text=None if model == Anthropic.model else len)
        error = await failure(server, question, model=model)
        usage = usage_of(question, error.reply, await endpoint_of())
        assert (error.retryable, usage.input_tokens, usage.output_tokens, usage.estimated) == (True, read, 100, True)

    async def test_a_whole_reply_that_is_lost_on_the_way_has_an_unknown_cost(self, server):
        server.script = in_turn(Body(b'{"id":', headers={"content-length": "999", "connection": "close"}))
        assert type(await failure(server)) is LostError

    @pytest.mark.parametrize(
        ("answer", "kind"), [(Hangup(), LostError), (Failure(524), LostError), (Failure(503), ModelError)]
    )
    async def test_so_has_a_call_that_is_cut_off_after_a_while(self, server, monkeypatch, answer, kind):
        server.script = in_turn(answer)
        monkeypatch.setattr(hosted_model, "_AT_WORK_SECONDS", 3600)
        assert type(await failure(server)) is ModelError
        monkeypatch.setattr(hosted_model, "_AT_WORK_SECONDS", -1)
        assert type(await failure(server)) is kind

    @pytest.mark.parametrize("answer", [Failure(500), Events([{"error": {"message": "Busy."}}])], ids=["500", "event"])
    async def test_a_call_that_never_began_is_not_billed(self, server, answer):
        server.script = in_turn(answer)
        assert type(await failure(server, request(on_text=len))) is ModelError

    async def test_cached_tokens_are_counted_and_priced_by_the_list(self, server):
        usage = {"input_tokens": 1000, "output_tokens": 10, "total_tokens": 1010}
        usage["input_tokens_details"] = {"cached_tokens": 700, "cache_write_tokens": 200}
        usage["output_tokens_details"] = {"reasoning_tokens": 8}
        server.script = in_turn(Body(Responses().whole("Four.") | {"model": "gpt-6-luna", "usage": usage}))
        reply = await ask(server, model="openai:gpt-6-luna", base_url=None)
        assert (reply.cached_tokens, reply.cache_write_tokens, reply.reasoning_tokens) == (700, 200, 8)
        assert reply.cost_usd == pytest.approx((100 * 0.1 + 700 * 0.01 + 200 * 0.125 + 10 * 0.5) / 1e6)

    @pytest.mark.parametrize(
        ("rates", "cost", "greatest"),
        [({}, 2100, 2100), ({"cached_input": 0}, 700, 2100), ({"cached_input": 0.2, "cache_write": 2.5}, 940, 2600)],
    )
    async def test_a_tables_price_may_have_rates_for_the_cache(self, endpoint_of, rates, cost, greatest):
        endpoint = await endpoint_of(price={"input": 2, "output": 10, **rates})
        reply = Reply(
            input_tokens=1000, output_tokens=10, cached_tokens=700, cache_write_tokens=200, reasoning_tokens=8
        )
        usage = usage_of(request(), reply, endpoint)
        assert usage.cost_usd == pytest.approx(cost / 1e6)
        assert ((usage + usage).cached_tokens, (usage + usage).reasoning_tokens) == (1400, 16)
        assert pricing.greatest_cost(endpoint, 1000, 10) == pytest.approx(greatest / 1e6)

    @pytest.mark.parametrize(
        ("settings", "read_rate", "written_rate"),
        [
            ({}, 0.125, 0.5),
            ({"service_tier": "priority"}, 0.25, 1),
            ({"openai_service_tier": "priority"}, 0.25, 1),
            ({"service_tier": "flex"}, 0.125, 0.5),
            ({"cache": "12h"}, 0.25, 0.5),
        ],
        ids=str,
    )
    async def test_the_greatest_cost_is_at_the_dearest_listed_rate(
        self, endpoint_of, settings, read_rate, written_rate
    ):
        endpoint = await endpoint_of("openai:gpt-6-luna", settings=settings)
        assert pricing.greatest_cost(endpoint, 1000, 10) == pytest.approx((1000 * read_rate + 10 * written_rate) / 1e6)

    async def test_an_unknown_price_has_no_greatest_cost(self, endpoint_of):
        for model in ("own", "openai:unheard-of"):
            assert pricing.greatest_cost(await endpoint_of(model), 1000, 10) is None

    @pytest.mark.parametrize(
        ("model", "settings", "limit"),
        [("own", {}, 32_768), ("openai:gpt-5", {}, 128_000), ("openai:gpt-5", {"max_tokens": 50}, 50)],
    )
    async def test_a_reasoning_model_is_allowed_a_long_reply(self, endpoint_of, model, settings, limit):
        assert pricing.reply_limit(await endpoint_of(model, settings=settings), request()) == limit

    async def test_the_limit_of_a_reply_is_the_one_that_anthropic_is_sent(self, server, endpoint_of):
        server.script = AnthropicCache(lambda body: "Four.", 0)
        endpoint = await endpoint_of(CLAUDE)
        await endpoint.model.complete(request())
        assert pricing.reply_limit(endpoint, request()) == server.requests[0].body["max_tokens"]
