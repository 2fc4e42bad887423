"""The MCP server, through the official client, in the protocol with a handshake and in the one without."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from roundtable import Roundtable
from roundtable.doors.mcp.folders import allowed_path
from roundtable.models import ModelError
from tests.cli import apps
from tests.support.panel import ASK, DISPATCH, Gate, Panel, call, equipped, prompt, refused, says, table, until, using
from tests.support.server import ok

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
MODES = pytest.mark.parametrize("mode", ["legacy", "auto"])


@asynccontextmanager
async def connected(server, user="ada", **options):
    headers = {"Authorization": f"Bearer {await server.key(user)}"}
    async with (
        httpx2.AsyncClient(headers=headers, verify=False, trust_env=False, timeout=120) as http,
        Client(streamable_http_client(f"{server.url}/mcp", http_client=http), **options) as client,
    ):
        yield client


def answering(action, answer=None):
    async def respond(_, params):
        respond.messages.append(params.message)
        return types.ElicitResult(action=action, content=None if answer is None else {"answer": answer})

    respond.messages = []
    return respond


async def data_of(client, tool="panel", **arguments):
    result = await client.call_tool(tool, arguments or {"task": "How many?"})
    assert not result.is_error, result.content
    return result.structured_content


async def error_of(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


@MODES
async def test_a_table_is_a_tool_with_sources_progress_a_tally_and_citations(serve, mode):
    panel = Panel(cy=says(2), chair='One [notes.pdf: "Der Mond ist grün"] [big.txt: "Only one"].')
    server = await serve(panel, table(name="my panel", vote="number", max_rounds=1))
    upload = ok(await (await server.caller()).post("/v1/sources", files={"file": ("big.txt", b"Only one.")}), 201)
    heard = []

    async def hear(progress, total, message):
        heard.append((progress, message))

    async with connected(server, mode=mode) as client:
        tool = (await client.list_tools()).tools[0]
        assert (tool.name, tool.input_schema["required"]) == ("my_panel", ["task"])
        sources = [{"name": "notes.pdf", "text": "Der Mond ist grün."}]
        arguments = {"task": "Count.", "sources": sources, "files": [upload["id"]]}
        result = await client.call_tool("my_panel", arguments, progress_callback=hear)
    data = result.structured_content
    assert data["tally"]["positions"] == {"1": ["ann", "bob"], "2": ["cy"]}
    assert [(one["source"], one["verified"]) for one in data["citations"]] == [("notes.pdf", True), ("big.txt", True)]
    assert "Tally: 1: ann, bob" in result.content[0].text
    assert "ann has answered" in dict(heard).values()
    assert [number for number, _ in heard] == list(range(1, len(heard) + 1))


@MODES
@pytest.mark.parametrize(("action", "seen"), [("accept", "1999"), ("decline", "This year.")])
async def test_a_clarification_is_an_elicitation(serve, mode, action, seen):
    server = await serve(panel := Panel(manager=[ASK, DISPATCH]))
    respond = answering(action, "1999" if action == "accept" else None)
    async with connected(server, mode=mode, elicitation_callback=respond) as client:
        assert (await data_of(client))["status"] == "succeeded"
    assert [message.splitlines()[0] for message in respond.messages] == ["Which year?"]
    assert seen in prompt(panel.of("ann")[0])
    assert len(await server.rt.runs()) == 1


@pytest.mark.parametrize("respond", [None, answering("cancel"), answering("accept", " ")])
async def test_without_an_answer_the_question_comes_back_and_can_be_answered_after_a_restart(serve, respond):
    server = await serve(Panel(manager=[ASK, DISPATCH]))
    async with connected(server, elicitation_callback=respond) as client:
        asked = await data_of(client)
    question = {"question_id": asked["question"]["id"], "answer": "1999"}
    assert (asked["question"]["question"], question["question_id"] in asked["next"]) == ("Which year?", True)
    await server.stop()
    await server.start()
    async with connected(server, "bo") as stranger:
        assert "no" in await error_of(stranger, "roundtable_answer", **question)
        for tool in ("roundtable_result", "roundtable_cancel"):
            assert "Which" not in await error_of(stranger, tool, run_id=asked["run_id"])
        await error_of(stranger, "roundtable_result")
        await error_of(stranger, "panel", task="And?", session_id=asked["session_id"])
    async with connected(server) as client:
        for _ in range(2):
            done = await data_of(client, "roundtable_answer", **question)
            assert (done["run_id"], done["status"]) == (asked["run_id"], "succeeded")


async def test_a_person_may_approve_a_call_and_a_model_may_not(serve):
    panel = Panel(ann=using(call("write_file", path="a.txt", content="Hi")))
    server = await serve(panel, equipped("write_file", name="panel", write_policy="confirm_all"))
    async with connected(server) as client:
        asked = await data_of(client)
        refusal = await error_of(client, "roundtable_answer", question_id=asked["question"]["id"], answer="approve")
        assert "Only a person" in refusal
    async with connected(server, elicitation_callback=answering("accept", "approve")) as client:
        assert (await data_of(client, "roundtable_result", run_id=asked["run_id"]))["status"] == "succeeded"
    assert [file.path for file in (await server.rt.get(asked["run_id"])).result.artifacts] == ["a.txt"]


@MODES
async def test_a_client_that_gives_up_gets_the_result_without_paying_again(serve, mode):
    server = await serve(panel := Panel(ann=(gate := Gate())), table(name="panel", max_rounds=1))
    async with connected(server, mode=mode) as client:
        calling = asyncio.create_task(data_of(client))
        await gate.reached.wait()
        calling.cancel()

        async def has_noticed():
            return "missed" in server.app.state.service.doors.repeats.deliveries.values()

        await until(has_noticed)
        working = await data_of(client, "roundtable_result", wait_seconds=0)
        assert (working["status"], "roundtable_result" in working["next"]) == ("running", True)
        gate.opened.set()
        await server.rt.wait(working["run_id"])
        done = await data_of(client)
        assert (done["run_id"], done["status"], panel.calls["ann"]) == (working["run_id"], "succeeded", 1)
        assert (await data_of(client))["run_id"] != done["run_id"]


async def test_a_null_argument_is_one_that_was_left_out(serve):
    async with connected(await serve()) as client:
        assert (await data_of(client, task="Why?", sources=None, wait_seconds=None))["status"] == "succeeded"


async def test_a_run_can_be_cancelled(serve):
    async with connected(await serve(Panel(ann=Gate()))) as client:
        run_id = (await data_of(client, task="Why?", wait_seconds=0))["run_id"]
        assert (await data_of(client, "roundtable_cancel", run_id=run_id))["status"] == "cancelled"


async def test_bad_input_and_failures_get_the_protocols_errors(serve, tmp_path):
    server = await serve(Panel(manager=ModelError("Out of order.")))
    (tmp_path / "a.txt").write_text("On the server.")
    async with connected(server) as client:
        assert "task" in await error_of(client, "panel")
        assert "empty" in await error_of(client, "panel", task=" ")
        assert "tsak" in await error_of(client, "panel", task="Why?", tsak=1)
        assert "no upload" in await error_of(client, "panel", task="Why?", files=[str(tmp_path / "a.txt")])
        with pytest.raises(MCPError, match="Did you mean 'panel'"):
            await client.call_tool("pannel", {"task": "Why?"})
        assert await server.rt.runs() == []
        assert "Out of order" in await error_of(client, "panel", task="Why?")
    assert (await server.with_key(None).post("/mcp", json={})).status_code == 401


async def test_a_session_is_its_users_alone(serve):
    server = await serve()
    ada, bo = await server.caller("ada"), await server.caller("bo")
    headers = {"accept": "application/json, text/event-stream"}
    began = await ada.post(
        "/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}, headers=headers
    )
    headers["mcp-session-id"] = began.headers["mcp-session-id"]
    assert [(await who.delete("/mcp", headers=headers)).status_code for who in (bo, ada)] == [404, 200]


def test_a_path_must_be_inside_an_allowed_folder(tmp_path):
    project = tmp_path / "my project"
    project.mkdir()
    (project / "a.txt").touch()
    (tmp_path / "my project-private").touch()
    (project / "link").symlink_to(tmp_path / "my project-private")
    for name in ("a.txt", str(project / "a.txt"), (project / "a.txt").as_uri()):
        assert allowed_path(name, [tmp_path / "other", project]) == str(project / "a.txt")
    for name in ("../my project-private", str(tmp_path), "link", "https://example.com/a.txt", "a\0", ""):
        with refused("forbidden"):
            allowed_path(name, [project])
    with refused("forbidden", "--root"):
        allowed_path("a.txt", [])


@MODES
async def test_over_stdio_it_reads_the_clients_roots_and_the_named_folders_only(tmp_path, mode):
    for folder in ("project", "named", "private"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / f"{folder}.txt").write_text(f"All about the {folder} folder.")
    (tmp_path / "t.toml").write_text('model = "main"\nmax_rounds = 1\n[[seats]]\nid = "ann"')
    quotes = '[project.txt: "the project folder"] [named.txt: "the named folder"]'
    (tmp_path / "script.json").write_text(json.dumps({"manager": [ASK, DISPATCH], "chair": quotes}))
    words = ["-m", "roundtable", "mcp", "--table", "t.toml", "--root", "named", "--app", apps.FROM_FILE]
    program = StdioServerParameters(command=sys.executable, args=words, cwd=tmp_path, env=_with_our_code())

    async def roots(_):
        return types.ListRootsResult(roots=[types.Root(uri=(tmp_path / "project").as_uri())])

    options = {"mode": mode, "list_roots_callback": roots, "elicitation_callback": answering("accept", "1999")}
    async with Client(program, **options) as client:
        assert "may be read" in await error_of(client, "t", task="Why?", files=["../private/private.txt"])
        done = await data_of(client, "t", task="Why?", files=["project.txt", "named.txt"])
    assert [citation["verified"] for citation in done["citations"]] == [True, True]


async def test_a_signal_ends_it_though_stdin_stays_open_and_the_next_process_goes_on_with_the_run(tmp_path):
    (tmp_path / "t.toml").write_text('model = "main"\nrouting = false\nmax_rounds = 1\n[[seats]]\nid = "ann"')
    script = tmp_path / "script.json"
    script.write_text(json.dumps({"ann": says(1, "The first draft."), "chair": "...never"}))
    words = ["-m", "roundtable", "mcp", "--table", "t.toml", "--app", apps.FROM_FILE]
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(sys.executable, *words, cwd=tmp_path, env=_with_our_code(), **pipes)
    asked = {"name": "t", "arguments": {"task": "Why?"}, "_meta": {"progressToken": 1}}
    for number, (method, params) in enumerate([("initialize", HELLO), ("tools/call", asked)]):
        process.stdin.write(
            f"{json.dumps({'jsonrpc': '2.0', 'id': number, 'method': method, 'params': params})}\n".encode()
        )
    async for line in process.stdout:
        if b"ann has answered" in line:
            process.terminate()
    assert await process.wait() == 0
    script.write_text(json.dumps({"ann": says(2, "A second draft.")}))
    async with Client(
        StdioServerParameters(command=sys.executable, args=words, cwd=tmp_path, env=_with_our_code())
    ) as client:
        done = await data_of(client, "t", task="Why?")
    async with Roundtable(tmp_path / ".roundtable/roundtable.db") as rt:
        (run,) = await rt.runs()
    assert (run.id, run.result.drafts[0].text) == (done["run_id"], "The first draft.")


def _with_our_code():
    root = Path(__file__).parents[2]
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(root), str(root / "persistence")])}
