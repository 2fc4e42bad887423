"""Seats that a function or an A2A agent takes."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from roundtable import Roundtable, Table
from roundtable.domain.table import ModelConfig
from roundtable.testing import Reply
from tests.support.panel import Panel, refused, says

pytestmark = pytest.mark.databases("sqlite")


def seated(**seat):
    return Table(model="main", routing=False, vote="number", seats=[{"id": "guest", **seat}, {"id": "ann"}])


def priced():
    return Panel(ann=Reply(says(1), cost_usd=0.25), chair=Reply(says(1), cost_usd=0))


async def test_a_function_votes_and_is_not_asked_again_by_a_replay(open_rt):
    prompts = []

    async def guest(prompt):
        prompts.append(prompt)
        return says(1)

    rt = await open_rt(priced(), agents={"mine": guest})
    run = await rt.run(seated(agent="mine", instructions="Be brief."), "How many moons?")
    assert run.result.tally.positions == {"1": ["guest", "ann"]}
    assert run.usage.cost_usd is None
    assert (await rt.replay(run.id)).matches
    (prompt,) = prompts
    assert all(words in prompt for words in ("How many moons?", "Be brief.", "ANSWER"))


async def test_a_plain_function_may_report_its_cost(open_rt):
    rt = await open_rt(priced(), agents={"mine": lambda prompt: Reply(says(1), cost_usd=0.5)})
    assert (await rt.run(seated(agent="mine"), "How many?")).usage.cost_usd == 0.75


@pytest.mark.parametrize(("agent", "cause"), [(lambda _: 1 / 0, "ZeroDivisionError"), (lambda _: {}, "returned dict")])
async def test_an_agent_that_fails_is_absent(open_rt, agent, cause):
    run = await (await open_rt(Panel(), agents={"mine": agent})).run(seated(agent="mine"), "How many?")
    assert [(one.seat, cause in one.reason) for one in run.result.absent] == [("guest", True)]


async def test_what_is_lacking_is_named_before_anything_is_stored(open_rt, agent):
    rt = await open_rt(Panel(), agents={"mine": str})
    with refused("unknown_agent", "Did you mean 'mine'"):
        await rt.run(seated(agent="mien"), "How many?")
    with refused("unknown_price", "mine"):
        models = {"main": ModelConfig(price={"input": 1, "output": 1})}
        await rt.run(seated(agent="mine").model_copy(update={"models": models}), "How many?", max_cost_usd=1)
    with refused("missing_key", "NO_SUCH_KEY"):
        await rt.run(seated(a2a=agent.url, api_key_env="NO_SUCH_KEY"), "How many?")
    assert await rt.runs() == []
    with refused("invalid_input", "must be a function"):
        Roundtable(agents={"mine": "text"})


@pytest.mark.parametrize(
    "seat",
    [
        {"agent": "a", "model": "m"},
        {"agent": "a", "a2a": "https://example.com"},
        {"a2a": "https://example.com", "tools": ["t"]},
        {"a2a": "https://me:secret@example.com"},
        {"a2a": "https://example.com?key=secret"},
        {"api_key_env": "KEY"},
    ],
)
def test_a_seat_that_is_ambiguous_or_holds_a_secret_is_refused(seat):
    with refused("invalid_table"):
        seated(**seat)


class Agent(BaseHTTPRequestHandler):
    """An A2A agent that plays its server's `results`. At /moved it redirects."""

    def do_GET(self):
        interface = {"url": self.server.card_url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        self.answer({"name": "guest", "supportedInterfaces": [interface]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.messages.append(body["params"]["message"])
        self.answer({"jsonrpc": "2.0", "id": body["id"], "result": self.server.results.pop(0)})

    def answer(self, document):
        self.server.seen.append((self.path, self.headers["authorization"]))
        self.send_response(307 if self.path.startswith("/moved") else 200)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def agent():
    with ThreadingHTTPServer(("127.0.0.1", 0), Agent) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.card_url = f"{server.url}/rpc"
        server.seen, server.messages = [], []
        server.results = [{"message": {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": says(1)}]}}]
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def task(state, text):
    status = {"state": f"TASK_STATE_{state}", "message": {"messageId": "m", "parts": [{"text": text}]}}
    return {"task": {"id": "t1", "contextId": "c1", "status": status}}


async def test_only_the_named_key_is_sent_and_only_to_the_given_host(open_rt, agent, monkeypatch):
    monkeypatch.setenv("GUEST_KEY", "made-up")
    agent.card_url = f"https://localhost:{agent.server_port}/rpc"
    rt = await open_rt(priced())
    run = await rt.run(seated(a2a=agent.url, api_key_env="GUEST_KEY"), "How many?")
    assert (run.result.tally.positions, run.usage.cost_usd) == ({"1": ["guest", "ann"]}, None)
    assert agent.seen == [("/.well-known/agent-card.json", "Bearer made-up"), ("/rpc", "Bearer made-up")]
    assert "made-up" not in json.dumps(await rt.export_run(run.id))


async def test_a_redirect_is_not_followed(run_with, agent):
    run = await run_with(Panel(), seated(a2a=f"{agent.url}/moved"))
    assert "redirects" in run.result.absent[0].reason
    assert agent.seen == [("/moved/.well-known/agent-card.json", None)]


async def test_an_agent_that_asks_is_told_to_go_on(run_with, agent):
    agent.results = [task("INPUT_REQUIRED", "Which year?"), task("COMPLETED", says(1))]
    run = await run_with(Panel(), seated(a2a=agent.url))
    assert run.result.tally.positions == {"1": ["guest", "ann"]}
    assert agent.messages[1]["taskId"] == "t1"
    assert "Which year?" in run.result.warnings[0]


async def test_a_failed_task_is_an_absence(run_with, agent):
    agent.results = [task("FAILED", "Out of ink.")]
    assert "Out of ink." in (await run_with(Panel(), seated(a2a=agent.url))).result.absent[0].reason


async def test_functions_that_are_not_async_do_not_wait_for_each_others_threads(open_rt):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    both = threading.Barrier(2, timeout=20)

    def meet(_):
        both.wait()
        return says(1)

    seats = [{"id": seat, "agent": "meet"} for seat in ("ann", "bob")]
    rt = await open_rt(Panel(), agents={"meet": meet})
    run = await rt.run(Table(model="main", routing=False, vote="number", seats=seats), "How many?")
    assert run.result.tally.positions == {"1": ["ann", "bob"]}
