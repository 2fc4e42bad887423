import asyncio
import json
import os
import subprocess
import sys
import threading
from collections import Counter
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from roundtable import tool
from roundtable.cli import main
from roundtable.models import ModelError, Reply
from tests.support.openai_server import OpenAIServer
from tests.support.panel import ASK, DISPATCH, Gate, Panel, call, decisions, equipped, says, table, using

CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
ALONE = table(["ann"], name="solo", routing=False, vote="number")


@pytest.fixture(autouse=True)
def _no_otel_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def record(monkeypatch):
    """Sets the global provider for one test, and returns a function that lists the spans of an operation."""

    def start(**options):
        provider, exporter = TracerProvider(shutdown_on_exit=False, **options), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)  # The public setter works once in a process.
        return lambda name="": [span for span in exporter.get_finished_spans() if span.name.startswith(name)]

    return start


@pytest.fixture
def spans(record):
    return record()


def errors(spans):
    return [(span.name, span.attributes["error.type"]) for span in spans if not span.status.is_ok]


@tool(risk="read")
def look(word: str):
    if word == "secret trap":
        raise ValueError("secret failure")
    return "secret result"


@tool(risk="high")
def pay():
    return "paid"


async def test_a_run_is_a_tree_of_turns_calls_and_tools(open_rt, spans):
    looking = Reply(tool_calls=[call("look", word="x")], input_tokens=11, output_tokens=7, cost_usd=0.5)
    rt = await open_rt(Panel(ann=[looking, says(1)]), tools=[look])
    models = {"main": {"settings": {"temperature": 0.2}}}
    run = await rt.run(equipped("look", name="desk", models=models), "Go")
    names = {span.context.span_id: span.name for span in spans()}
    assert [(span.name, span.parent and names[span.parent.span_id]) for span in spans()] == [
        ("chat main", "invoke_agent ann"),
        ("execute_tool look", "invoke_agent ann"),
        ("chat main", "invoke_agent ann"),
        ("invoke_agent ann", "invoke_workflow desk"),
        ("invoke_workflow desk", None),
    ]
    assert dict(spans()[0].attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": run.session_id,
        "gen_ai.agent.name": "ann",
        "gen_ai.provider.name": "custom",
        "gen_ai.request.model": "main",
        "gen_ai.request.temperature": 0.2,
        "gen_ai.response.finish_reasons": ("tool_call",),
        "gen_ai.usage.input_tokens": 11,
        "gen_ai.usage.output_tokens": 7,
        "roundtable.run.id": run.id,
        "roundtable.usage.cost_usd": 0.5,
        "roundtable.usage.estimated": False,
    }
    assert sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in spans()) == run.usage.input_tokens
    used = {name for span in spans() for name in span.attributes if name.startswith("gen_ai.")}
    assert used <= {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI")}


async def test_a_pause_is_no_error_and_another_owner_goes_on_in_the_same_trace(open_rt, spans):
    first, second = [await open_rt(Panel(ann=using(call("pay"))), tools=[pay]) for _ in range(2)]
    with trace.get_tracer("app").start_as_current_span("request") as request:
        run = await first.run(equipped("pay"), "Go")
    await second.decide(run.pauses[0].id, decisions(run.pauses[0], "approve"))
    run = await second.wait(run.id)
    before, after = spans("invoke_workflow")
    assert [span.attributes["roundtable.run.outcome"] for span in (before, after)] == ["waiting", "succeeded"]
    assert (before.parent, after.parent.span_id) == (None, before.context.span_id)
    assert [link.context for link in before.links] == [request.get_span_context()]
    traces = {f"{span.context.trace_id:032x}" for span in spans() if span.name != "request"}
    assert traces == {sha256(run.id.encode()).hexdigest()[:32]}
    assert (len(spans("chat")), run.usage.model_calls, len(spans("execute_tool")), errors(spans())) == (2, 2, 1, [])


async def test_sampling_keeps_or_drops_a_run_whole(open_rt, record):
    spans = record(sampler=ParentBasedTraceIdRatio(0.5))
    rt = await open_rt(Panel(ann=using(call("pay"))), tools=[pay])

    async def two_stretches():
        run = await rt.run(equipped("pay"), "Go")
        await rt.decide(run.pauses[0].id, decisions(run.pauses[0], "approve"))
        await rt.wait(run.id)

    await asyncio.gather(*(two_stretches() for _ in range(30)))
    stretches = Counter(span.attributes["roundtable.run.id"] for span in spans("invoke_workflow"))
    assert set(stretches.values()) == {2}
    assert len(stretches) < 30


async def test_each_attempt_has_a_span_and_a_failure_has_its_code(run_with, spans):
    run = await run_with(Panel(ann=[ModelError("Wait.", code="busy", retryable=True), ValueError("No.")]), ALONE)
    assert errors(spans()) == [
        ("chat main", "busy"),
        ("chat main", "model_error"),
        ("invoke_agent ann", "model_error"),
        ("invoke_workflow solo", run.error.code),
    ]


async def test_a_cancel_is_no_error(open_rt, spans):
    rt = await open_rt(Panel(ann=(gate := Gate())))
    run = await rt.start(ALONE, "Go")
    waiting = asyncio.create_task(rt.wait(run.id))
    await gate.reached.wait()
    await rt.cancel(run.id)
    await waiting
    assert (len(spans()), errors(spans())) == (3, [])
    assert spans()[-1].attributes["roundtable.run.outcome"] == "cancelled"


async def test_what_comes_from_a_journal_makes_no_call_span(open_rt, spans):
    rt = await open_rt(panel := Panel(manager=[ASK, DISPATCH]))
    run = await rt.run(table(), "How many?")
    await rt.answer(run.pauses[0].id, "2025")
    await rt.wait(run.id)
    so_far = spans()
    assert (await rt.replay(run.id)).matches
    assert spans() == so_far
    fork = await rt.wait((await rt.fork(run.id, round=1)).id)
    assert (fork.status, len(spans("chat"))) == ("succeeded", len(panel.requests))


@pytest.fixture
def run_with_secrets(open_rt):
    async def run():
        looks = using([call("look", word="secret word"), call("look", word="secret trap")])
        panel = Panel(ann=[ModelError("secret refusal", retryable=True), looks])
        await (await open_rt(panel, tools=[look])).run(equipped("look", name="desk"), "secret task")
        await (await open_rt(Panel(ann=ValueError("secret crash")))).run(ALONE, "secret task")

    return run


@pytest.mark.parametrize("setting", ["", "NO_CONTENT", "EVENT_ONLY"])
async def test_spans_hold_no_content_unasked(run_with_secrets, spans, monkeypatch, setting):
    monkeypatch.setenv(CONTENT, setting)
    await run_with_secrets()
    assert ("execute_tool look", "ToolError") in errors(spans())
    assert [span.name for span in spans() if "secret" in span.to_json()] == []


async def test_content_is_there_when_asked_for(run_with_secrets, spans, monkeypatch):
    monkeypatch.setenv(CONTENT, "SPAN_ONLY")
    await run_with_secrets()
    refused, asking, answering, _ = spans("chat")
    assert refused.status.description == "secret refusal"
    (said,) = json.loads(asking.attributes["gen_ai.output.messages"])
    assert [part["arguments"] for part in said["parts"]] == [{"word": "secret word"}, {"word": "secret trap"}]
    assert json.loads(answering.attributes["gen_ai.input.messages"])[-2] == {
        "role": "tool",
        "parts": [{"type": "tool_call_response", "id": "same-id", "response": "secret result"}],
    }
    (found,) = [span.attributes for span in spans("execute_tool") if span.status.is_ok]
    assert found["gen_ai.tool.call.arguments"] == '{"word": "secret word"}'
    assert found["gen_ai.tool.call.result"] == "secret result"
    whole = spans("invoke_workflow desk")[0].attributes
    assert "secret task" in whole["gen_ai.input.messages"]
    assert "secret result" in whole["gen_ai.output.messages"]


def test_a_run_that_is_not_traced_imports_no_opentelemetry(db):
    code = f"""
import sys, roundtable.cli.app
from roundtable import SyncRoundtable, Table
from roundtable.testing import FunctionModel
with SyncRoundtable({str(db)!r}, models={{"main": FunctionModel(lambda request: "ANSWER: 1")}}) as rt:
    run = rt.run(Table(model="main", seats=[{{"id": "ann"}}], routing=False, vote="number"), "Go")
print(run.status, "opentelemetry" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "succeeded False\n"


@pytest.fixture
def collected(monkeypatch):
    """What an OTLP receiver on the loopback got, with the standard variable pointing at it."""
    received = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.extend(ExportTraceServiceRequest.FromString(body).resource_spans)
            self.send_response(200 if self.path == "/v1/traces" else 404)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield received
        server.shutdown()


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `roundtable run` on a model server, and returns its document and its notes."""
    monkeypatch.chdir(tmp_path)
    with OpenAIServer(lambda request: says(1)) as server:
        lines = ['name = "solo"', 'model = "main"', "routing = false", 'vote = "number"', 'seats = [{id = "ann"}]']
        lines += ["[models.main]", 'model = "tiny:7b"', f'base_url = "{server.url}"']
        (tmp_path / "t.toml").write_text("\n".join(lines))

        def run():
            main(["run", "Go", "--table", "t.toml", "--json"])
            out, err = capsys.readouterr()
            return json.loads(out), err

        yield run


def texts(attributes):
    return {attribute.key: attribute.value.string_value for attribute in attributes}


@pytest.mark.parametrize("service", ["", "night-shift"])
def test_the_command_line_has_exported_by_the_time_it_returns(command, collected, monkeypatch, service):
    monkeypatch.setenv("OTEL_SERVICE_NAME", service)
    run, notes = command()
    assert "OpenTelemetry" not in notes
    (batch,) = collected
    assert texts(batch.resource.attributes)["service.name"] == (service or "roundtable")
    chat, *others = batch.scope_spans[0].spans
    assert [span.name for span in (chat, *others)] == ["chat tiny:7b", "invoke_agent ann", "invoke_workflow solo"]
    expected = {"roundtable.run.id": run["id"], "gen_ai.provider.name": "openai", "server.address": "127.0.0.1"}
    assert expected.items() <= texts(chat.attributes).items()
    assert chat.kind == chat.SPAN_KIND_CLIENT


@pytest.mark.parametrize(
    "setting", ["OTEL_SDK_DISABLED=true", "OTEL_TRACES_EXPORTER=none", "OTEL_EXPORTER_OTLP_PROTOCOL=grpc"]
)
def test_the_command_line_exports_nothing_when_told_so(command, collected, monkeypatch, setting):
    monkeypatch.setenv(*setting.split("="))
    run, notes = command()
    assert (run["status"], collected, "No spans are sent" in notes) == ("succeeded", [], "grpc" in setting)


def test_a_collector_that_refuses_costs_only_a_note_and_no_key_is_shown(command, collected, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] + "/wrong")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization: Bearer made-up-key")
    run, notes = command()
    assert (run["status"], "404" in notes, "not name=value" in notes) == ("succeeded", True, True)
    assert "made-up-key" not in notes + caplog.text


def test_the_command_line_names_the_missing_extra_and_a_bad_address(command, collected, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    error = command()[0]["error"]
    assert (error["code"], "'otel' extra" in error["message"]) == ("missing_extra", True)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "nowhere")
    assert "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT must be an http" in command()[0]["error"]["message"]
