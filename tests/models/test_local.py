"""The local model, for real. These tests download the two smallest models once."""

import asyncio
import json
import signal
import socket
import subprocess
import sys
from contextlib import aclosing, closing
from urllib.parse import urlsplit

import httpx2
import pytest

from roundtable.domain.table import ModelConfig
from roundtable.models import Message, ModelError, ToolSpec
from roundtable.models.local.server import Server
from roundtable.models.local.weights import find_source
from roundtable.models.providers import connect
from tests.models.test_hosted import request as plain_request

pytestmark = pytest.mark.slow

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"
CAPITAL = Message("user", "What is the capital of France?")


def request(*messages, settings=None, **fields):
    return plain_request(*messages, settings={"temperature": 0, "max_tokens": 60} | (settings or {}), **fields)


def local(source=TINY, **config):
    return aclosing(connect(ModelConfig(model=f"local:{source}", **config)))


@pytest.fixture(scope="module")
def weights():
    async def fetch():
        async with local() as model:
            await model.prepare(lambda *report: None)

    asyncio.run(fetch())
    return find_source(TINY).path


async def test_it_answers_silently_and_for_free_without_being_prepared(capfd):
    pieces = []
    async with local() as model:
        reply = await model.complete(request(CAPITAL, on_text=pieces.append))
    assert "Paris" in reply.text
    assert len(pieces) > 1
    assert "".join(pieces) == reply.text
    assert (reply.cost_usd, reply.cut_off) == (0.0, False)
    assert reply.input_tokens > reply.output_tokens > 0
    assert capfd.readouterr() == ("", "")


async def test_many_callers_convert_once_and_then_need_no_download(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("ROUNDTABLE_CACHE", str(tmp_path))
    first, joined, rival, later = [], [], [], []
    async with local() as model, local() as other:
        await asyncio.gather(
            model.prepare(lambda *report: first.append(report)),
            model.prepare(lambda *report: joined.append(report)),
            other.prepare(lambda *report: rival.append(report)),
        )
    async with local() as model:
        await model.prepare(lambda *report: later.append(report))
        await model.prepare(lambda *report: later.append(report))
    assert first == joined
    waited, worked = sorted([first, rival], key=len)
    assert waited == later == [("load", None, None)]
    assert list(dict.fromkeys(step for step, _, _ in worked)) == ["download", "convert", "load"]
    _, done, total = [report for report in worked if report[0] == "download"][-1]
    assert done == total > 200_000_000
    assert [file.suffix for file in tmp_path.rglob("*.*") if file.suffix != ".lock"] == [".gguf"]
    assert capfd.readouterr() == ("", "")


async def test_a_cancelled_conversion_leaves_nothing_and_can_start_again(tmp_path, monkeypatch):
    monkeypatch.setenv("ROUNDTABLE_CACHE", str(tmp_path))
    converting = asyncio.Event()
    async with local() as model:
        start = asyncio.create_task(model.prepare(lambda step, *_: step == "convert" and converting.set()))
        await asyncio.wait([start, asyncio.create_task(converting.wait())], return_when="FIRST_COMPLETED")
        start.cancel()
        with pytest.raises(asyncio.CancelledError):
            await start
        assert [file for file in tmp_path.rglob("*.*") if file.suffix != ".lock"] == []
        assert "Paris" in (await model.complete(request(CAPITAL))).text


async def test_a_file_serves_more_requests_than_it_has_slots(weights):
    async with local(weights) as model:
        replies = await asyncio.gather(*(model.complete(request(CAPITAL)) for _ in range(6)))
    assert all("Paris" in reply.text for reply in replies)


async def test_it_obeys_a_schema():
    schema = {
        "type": "object",
        "properties": {"city": {"enum": ["Paris", "Rome"]}},
        "required": ["city"],
        "additionalProperties": False,
    }
    async with local() as model:
        reply = await model.complete(request(CAPITAL, schema=schema))
    assert json.loads(reply.text) in ({"city": "Paris"}, {"city": "Rome"})


@pytest.mark.parametrize("max_tokens", [40, 3])
async def test_missing_closing_lines_are_added(max_tokens):
    pieces, settings = [], {"max_tokens": max_tokens}
    async with local() as model:
        body = await model.complete(request(CAPITAL, settings=settings))
        reply = await model.complete(
            request(CAPITAL, settings=settings, closing_lines=["ANSWER", "DISSENT"], on_text=pieces.append)
        )
    text, answer, dissent = reply.text.split("\n\n")
    assert text == body.text
    assert answer.startswith("ANSWER: ")
    assert "Paris" in answer
    assert dissent.startswith("DISSENT: ")
    assert dissent.endswith("\n")
    assert "".join(pieces) == reply.text
    assert reply.cut_off == (max_tokens == 3)
    assert reply.output_tokens > body.output_tokens


@pytest.mark.parametrize("on_text", [None, len])
async def test_a_prompt_that_does_not_fit_is_an_overflow(on_text):
    async with local(context_tokens=256) as model:
        with pytest.raises(ModelError) as raised:
            await model.complete(request(Message("user", "word " * 300), on_text=on_text))
    assert raised.value.code == "context_overflow"


async def test_it_calls_a_tool():
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tools = [ToolSpec("get_weather", "Gets the weather in a city.", city)]
    question = Message("user", "What is the weather in Oslo? Use the get_weather tool.")
    async with local("HuggingFaceTB/SmolLM2-360M-Instruct") as model:
        [call] = (await model.complete(request(question, tools=tools, closing_lines=["ANSWER"]))).tool_calls
    assert (call.name, call.arguments) == ("get_weather", {"city": "Oslo"})


def test_the_chat_template_keeps_calls_and_their_results(weights):
    call = {"type": "function", "function": {"name": "get_weather", "arguments": '{"city": "Oslo"}'}}
    messages = [
        {"role": "user", "content": "Is it cold?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "content": "Snow."},
    ]
    with closing(Server(weights, 256, small=True)) as server:
        prompt = httpx2.post(
            server.url.replace("/v1", "/apply-template"),
            json={"messages": messages},
            headers={"authorization": f"Bearer {server.key}"},
            trust_env=False,
        ).json()["prompt"]
    assert '{"name": "get_weather", "arguments": {"city": "Oslo"}}' in prompt
    assert "<tool_response>\nSnow." in prompt


def test_the_server_is_closed_to_others_and_stops(weights):
    server = Server(weights, 256, small=True)
    address = urlsplit(server.url)
    with httpx2.Client(base_url=server.url.removesuffix("/v1"), trust_env=False) as client:
        assert address.hostname == "127.0.0.1"
        assert client.post("/v1/chat/completions", json={}).status_code == 401
        assert client.get("/", headers={"authorization": f"Bearer {server.key}"}).status_code == 404
    server.close()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((address.hostname, address.port))


def test_ctrl_c_ends_a_program_in_mid_reply(weights):
    program = """
import asyncio
from tests.models.test_local import CAPITAL, local, request

async def main():
    async with local() as model:
        endless = {"max_tokens": 4000, "ignore_eos": True}
        await model.complete(request(CAPITAL, settings=endless, on_text=lambda text: print(".", flush=True)))

try:
    asyncio.run(main())
except KeyboardInterrupt:
    raise SystemExit(130)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            child.send_signal(signal.SIGINT)
            _, errors = child.communicate(timeout=60)
        finally:
            child.kill()
    assert (child.returncode, errors) == (130, b"")
