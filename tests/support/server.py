"""A real server on loopback, in the test's own event loop, and callers for it."""

import json
from contextlib import AsyncExitStack, asynccontextmanager

import httpx2

from roundtable import Roundtable
from roundtable.server import create_app
from roundtable.server.serving import serving
from tests.support.databases import set_up
from tests.support.panel import until


class Server:
    """`options` are `create_app`'s. The model is called "main"."""

    def __init__(self, db, model, *tables, tools=None, approvals=True, flows=(), **options):
        self.rt = Roundtable(set_up(db), models={"main": model}, tools=tools, approvals=approvals, flows=flows)
        self.tables, self.options, self.port = tables, options, 0
        self._running, self._callers = AsyncExitStack(), AsyncExitStack()

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self._callers.aclose()
        await self.stop()

    async def start(self):
        """After `stop`, it is a new application on the same port."""
        self.app = create_app(self.rt, tables=self.tables, **self.options)
        self.url = await self._running.enter_async_context(serving(self.app, "127.0.0.1", self.port))
        self.port = httpx2.URL(self.url).port

    async def stop(self):
        await self._running.aclose()

    async def key(self, user="ada", **options):
        return (await self.rt.create_key(user, **options)).key

    async def caller(self, user="ada", **options):
        """`options` are `create_key`'s."""
        return self.with_key(await self.key(user, **options))

    def with_key(self, key):
        caller = Caller(base_url=self.url, headers={"Authorization": f"Bearer {key}"} if key else {}, **_PLAIN)
        self._callers.push_async_callback(caller.aclose)
        return caller


# Loading certificates for each client would take longer than most tests.
_PLAIN = {"verify": False, "trust_env": False, "timeout": 120}


class Caller(httpx2.AsyncClient):
    async def read(self, path, **params):
        return ok(await self.get(f"/v1/{path}", params=params))

    async def do(self, path, *, key=None, **body):
        return await self.post(f"/v1/{path}", json=body, headers={"Idempotency-Key": key} if key else {})

    async def launch(self, task="How many?", **body):
        return ok(await self.do("runs", task=task, **body), 202)

    async def settled(self, run):
        async def is_settled():
            now = await self.read(f"runs/{run['id']}")
            return now if now["status"] not in ("queued", "running") else None

        return await until(is_settled)

    async def run(self, task="How many?", **body):
        return await self.settled(await self.launch(task, **body))

    @asynccontextmanager
    async def watching(self, path, after=None):
        """Gives the `data` of each event, parsed, with the frame's id as "frame_id"."""
        headers = {} if after is None else {"Last-Event-ID": str(after)}
        async with self.stream("GET", f"/v1/{path}", headers=headers) as response:
            assert response.status_code == 200, await response.aread()
            yield _events(response)


async def _events(response):
    fields = {}
    async for line in response.aiter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
            continue
        if "data" in fields:
            yield json.loads(fields["data"]) | {"frame_id": fields.get("id")}
        fields = {}


async def up_to(events, kind):
    seen = []
    while not seen or seen[-1]["type"] != kind:
        seen.append(await anext(events))
    return seen


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def refusal(response):
    """The status and the code of a problem document."""
    assert response.headers["content-type"] == "application/problem+json", response.text
    problem = response.json()
    assert problem["status"] == response.status_code
    assert problem["detail"]
    return problem["status"], problem["code"]
