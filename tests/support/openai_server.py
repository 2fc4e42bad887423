"""A scripted model server: real HTTP on a free loopback port.

    with OpenAIServer(lambda request: Text(f"You said: {request.prompt}")) as server:
        config = ModelConfig(model="any", base_url=server.url)

The script runs on the request's own thread, so it may block to hold a call open. It returns a string,
`Text`, `Failure`, `Body`, `Events` or `Hangup`. The last three also serve to imitate other providers.
"""

import json
import re
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ssl import SSLError
from typing import Any

DONE = "[DONE]"


@dataclass(frozen=True)
class Request:
    path: str
    headers: dict[str, str]  # Names are in lower case.
    body: dict[str, Any]

    @property
    def streamed(self):
        return bool(self.body.get("stream"))

    @property
    def prompt(self):
        """The text of all messages."""
        contents = (message.get("content") or "" for message in self.body["messages"])
        return "\n\n".join(it if isinstance(it, str) else it[-1]["text"] for it in contents)  # Pictures come first.


@dataclass(frozen=True)
class Body:
    """A whole response: bytes as they are, anything else as JSON."""

    content: Any
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Events:
    """Server-sent events, each a dict or a raw string. `cut` drops the connection after the last one."""

    events: Sequence[Any]
    delay: float = 0
    cut: bool = False


@dataclass(frozen=True)
class Hangup:
    """Close the connection without a response."""


@dataclass(frozen=True)
class Failure:
    """An HTTP error in OpenAI's form."""

    status: int
    message: str = "It failed."
    code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Text:
    """A reply: whole, or word by word with `delay` seconds between, as the request asks."""

    text: str = ""
    tool_calls: Sequence[tuple[str, Any]] = ()  # Name and arguments.
    finish_reason: str | None = None
    usage: tuple[int, int] | None = (10, 5)
    delay: float = 0

    def whole(self):
        message = {"role": "assistant", "content": self.text}
        if self.tool_calls:
            message["tool_calls"] = self._calls()
        return Body(completion(message, self._finish_reason(), usage=self._usage()))

    def streamed(self):
        events = [chunk({"content": word}) for word in re.findall(r"\s*\S+|\s+", self.text)]
        events += [chunk({"tool_calls": [{"index": i, **call}]}) for i, call in enumerate(self._calls())]
        events.append(chunk({}, self._finish_reason()))
        if self.usage:
            events.append(chunk({}, choices=[], usage=self._usage()))
        return Events([*events, DONE], self.delay)

    def _calls(self):
        return [
            {"id": f"call_{i}", "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
            for i, (name, args) in enumerate(self.tool_calls)
        ]

    def _finish_reason(self):
        return self.finish_reason or ("tool_calls" if self.tool_calls else "stop")

    def _usage(self):
        if self.usage is None:
            return None
        read, written = self.usage
        return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def completion(message, finish_reason="stop", **fields):
    """The JSON of a whole chat completion."""
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return {"id": "r1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]} | fields


def chunk(delta, finish_reason=None, **fields):
    """The JSON of one piece of a streamed chat completion."""
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return completion(None, object="chat.completion.chunk", choices=[choice]) | fields


def in_turn(*answers):
    """A script that gives these answers in order, and then repeats the last."""
    remaining = iter(answers)
    return lambda request: next(remaining, answers[-1])


class OpenAIServer(ThreadingHTTPServer):
    """`url` is the `base_url`, `requests` is what came, and `script` may be replaced at any time."""

    request_queue_size = 256

    def __init__(self, script=lambda request: "Hello."):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.requests = []
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError, SSLError):  # Tests cancel and kill their clients.
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        request = Request(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        self.server.requests.append(request)
        self._send(self.server.script(request), request)

    def _send(self, answer, request):
        match answer:
            case str():
                self._send(Text(answer), request)
            case Text():
                self._send(answer.streamed() if request.streamed else answer.whole(), request)
            case Failure(status, message, code, headers):
                self._send_body(Body({"error": {"message": message, "code": code}}, status, headers))
            case Body():
                self._send_body(answer)
            case Events():
                self._send_events(answer)
            case Hangup():
                self.close_connection = True
            case _:
                raise TypeError(f"A script cannot return {answer!r}")

    def _send_body(self, body):
        data = body.content if isinstance(body.content, bytes) else json.dumps(body.content).encode()
        headers = {"content-type": "application/json", "content-length": str(len(data))}
        self._start(body.status, {**headers, **body.headers})
        self.wfile.write(data)

    def _send_events(self, stream):
        self._start(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for event in stream.events:
            name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
            data = f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
            time.sleep(stream.delay)
        if stream.cut:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *args):
        pass
