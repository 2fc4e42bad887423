"""OpenAI, Anthropic and Gemini on one loopback port: their batch APIs, their direct calls, and a bill.

    with BatchProvider(lambda call: "ANSWER: 1") as provider:
        table = Table(model="main", models={"main": provider.model("anthropic", deferred=True)}, ...)

The script gets a `Call`, and returns a string, a `Text` or a `Failure`. For a deferred call it may return `UNRUN`,
and the batch then expires without it. A batch is run, and paid for, as soon as it is created. Results come in reverse.
"""

import json
import re
import threading
import time
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import count
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from tests.support.openai_server import Body, Events, Failure, OpenAIServer, Text, _Handler
from tests.support.provider_formats import Call, anthropic_events, error_body, reply_body

UNRUN = object()
# Dollars for a million tokens of a direct call.
PRICE = {"input": 2.0, "output": 10.0}
MODELS = {
    "chat": "any",
    "responses": "openai-responses:gpt-6-luna",
    "anthropic": "anthropic:claude-sonnet-5-5",
    "gemini": "google:gemini-3.8-flash",
}
# Small, so that a search must turn the page.
_PAGE = 2


class Paid(NamedTuple):
    model: str
    # A hash of the prompt.
    prompt: int
    usd: float
    deferred: bool


@dataclass
class Batch:
    id: str
    protocol: str
    label: object
    input_file: str | None
    size: int
    created_at: float = field(default_factory=time.time)
    tokens: int = 0
    # completed, expired, cancelled or failed. It shows once the batch is neither held nor too young.
    end: str = "completed"
    error: dict | None = None
    # Each is an id, and a reply's JSON or a `Failure` or `UNRUN`.
    results: list = field(default_factory=list)
    files: dict | None = None


class BatchProvider(OpenAIServer):
    """Set these at any time.

    `is_holding`: no batch ends, unless it is cancelled. `seconds`: how long a batch takes.
    `queue_tokens`: how many input tokens may be queued. `failures`: errors with which OpenAI's next batches fail.
    `before` and `after`: called with an operation's name, such as "upload" or "create", before and after it takes
    effect. They may block, and may return a `Failure` or a `Hangup` to send instead.
    """

    def __init__(self, script):
        super().__init__(script)
        self.RequestHandlerClass = _Routes
        self.is_holding = False
        self.seconds = 0
        self.queue_tokens = None
        self.failures = []
        self.before = self.after = lambda operation: None
        self.paid = []
        self.batches = {}
        # By id, each with its name and its content.
        self.files = {}
        self.operations = []
        self.keys = set()
        self._numbers = count(1)
        self._lock = threading.RLock()

    def model(self, protocol="chat", **more):
        """An entry for a table's `[models]`."""
        return {
            "model": MODELS[protocol],
            "base_url": self.url if protocol != "gemini" else self.origin,
            "price": PRICE,
        } | more

    @property
    def bill(self):
        return sum(paid.usd for paid in self.paid)

    @property
    def paid_twice(self):
        """How many calls had the model and the prompt of an earlier one."""
        return len(self.paid) - len({(paid.model, paid.prompt) for paid in self.paid})

    @property
    def accepted(self):
        return [batch for batch in self.batches.values() if batch.end != "failed"]

    def answer(self, method, path, query, headers, content):
        for route, operation, handle in _ROUTES:
            if found := re.fullmatch(route, f"{method} {path}"):
                self.operations.append(operation)
                key = headers.get("x-api-key") or headers.get("x-goog-api-key") or headers.get("authorization", "")
                self.keys.add(key.removeprefix("Bearer "))
                answer = self.before(operation)
                if answer is None:
                    answer = handle(self, _Request(found.groups(), query, headers, content))
                    answer = self.after(operation) or answer
                return answer
        return Failure(404, "There is no such route.")

    # The work, which is the same for all three

    def run(self, call):
        """The reply to a call, which is now paid for."""
        reply = self.script(call)
        reply = Text(reply, usage=(len(call.prompt) // 4, len(reply) // 4 + 1)) if isinstance(reply, str) else reply
        if not isinstance(reply, Text):
            return reply
        read, written = reply.usage
        if call.max_tokens and written > call.max_tokens:
            written = call.max_tokens
            reply = replace(reply, text="", finish_reason="length", usage=(read, written))
        usd = (read * PRICE["input"] + written * PRICE["output"]) / 1e6 / (2 if call.deferred else 1)
        self.paid.append(Paid(call.model, hash(call.prompt), usd, call.deferred))
        return reply

    def start(self, protocol, prefix, label, input_file, calls):
        batch = Batch(f"{prefix}{next(self._numbers)}", protocol, label, input_file, len(calls))
        assert len({call_id for call_id, _ in calls}) == len(calls) > 0, "A batch needs calls, each with its own id."
        assert len({call.model for _, call in calls}) == 1, "A batch is for one model."
        batch.tokens = sum(len(call.prompt) // 4 for _, call in calls)
        with self._lock:
            queued = sum(other.tokens for other in self.batches.values() if not self.has_ended(other))
            if self.failures:
                batch.end = "failed"
                batch.error = self.failures.pop(0)
            elif self.queue_tokens and queued + batch.tokens > self.queue_tokens:
                batch.end = "failed"
                batch.error = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached.", "line": None}
            else:
                for call_id, call in calls:
                    reply = self.run(call)
                    batch.results.append((call_id, reply_body(call, reply) if isinstance(reply, Text) else reply))
                    batch.end = "expired" if reply is UNRUN else batch.end
                batch.results.reverse()
            if batch.end != "failed" or protocol in ("chat", "responses"):  # The other two refuse it at once.
                self.batches[batch.id] = batch
        return batch

    def has_ended(self, batch):
        is_due = not self.is_holding and time.time() >= batch.created_at + self.seconds
        return is_due or batch.files is not None or batch.end in ("cancelled", "failed")

    def cancel(self, batch):
        if not self.has_ended(batch):
            batch.end = "cancelled"

    def add_file(self, prefix, name, content):
        file_id = f"{prefix}{next(self._numbers)}"
        self.files[file_id] = name, content
        return file_id

    def lines_of(self, file_id):
        return [json.loads(line) for line in self.files[file_id][1].split(b"\n") if line]

    def page(self, protocols, after):
        """Batches, newest first, and whether there are more."""
        found = [batch for batch in reversed(list(self.batches.values())) if batch.protocol in protocols]
        start = [batch.id for batch in found].index(after) + 1 if after else 0
        return found[start : start + _PAGE], len(found) > start + _PAGE


class _Request(NamedTuple):
    parts: tuple
    query: dict
    headers: dict
    content: bytes

    @property
    def json(self):
        return json.loads(self.content)


def _jsonl(lines):
    return b"".join(json.dumps(line, ensure_ascii=False).encode() + b"\n" for line in lines)


def _about_batch(view, *, cancel=False):
    def handle(provider, request):
        if not (batch := provider.batches.get(request.parts[0])):
            return Failure(404, "There is no such batch.")
        if cancel:
            provider.cancel(batch)
        return Body(view(provider, batch))

    return handle


def _download(provider, request):
    file = provider.files.get(request.parts[0])
    return Body(file[1]) if file else Failure(404, "There is no such file.")


def _delete(provider, request):
    return Body({"deleted": True}) if provider.files.pop(request.parts[0], None) else Failure(404, "No such file.")


def _direct(protocol):
    def handle(provider, request):
        body = request.json
        call = Call(protocol, body.get("model") or request.parts[0], body, False)
        reply = provider.run(call)
        if isinstance(reply, Failure):
            return Body(error_body(protocol, reply), reply.status, reply.headers)
        if not isinstance(reply, Text):
            return reply
        whole = reply_body(call, reply)
        if protocol == "gemini" and request.parts[1] == "streamG":
            return Events([whole])
        if body.get("stream"):
            return Events(list(anthropic_events(whole))) if protocol == "anthropic" else reply.streamed()
        return Body(whole)

    return handle


# OpenAI


def _openai_upload(provider, request):
    boundary = b"--" + request.headers["content-type"].partition("boundary=")[2].encode()
    parts = dict(part.removesuffix(b"\r\n").split(b"\r\n\r\n", 1) for part in request.content.split(boundary)[1:-1])
    assert [value for head, value in parts.items() if b'name="purpose"' in head] == [b"batch"]
    ((head, content),) = (part for part in parts.items() if b'name="file"' in part[0])
    return Body({"id": provider.add_file("file-", re.search(rb'filename="(.*?)"', head)[1].decode(), content)})


def _openai_files(provider, request):
    return Body({"data": [{"id": file_id, "filename": name} for file_id, (name, _) in list(provider.files.items())]})


def _openai_create(provider, request):
    order = request.json
    lines = provider.lines_of(order["input_file_id"])
    assert {(line["method"], line["url"]) for line in lines} == {("POST", order["endpoint"])}
    protocol = {"/v1/chat/completions": "chat", "/v1/responses": "responses"}[order["endpoint"]]
    calls = [(line["custom_id"], Call(protocol, line["body"]["model"], line["body"], True)) for line in lines]
    batch = provider.start(protocol, "batch_", order.get("metadata"), order["input_file_id"], calls)
    return Body(_openai_about(batch) | {"status": "validating"})


def _openai_about(batch):
    return {
        "id": batch.id,
        "input_file_id": batch.input_file,
        "metadata": batch.label,
        "created_at": int(batch.created_at),
    }


def _openai_batch(provider, batch):
    if not provider.has_ended(batch):
        return _openai_about(batch) | {"status": "in_progress"}
    if batch.files is None:
        lines = {"output_file_id": [], "error_file_id": []}
        for place, (call_id, result) in enumerate(batch.results):
            line = {"custom_id": call_id, "response": None, "error": None}
            if isinstance(result, dict):
                lines["output_file_id"].append(line | {"response": {"status_code": 200, "body": result}})
            elif isinstance(result, Failure):
                response = {"status_code": result.status, "body": error_body("chat", result)}
                lines["error_file_id"].append(line | {"response": response})
            elif place % 2:  # The others get no line.
                lines["error_file_id"].append(line | {"error": {"code": "batch_expired", "message": "It expired."}})
        batch.files = {name: provider.add_file("file-", name, _jsonl(some)) for name, some in lines.items() if some}
    return _openai_about(batch) | batch.files | {"status": batch.end, "errors": batch.error and {"data": [batch.error]}}


def _openai_list(provider, request):
    found, has_more = provider.page(("chat", "responses"), request.query.get("after"))
    return Body({"data": [_openai_about(batch) for batch in found], "has_more": has_more})


# Anthropic


def _anthropic_create(provider, request):
    items = request.json["requests"]
    assert request.headers["anthropic-version"]
    assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", item["custom_id"]) for item in items)
    calls = [(item["custom_id"], Call("anthropic", item["params"]["model"], item["params"], True)) for item in items]
    batch = provider.start("anthropic", "msgbatch_", None, None, calls)
    if batch.error:
        return Body(error_body("anthropic", Failure(429, "Too many batch requests in the processing queue.")), 429)
    return Body(_anthropic_batch(provider, batch))


def _anthropic_batch(provider, batch):
    has_ended = provider.has_ended(batch)
    return {
        "id": batch.id,
        "processing_status": "ended" if has_ended else "in_progress",
        "request_counts": {"processing": 0 if has_ended else batch.size, "succeeded": batch.size if has_ended else 0},
        "created_at": datetime.fromtimestamp(batch.created_at, UTC).isoformat().replace("+00:00", "Z"),
        "results_url": f"{provider.url}/messages/batches/{batch.id}/results" if has_ended else None,
    }


def _anthropic_results(provider, request):
    def shown(result):
        if isinstance(result, Failure):
            return {"type": "errored", "error": error_body("anthropic", result)}
        return {"type": "expired"} if result is UNRUN else {"type": "succeeded", "message": result}

    results = provider.batches[request.parts[0]].results
    return Body(_jsonl({"custom_id": call_id, "result": shown(result)} for call_id, result in results))


def _anthropic_list(provider, request):
    found, has_more = provider.page(("anthropic",), request.query.get("after_id"))
    return Body({"data": [_anthropic_batch(provider, batch) for batch in found], "has_more": has_more})


# Gemini


def _gemini_begin_upload(provider, request):
    name = request.json["file"]["displayName"]
    return Body({}, headers={"x-goog-upload-url": f"{provider.origin}/upload/v1beta/sessions/{name}"})


def _gemini_upload(provider, request):
    name = provider.add_file("files/", request.parts[0], request.content)
    return Body({"file": {"name": name}}, headers={"x-goog-upload-status": "final"})


def _gemini_files(provider, request):
    return Body({"files": [{"name": one, "displayName": name} for one, (name, _) in list(provider.files.items())]})


def _gemini_create(provider, request):
    order = request.json["batch"]
    file = order["inputConfig"]["fileName"]
    calls = [(line["key"], Call("gemini", request.parts[0], line["request"], True)) for line in provider.lines_of(file)]
    batch = provider.start("gemini", "batches/", order["displayName"], file, calls)
    if batch.error:
        return Body({"error": {"code": 429, "message": "Resource exhausted.", "status": "RESOURCE_EXHAUSTED"}}, 429)
    return Body(_gemini_about(batch, "PENDING"))


def _gemini_about(batch, state, **more):
    return {"name": batch.id, "metadata": {"displayName": batch.label, "state": f"BATCH_STATE_{state}", **more}}


def _gemini_batch(provider, batch):
    if not provider.has_ended(batch):
        return _gemini_about(batch, "RUNNING")
    lines = [
        {"key": key} | (error_body("gemini", result) if isinstance(result, Failure) else {"response": result})
        for key, result in batch.results
        if result is not UNRUN
    ]
    if batch.files is None:
        batch.files = {"responsesFile": provider.add_file("files/", "results", _jsonl(lines))} if lines else {}
    return _gemini_about(batch, "SUCCEEDED" if batch.end == "completed" else batch.end.upper(), output=batch.files)


def _gemini_list(provider, request):
    found, has_more = provider.page(("gemini",), request.query.get("pageToken"))
    more = {"nextPageToken": found[-1].id} if has_more else {}
    return Body({"operations": [_gemini_about(batch, "RUNNING") for batch in found]} | more)


_ROUTES = [
    (r"POST /v1/chat/completions", "direct", _direct("chat")),
    (r"POST /v1/responses", "direct", _direct("responses")),
    (r"POST /v1/files", "upload", _openai_upload),
    (r"GET /v1/files", "list files", _openai_files),
    (r"GET /v1/files/([^/]+)/content", "download", _download),
    (r"DELETE /v1/files/([^/]+)", "delete", _delete),
    (r"POST /v1/batches", "create", _openai_create),
    (r"GET /v1/batches", "list", _openai_list),
    (r"GET /v1/batches/([^/]+)", "poll", _about_batch(_openai_batch)),
    (r"POST /v1/batches/([^/]+)/cancel", "cancel", _about_batch(_openai_batch, cancel=True)),
    (r"POST /v1/messages", "direct", _direct("anthropic")),
    (r"POST /v1/messages/batches", "create", _anthropic_create),
    (r"GET /v1/messages/batches", "list", _anthropic_list),
    (r"GET /v1/messages/batches/([^/]+)", "poll", _about_batch(_anthropic_batch)),
    (r"GET /v1/messages/batches/([^/]+)/results", "download", _anthropic_results),
    (r"POST /v1/messages/batches/([^/]+)/cancel", "cancel", _about_batch(_anthropic_batch, cancel=True)),
    (r"POST /v1beta/models/([^/]+):(g|streamG)enerateContent", "direct", _direct("gemini")),
    (r"POST /upload/v1beta/files", "begin upload", _gemini_begin_upload),
    (r"POST /upload/v1beta/sessions/([^/]+)", "upload", _gemini_upload),
    (r"GET /v1beta/files", "list files", _gemini_files),
    (r"GET /v1beta/(files/[^/]+):download", "download", _download),
    (r"DELETE /v1beta/(files/[^/]+)", "delete", _delete),
    (r"POST /v1beta/models/([^/]+):batchGenerateContent", "create", _gemini_create),
    (r"GET /v1beta/batches", "list", _gemini_list),
    (r"GET /v1beta/(batches/[^/]+)", "poll", _about_batch(_gemini_batch)),
    (r"POST /v1beta/(batches/[^/]+):cancel", "cancel", _about_batch(_gemini_batch, cancel=True)),
]


class _Routes(_Handler):
    def _answer(self):
        length = int(self.headers.get("content-length", 0))
        content = self.rfile.read(length)
        if len(content) < length:  # Its sender was killed.
            self.close_connection = True
            return
        url = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        self._send(self.server.answer(self.command, url.path, dict(parse_qsl(url.query)), headers, content), None)

    do_GET = do_POST = do_DELETE = _answer  # noqa: N815
