"""The connections under a hosted model: many at once, their reuse, TLS, and what a break leaves."""

import asyncio
import gzip
import json
import re
import ssl
import threading
from contextlib import aclosing, asynccontextmanager
from types import SimpleNamespace

import httpx2
import pytest

from roundtable.domain.table import ModelConfig
from roundtable.models import Message, ModelError
from roundtable.models.hosted.transport import use_aiohttp
from roundtable.models.protocol import LostError
from roundtable.models.providers import connect
from tests.models.test_hosted import ask, failure, request, whole_and_streamed
from tests.support.certificates import certificate_and_key
from tests.support.openai_server import Body, Events, OpenAIServer, Text, chunk, completion, in_turn
from tests.support.panel import until


@pytest.fixture
def server():
    with OpenAIServer() as server:
        yield server


@pytest.fixture
async def model(server):
    async with aclosing(connect(ModelConfig(model="m", base_url=server.url))) as model:
        yield model


async def test_more_than_a_hundred_calls_can_be_in_flight(server, model):
    all_here = threading.Barrier(110, timeout=60)
    server.script = lambda _: str(all_here.wait())
    replies = await asyncio.gather(*(model.complete(request()) for _ in range(110)))
    assert len({reply.text for reply in replies}) == 110


@pytest.fixture
def tls_server(tmp_path, monkeypatch):
    """The server of `ollama:` models, whose certificate nobody trusts yet."""
    server = OpenAIServer()
    server.certificate = tmp_path / "server.pem"
    server.certificate.write_bytes(certificate_and_key("localhost"))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(server.certificate)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    monkeypatch.setenv("OLLAMA_BASE_URL", f"https://localhost:{server.server_port}/v1")
    monkeypatch.setenv("no_proxy", "*")
    with server:
        yield server


def naming_its_connection(_):
    return Text(f"{threading.current_thread().name} has this connection.", delay=0.01)


async def test_a_connection_is_used_again_unless_its_call_was_cancelled(tls_server, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tls_server.certificate))
    tls_server.script = naming_its_connection
    async with aclosing(connect(ModelConfig(model="ollama:m"))) as model:
        first = await model.complete(request())
        for on_text in (None, len, None):
            assert (await model.complete(request(on_text=on_text))).text == first.text
        call = asyncio.create_task(model.complete(request(on_text=lambda _: call.cancel())))
        await asyncio.wait([call])
        assert call.cancelled()
        assert (await model.complete(request())).text != first.text


@pytest.mark.parametrize("in_one_piece", [False, True])
async def test_without_tls_a_stream_is_the_last_use_of_its_connection(server, model, in_one_piece):
    """llama.cpp closes it unannounced, so the next request could be lost."""
    server.script = naming_its_connection
    first = await model.complete(request())
    assert await model.complete(request()) == first
    if in_one_piece:
        events = f"data: {json.dumps(chunk({'content': 'Hello.'}, 'stop'))}\n\ndata: [DONE]\n\n"
        server.script = in_turn(Body(events.encode(), headers={"content-type": "text/event-stream"}))
    await model.complete(request(on_text=len))
    server.script = naming_its_connection
    assert await model.complete(request()) != first


async def test_a_compressed_reply_with_a_long_header_is_read(server):
    body = gzip.compress(json.dumps(completion({"role": "assistant", "content": "Vier."})).encode())
    server.script = in_turn(Body(body, headers={"content-encoding": "gzip", "x-trace": "t" * 20_000}))
    assert (await ask(server)).text == "Vier."


@whole_and_streamed
async def test_the_settings_give_headers_and_a_timeout(server, on_text):
    released = threading.Event()
    server.script = lambda _: str(released.wait())
    settings = {"timeout": 0.5, "extra_headers": {"x-team": "blue"}}
    error = await failure(server, request(settings=settings, on_text=on_text))
    released.set()
    assert (type(error), error.code, error.retryable) == (LostError, "model_error", True)
    assert [sent.headers["x-team"] for sent in server.requests] == ["blue"]


@asynccontextmanager
async def raw_server(converse):
    """A server that speaks whatever bytes `converse` writes, and keeps its connections until the end."""
    writers = []

    async def accept(reader, writer):
        writers.append(writer)
        await converse(reader, writer)

    async with await asyncio.start_server(accept, "127.0.0.1", 0) as server:
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1")
        finally:
            for writer in writers:
                writer.close()


async def test_the_timeout_ends_a_request_that_the_server_does_not_take():
    async def deaf(_, writer):
        writer.transport.pause_reading()

    async with raw_server(deaf) as server:
        error = await failure(server, request(Message("user", "x" * 14_000_000), settings={"timeout": 0.2}))
    assert (error.code, error.retryable) == ("model_error", True)


@whole_and_streamed
async def test_a_malformed_chunk_ends_the_call(on_text):
    has_head = asyncio.Event()

    async def breaking(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\n \r\n")
        await has_head.wait()
        writer.write(b"zz\r\nbroken")

    async with raw_server(breaking) as server:
        client = connect(ModelConfig(model="m", base_url=server.url))

        async def heard(_):
            has_head.set()

        client._endpoint.client.event_hooks["response"].append(heard)
        async with aclosing(client):
            with pytest.raises(ModelError, match="lost its connection") as raised:
                await client.complete(request(on_text=on_text))
    assert raised.value.retryable


@pytest.mark.parametrize("piece", [1, 10_000])
async def test_a_length_may_be_stated_twice_but_not_in_two_ways(piece):
    body = json.dumps(completion({"role": "assistant", "content": "Vier."})).encode()
    lengths = [len(body), len(body), len(body) * 10]

    async def repeating(reader, writer):
        while lengths:
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            lines = f"Content-Length: {len(body)}\r\nVia: proxy\r\ncontent-length: {lengths.pop(0)}"
            response = f"HTTP/1.1 200 OK\r\n{lines}\r\n\r\n".encode() + body
            for start in range(0, len(response), piece):
                if not writer.is_closing():
                    writer.write(response[start : start + piece])
                    await asyncio.sleep(0)

    async with raw_server(repeating) as server, aclosing(connect(ModelConfig(model="m", base_url=server.url))) as model:
        assert [(await model.complete(request())).text for _ in range(2)] == ["Vier.", "Vier."]
        with pytest.raises(ModelError, match="Content-Length"):
            await model.complete(request())


async def test_a_header_of_the_settings_replaces_ours_in_any_letter_case():
    heads = []

    async def noting(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode().lower())
        writer.write(b"HTTP/1.1 400 Bad\r\ncontent-length: 0\r\n\r\n")

    async with raw_server(noting) as server:
        await failure(server, request(settings={"extra_headers": {"Content-Type": "application/x-json"}}))
    assert re.findall(r"content-type: (\S+)", heads[0]) == ["application/x-json"]


async def test_a_login_in_a_providers_address_is_sent_as_a_header(server, monkeypatch):
    monkeypatch.setenv("OLLAMA_BASE_URL", server.url.replace("//", "//ann:secret@"))
    await ask(server, model="ollama:m", base_url=None)
    assert server.requests[0].headers["authorization"] == "Basic YW5uOnNlY3JldA=="


async def test_a_certificate_is_checked_against_those_that_the_environment_trusts(tls_server, monkeypatch):
    error = await failure(tls_server, model="ollama:m", base_url=None)
    assert (error.code, tls_server.requests) == ("model_unreachable", [])
    assert "certificate" in error.message
    monkeypatch.setenv("SSL_CERT_FILE", str(tls_server.certificate))
    assert (await ask(tls_server, model="ollama:m", base_url=None)).text == "Hello."


async def test_what_came_before_a_break_is_read_however_late(server):
    server.script = in_turn(Events(["first", "second"], cut=True))
    async with httpx2.AsyncClient(trust_env=False) as client:
        use_aiohttp(client)
        async with client.stream("POST", server.url, json={}) as response:

            async def is_broken():
                return response.stream._stream._response.content.exception()

            await until(is_broken)
            chunks = response.aiter_bytes()
            assert await anext(chunks) == b"data: first\n\ndata: second\n\n"
            with pytest.raises(httpx2.ReadError):
                await anext(chunks)
