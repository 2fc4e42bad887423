"""The MCP client, against real servers made with the SDK."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from mcp import types
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.prompts.base import AssistantMessage, UserMessage
from mcp.shared.exceptions import MCPError

from roundtable.domain.errors import InvalidInputError, NotFoundError, SetupError
from roundtable.domain.tooling import TOOL_NAME, McpServer
from roundtable.tools.mcp import connection, questions, routing
from roundtable.tools.mcp.servers import McpServers, check_server
from roundtable.tools.mcp.tool import tool_name
from roundtable.tools.protocol import (
    Answers,
    BadArgumentsError,
    InputAnswer,
    InputNeededError,
    Invocation,
    OutcomeUnknownError,
    ToolContext,
    ToolError,
)
from tests.support.mcp_server import City, HttpServer, Name, Nights, lines, log_in, note, stdio_server
from tests.support.processes import exit_code, spawn

both_protocols = pytest.mark.parametrize("old", [False, True], ids=["new", "old"])
DECLINE = object()


@pytest.fixture(autouse=True)
def logins(tmp_path, monkeypatch):
    monkeypatch.setenv("ROUNDTABLE_LOGINS", str(tmp_path / "logins"))
    return tmp_path / "logins"


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:

        def start(**options):
            server = HttpServer(tmp_path, **options).start()
            stack.callback(server.stop)
            return server

        yield start


@pytest.fixture
async def servers(serve):  # Asks for `serve`, so as to close before the servers do.
    servers = McpServers()
    yield servers
    await servers.aclose()


@pytest.fixture
def tools_of(servers):
    return lambda config, user="ann", answers=None: servers.tools("desk", config, user=user, answers=answers)


def invocation(answers=None):
    return Invocation(ToolContext(None, "run", "ann", "call"), sources=None, answers=answers)


async def run(tool, answers=None, /, **arguments):
    return await tool.run(arguments, invocation(answers))


async def paused(awaitable):
    with pytest.raises(InputNeededError) as caught:
        await awaitable
    return caught.value


def answer(pause, *values):
    """One value for each request: a form's data, text or DECLINE. The state passes through JSON."""

    def one(value):
        if value is DECLINE:
            return InputAnswer(False)
        return InputAnswer(True, text=value) if isinstance(value, str) else InputAnswer(True, data=value)

    by_id = {request.id: one(value) for request, value in zip(pause.requests, values, strict=True)}
    return Answers(by_id, json.loads(json.dumps(pause.state)))


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0.01)


def is_gone(pid):
    try:
        os.kill(int(pid), 0)
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()  # In a container, nothing may reap an orphan.
    except ProcessLookupError:
        return True
    except FileNotFoundError:
        return False


def replying(method, reply):
    """Options for a server that answers one method by hand."""

    async def intercept(ctx, call_next):
        return reply(ctx.params or {}) if ctx.method == method else await call_next(ctx)

    return {"middleware": [intercept], "old": True}


def form(message, schema=Name):
    params = types.ElicitRequestFormParams(message=message, requested_schema=schema.model_json_schema())
    return types.ElicitRequest(params=params)


class TestSetup:
    @pytest.mark.parametrize(
        ("settings", "code", "names"),
        [
            ({"url": "http://127.0.0.1/mcp", "api_key_env": "DESK_KEY"}, "missing_key", "DESK_KEY"),
            ({"command": sys.executable, "pass_env": ["DESK_KEY"]}, "missing_key", "DESK_KEY"),
            ({"command": "no-such-program"}, "unknown_tool", "no-such-program"),
            ({"command": sys.executable, "cwd": "no-such-folder"}, "unknown_tool", "no-such-folder"),
        ],
    )
    def test_what_is_missing_is_named(self, settings, code, names):
        with pytest.raises(SetupError, match=names) as caught:
            check_server("desk", McpServer(**settings))
        assert caught.value.code == code

    def test_a_program_is_found_from_its_own_folder_and_path(self, tmp_path):
        (tmp_path / "serve").touch(mode=0o700)
        check_server("desk", McpServer(command="./serve", cwd=tmp_path))
        check_server("desk", McpServer(command="serve", env={"PATH": str(tmp_path)}))
        with pytest.raises(SetupError):
            check_server("desk", McpServer(command="./serve"))

    def test_a_missing_extra_is_named(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "mcp", None)
        with pytest.raises(SetupError, match="'mcp' extra"):
            check_server("desk", McpServer(command=sys.executable))

    def test_checking_does_not_load_the_sdk(self):
        code = (
            "import sys; from roundtable.tools.mcp.servers import *;"
            "check_server('desk', McpServer(command=sys.executable)); McpServers(); assert 'mcp' not in sys.modules"
        )
        subprocess.run([sys.executable, "-c", code], check=True)


class TestTools:
    @both_protocols
    async def test_a_tool_is_described_checked_and_run(self, serve, tools_of, old, logins):
        add = (await tools_of(serve(old=old).config()))["add"]
        assert (add.spec.name, add.spec.description) == ("desk__add", "Add two numbers.")
        assert await add.check({"a": 1, "b": 2}, invocation()) is None
        with pytest.raises(BadArgumentsError, match="'b' is a required"):
            await add.check({"a": 1}, invocation())
        assert await run(add, a=1, b=2) == "3"
        assert not logins.exists()

    async def test_only_the_table_lowers_a_risk(self, serve, tools_of):
        server = serve()
        assert (await tools_of(server.config()))["record"].risk == "high"
        tools = await tools_of(server.config(risk="write", risks={"add": "read"}))
        assert (tools["record"].risk, tools["add"].risk) == ("write", "read")

    async def test_a_risk_for_a_tool_that_is_not_there_is_refused(self, serve, tools_of):
        with pytest.raises(ToolError, match=r"'desk__record'\. Did you mean 'record'\?"):
            await tools_of(serve().config(risk="read", risks={"add": "read", "desk__record": "high"}))

    async def test_an_error_result_is_a_tool_error(self, serve, tools_of):
        with pytest.raises(ToolError, match="no paper"):
            await run((await tools_of(serve().config()))["fail"], reason="no paper")

    def test_names_are_valid_and_distinct(self):
        pairs = [
            ("a", "b__c"),
            ("a__b", "c"),
            ("a_", "b"),
            ("a", "_b"),
            ("a", "x.y"),
            ("a", "x_y"),
            ("a", "x/y"),
        ]
        pairs += [("a", "读"), ("a", "写"), ("a", "n" * 99), ("a", "n" * 100), ("b", "x_y")]
        names = {tool_name(*pair) for pair in pairs}
        assert len(names) == len(pairs)
        assert all(re.fullmatch(TOOL_NAME, name) for name in names)
        assert tool_name("a", "x.y", names) not in names

    async def test_what_is_not_text_becomes_json_or_a_note(self, serve, tools_of):
        result = {
            "structuredContent": {"größe": 3},
            "content": [
                {"type": "image", "data": "AAAA", "mimeType": "image/png"},
                {"type": "resource", "resource": {"uri": "file:///a.bin", "blob": "AAAA"}},
                {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "Some\x00text"}},
                {"type": "resource_link", "name": "b", "uri": "file:///b"},
            ],
        }
        tools = await tools_of(serve(**replying("tools/call", lambda _: result)).config())
        assert (await run(tools["add"])).splitlines() == [
            '{"größe": 3}',
            "[image (image/png), not shown]",
            "[file file:///a.bin (binary), not shown]",
            "Some\ufffdtext",
            "[link to b: file:///b]",
        ]

    async def test_every_page_is_listed_once(self, serve, tools_of):
        asked = []

        def page(params):
            asked.append(number := int(params.get("cursor", 0)))
            more = {"nextCursor": str(number + 1)} if number < 2 else {}
            return {"tools": [{"name": f"t{number}", "inputSchema": {"type": "object"}}], **more}

        config = serve(**replying("tools/list", page)).config()
        assert list(await tools_of(config)) == list(await tools_of(config)) == ["t0", "t1", "t2"]
        assert asked == [0, 1, 2]

    @both_protocols
    async def test_an_empty_cursor_ends_a_list_only_in_the_old_protocol(self, serve, tools_of, old):
        def page(params):
            name, more = ("second", {}) if "cursor" in params else ("first", {"nextCursor": ""})
            newer = {} if old else {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
            return {"tools": [{"name": name, "inputSchema": {"type": "object"}}], **more, **newer}

        tools = await tools_of(serve(**replying("tools/list", page) | {"old": old}).config())
        assert list(tools) == (["first"] if old else ["first", "second"])

    async def test_a_list_without_end_is_given_up(self, serve, tools_of, monkeypatch):
        monkeypatch.setattr(connection, "MAX_PAGES", 3)
        server = serve(**replying("tools/list", lambda _: {"tools": [], "nextCursor": "again"}))
        with pytest.raises(ToolError, match="more than 3 pages"):
            await tools_of(server.config())

    @pytest.mark.parametrize("odd", [{"type": "text"}, {"$ref": "other.json"}, {"$ref": "#/properties/size"}])
    async def test_a_broken_schema_leaves_the_check_to_the_server(self, serve, tools_of, odd):
        listed = {"name": "odd", "inputSchema": {"type": "object", "properties": {"size": odd}}}
        tools = await tools_of(serve(**replying("tools/list", lambda _: {"tools": [listed]})).config())
        assert await tools["odd"].check({"size": 1}, invocation()) is None
        assert "size" in str(tools["odd"].spec)

    @pytest.mark.parametrize("word", ["anyOf", "oneOf", "allOf"])
    async def test_branches_at_the_top_of_a_schema_are_merged_but_still_checked(self, serve, tools_of, word):
        by_id = {"properties": {"id": {"type": "integer"}}, "required": ["id"]}
        by_name = {"properties": {"name": {"type": "string"}}, "required": ["name"]}
        schema = {"type": "object", word: [by_id, {"$ref": "#/$defs/by_name"}], "$defs": {"by_name": by_name}}
        listed = {"name": "find", "inputSchema": schema}
        tool = (await tools_of(serve(**replying("tools/list", lambda _: {"tools": [listed]})).config()))["find"]
        assert word not in tool.spec.parameters
        assert tool.spec.parameters["properties"] == by_id["properties"] | by_name["properties"]
        assert tool.spec.parameters.get("required") == (["id", "name"] if word == "allOf" else None)
        assert await tool.check({"id": 1, "name": "x"} if word == "allOf" else {"name": "x"}, invocation()) is None
        with pytest.raises(BadArgumentsError):
            await tool.check({}, invocation())


class TestPrompts:
    @both_protocols
    async def test_prompts_are_listed_and_rendered(self, serve, servers, old):
        config = serve(old=old).config()
        [prompt] = await servers.prompts("desk", config, user="ann")
        assert (prompt.server, prompt.name, prompt.description) == ("desk", "review", "Ask for a review.")
        assert [(one.name, one.required) for one in prompt.arguments] == [("topic", True), ("tone", False)]
        text = await servers.render_prompt("desk", config, "review", {"topic": "the plan"}, user="ann")
        assert text == "Review the plan in a plain tone."

    async def test_a_dialogue_keeps_its_roles(self, serve, servers):
        server = serve()
        server.mcp.prompt(name="chat")(lambda: [UserMessage("Hi"), AssistantMessage("Yes?")])
        text = await servers.render_prompt("desk", server.config(), "chat", {}, user="ann")
        assert text == "user: Hi\n\nassistant: Yes?"

    async def test_a_wrong_name_or_argument_is_refused(self, serve, servers):
        config = serve().config()
        for name, arguments, error, words in [
            ("reveiw", {}, NotFoundError, "Did you mean 'review'"),
            ("review", {}, InvalidInputError, "needs a value for topic"),
            ("review", {"topic": "a", "ton": "b"}, InvalidInputError, "Did you mean 'tone'"),
        ]:
            with pytest.raises(error, match=words):
                await servers.render_prompt("desk", config, name, arguments, user="ann")


async def dig_in_and_wait(folder):
    tools = await McpServers().tools("desk", stdio_server(folder), user="ann")
    note(folder, "pids", await run(tools["dig_in"]))
    await asyncio.Event().wait()


class TestConnections:
    async def test_one_child_serves_everyone_and_any_task_can_close_it(self, servers, tools_of, tmp_path):
        opener = asyncio.create_task(tools_of(stdio_server(tmp_path)))
        await until(lambda: lines(tmp_path, "started"))
        opener.cancel()
        listed = await asyncio.gather(*(tools_of(stdio_server(tmp_path), user) for user in "abc"))
        assert [await run(tools["add"], a=1, b=1) for tools in listed] == ["2"] * 3
        [pid] = lines(tmp_path, "started")
        await asyncio.create_task(servers.aclose())
        assert is_gone(pid)
        with pytest.raises(ToolError, match="closed"):
            await run(listed[0]["add"], a=1, b=1)

    async def test_a_child_gets_only_what_is_named_and_is_not_heard(self, tools_of, tmp_path, monkeypatch, capfd):
        given = {"DESK_REGION": "north-east", "DESK_TOKEN": "made-up-token", "OTHER": "private"}
        for name, value in given.items():
            monkeypatch.setenv(name, value)
        tools = await tools_of(stdio_server(tmp_path, env={"MODE": "x"}, pass_env=["DESK_REGION", "DESK_TOKEN"]))
        seen = [await run(tools["variable"], name=name) for name in ("MODE", *given)]
        assert seen == ["x", "north-east", "[secret]", "unset"]
        assert capfd.readouterr().err == ""

    async def test_a_failed_start_quotes_the_child_without_its_secrets(self, tools_of, monkeypatch):
        monkeypatch.setenv("DESK_DB", "made-up-password")
        code = "import os, sys; sys.exit('noise ' * 99999 + 'cannot open ' + os.environ['DESK_DB'])"
        with pytest.raises(ToolError, match=r"'desk' did not start.*cannot open \[secret\]$") as caught:
            await tools_of(McpServer(command=sys.executable, args=["-c", code], pass_env=["DESK_DB"]))
        assert len(str(caught.value)) < 1000

    async def test_a_child_that_crashes_at_the_new_handshake_gets_the_old_one(self, tools_of):
        code = """if True:
            import json, sys
            hello = json.loads(input())
            assert hello["method"] == "initialize"
            about = {"protocolVersion": "2024-11-05", "capabilities": {}, "serverInfo": {"name": "", "version": ""}}
            print(json.dumps({"jsonrpc": "2.0", "id": hello["id"], "result": about}), flush=True)
            sys.stdin.read()
        """
        assert await tools_of(McpServer(command=sys.executable, args=["-c", code])) == {}

    async def test_a_silent_child_is_given_up(self, tools_of, monkeypatch):
        monkeypatch.setattr(connection, "OPEN_SECONDS", 0.2)
        with pytest.raises(ToolError, match=r"no answer in 0\.2 seconds"):
            await tools_of(McpServer(command=sys.executable, args=["-c", "import sys; sys.stdin.read()"]))

    async def test_a_cancelled_call_leaves_the_connection_usable(self, tools_of, tmp_path):
        tools = await tools_of(stdio_server(tmp_path, old=True))
        waiting = asyncio.create_task(run(tools["wait_for"], file="never"))
        await until(lambda: lines(tmp_path, "wait_for"))
        waiting.cancel()
        assert await run(tools["add"], a=2, b=2) == "4"
        assert len(lines(tmp_path, "started")) == 1

    async def test_a_dead_child_is_replaced_before_a_call(self, tools_of, tmp_path):
        tools = await tools_of(stdio_server(tmp_path))
        os.kill(int(lines(tmp_path, "started")[0]), signal.SIGKILL)
        assert await run(tools["record"], text="once") == "Recorded line 1."

    @both_protocols
    async def test_an_http_server_may_go_and_come_back(self, tools_of, tmp_path, old, serve):
        with HttpServer(tmp_path, old=old) as first:
            tools = await tools_of(first.config())
        with pytest.raises(ToolError, match=f"cannot be reached at {first.url}"):
            await run(tools["record"], text="lost")
        with HttpServer(tmp_path, old=old, port=first.port):
            await run(tools["record"], text="second")
        serve(old=old, port=first.port)
        await run(tools["record"], text="third")
        assert lines(tmp_path, "record") == ["second", "third"]

    async def test_a_lost_change_is_not_sent_again(self, tools_of, tmp_path):
        tools = await tools_of(stdio_server(tmp_path, risk="write"))
        with pytest.raises(OutcomeUnknownError, match="outcome is unknown"):
            await run(tools["crash_once"])
        assert len(lines(tmp_path, "crash_once")) == 1

    async def test_a_lost_read_is_sent_again(self, tools_of, tmp_path):
        tools = await tools_of(stdio_server(tmp_path, risk="read"))
        assert await run(tools["crash_once"]) == "Survived."

    @pytest.mark.parametrize(("old", "risk"), [(False, "high"), (True, "read")])
    async def test_calls_overlap(self, serve, tools_of, tmp_path, old, risk):
        tools = await tools_of(serve(old=old).config(risk=risk))
        waiting = asyncio.create_task(run(tools["wait_for"], file="record.log"))
        await until(lambda: lines(tmp_path, "wait_for"))
        await run(tools["record"], text="go")
        assert await waiting == "There."

    async def test_closing_ends_a_stubborn_child_its_child_and_its_calls(self, servers, tools_of, tmp_path):
        tools = await tools_of(stdio_server(tmp_path))
        pids = (await run(tools["dig_in"])).split()
        waiting = asyncio.create_task(run(tools["wait_for"], file="never"))
        await until(lambda: lines(tmp_path, "wait_for"))
        await servers.aclose()
        with pytest.raises(OutcomeUnknownError, match="outcome is unknown"):
            await waiting
        await asyncio.wait_for(until(lambda: all(map(is_gone, pids))), 60)

    async def test_no_child_outlives_a_killed_owner(self, tmp_path):
        owner = spawn(dig_in_and_wait, tmp_path)
        await until(lambda: lines(tmp_path, "pids"))
        pids = lines(tmp_path, "pids")[0].split()
        assert not any(map(is_gone, pids))
        owner.kill()
        await asyncio.wait_for(until(lambda: all(map(is_gone, pids))), 60)


class TestQuestions:
    @both_protocols
    async def test_an_answer_reaches_a_server_started_anew(self, tools_of, tmp_path, old):
        earlier = McpServers()
        tools = await earlier.tools("desk", stdio_server(tmp_path, old=old), user="ann")
        pause = await paused(run(tools["plan"]))
        pause = await paused(run(tools["plan"], answer(pause, {"city": "Oslo"})))
        await earlier.aclose()
        [request] = pause.requests
        assert request.message.startswith("How many nights in Oslo?")
        assert request.schema["required"] == ["nights"]
        assert ("starts again" in request.message) == old
        tools = await tools_of(stdio_server(tmp_path, old=old))
        assert await run(tools["plan"], answer(pause, {"nights": 3})) == "Planned 3 nights."

    async def test_questions_asked_at_once_are_answered_by_id(self, serve, tools_of, tmp_path):
        book = (await tools_of(serve().config()))["book"]
        pause = await paused(run(book))
        pause.requests = pause.requests[::-1]
        assert await run(book, answer(pause, {"nights": 2}, {"city": "Rome"})) == "Booked 2 nights in Rome."
        assert lines(tmp_path, "book") == ["Rome"]

    @both_protocols
    async def test_the_server_hears_of_a_decline(self, serve, tools_of, tmp_path, old):
        greet = (await tools_of(serve(old=old).config()))["greet"]
        await run(greet, answer(await paused(run(greet)), DECLINE))
        assert lines(tmp_path, "greet") == ["No name: decline."]

    @both_protocols
    @pytest.mark.parametrize("risk", ["read", "high"])
    async def test_calls_that_ask_the_same_keep_their_own_answers(self, serve, tools_of, old, risk):
        greet = (await tools_of(serve(old=old).config(risk=risk)))["greet"]
        hi, hey = await asyncio.gather(paused(run(greet, greeting="Hi")), paused(run(greet, greeting="Hey")))
        assert ("starts again" in hi.requests[0].message) == (old and risk == "high")
        *greetings, _ = await asyncio.gather(
            run(greet, answer(hi, {"name": "Ann"}), greeting="Hi"),
            run(greet, answer(hey, {"name": "Bo"}), greeting="Hey"),
            paused(run(greet)),
        )
        assert greetings == ["Hi, Ann.", "Hey, Bo."]

    async def test_a_question_in_mid_call_does_not_pause_a_bystander(self, serve, tools_of, tmp_path):
        tools = await tools_of(serve(old=True).config(risk="read"))
        waiting = asyncio.create_task(run(tools["wait_for"], file="go"))
        await until(lambda: lines(tmp_path, "wait_for"))
        asking = asyncio.create_task(paused(run(tools["greet"])))
        await until(lambda: len(lines(tmp_path, "wait_for")) == 2)
        (tmp_path / "go").touch()
        assert await waiting == "There."
        assert (await asking).requests[0].message == "What is your name?"

    async def test_questions_in_mid_call_are_gathered(self, serve, tools_of, monkeypatch):
        monkeypatch.setattr(routing, "GATHER_SECONDS", 1)
        server = serve(old=True)

        @server.mcp.tool()
        async def trip(ctx: Context) -> str:
            city, stay = await asyncio.gather(ctx.elicit("City?", City), ctx.elicit("Nights?", Nights))
            return f"{city.data.city} {stay.data.nights}"

        tool = (await tools_of(server.config()))["trip"]
        pause = await paused(run(tool))
        pause.requests = sorted(pause.requests, key=lambda request: request.message)
        assert await run(tool, answer(pause, {"city": "Rome"}, {"nights": 2})) == "Rome 2"

    async def test_a_repeated_or_reworded_question_is_asked_anew(self, serve, tools_of):
        server, wording = serve(old=True), ["Guest?", "Guest?"]

        @server.mcp.tool()
        async def guests(ctx: Context) -> str:
            return " ".join([(await ctx.elicit(message, Name)).data.name for message in wording])

        tool = (await tools_of(server.config(risk="read")))["guests"]
        second = await paused(run(tool, answer(await paused(run(tool)), {"name": "Ann"})))
        assert await run(tool, answer(second, {"name": "Bo"})) == "Ann Bo"
        wording[1] = "Whom to throw out?"
        assert str(await paused(run(tool, answer(second, {"name": "Bo"})))) == "Whom to throw out?"

    async def test_a_tool_does_not_carry_on_when_its_call_is_ended(self, serve, tools_of, tmp_path):
        server = serve(old=True)

        @server.mcp.tool()
        async def eager(ctx: Context) -> str:
            try:
                name = (await ctx.elicit("Name?", Name)).data.name
            except MCPError:
                name = "nobody"
            note(tmp_path, "eager", name)
            return name

        tool = (await tools_of(server.config()))["eager"]
        await run(tool, answer(await paused(run(tool)), {"name": "Ann"}))
        assert lines(tmp_path, "eager") == ["Ann"]

    async def test_a_visit_is_a_pause_with_an_address(self, serve, tools_of):
        server = serve()

        @server.mcp.tool()
        def sign(ctx: Context) -> str | types.InputRequiredResult:
            if ctx.input_responses:
                return ctx.input_responses["visit"].action
            visit = types.ElicitRequestURLParams(message="Sign.", url="https://example.com/sign")
            return types.InputRequiredResult(input_requests={"visit": types.ElicitRequest(params=visit)})

        tool = (await tools_of(server.config()))["sign"]
        pause = await paused(run(tool))
        assert [(one.url, one.schema) for one in pause.requests] == [("https://example.com/sign", None)]
        assert await run(tool, answer(pause, None)) == "accept"

    async def test_a_demanded_visit_is_asked_for_until_it_is_made_or_declined(self, serve, tools_of, tmp_path):
        pay, url = (await tools_of(serve(old=True).config()))["pay"], "https://example.com/pay"
        pause = await paused(run(pay, url=url))
        for _ in range(2):
            pause = await paused(run(pay, answer(pause, None), url=url))
            assert [request.url for request in pause.requests] == [url]
        (tmp_path / "paid").touch()
        with pytest.raises(ToolError, match="declined"):
            await run(pay, answer(pause, DECLINE), url=url)
        assert await run(pay, answer(pause, None), url=url) == "Paid."

    @pytest.mark.parametrize("url", ["javascript:alert(1)", "file:///notes", "https://example.com/\x1b[2J"])
    async def test_only_web_addresses_are_shown(self, serve, tools_of, url):
        with pytest.raises(ToolError, match="not an http or https address"):
            await run((await tools_of(serve(old=True).config()))["pay"], url=url)

    async def test_a_tool_that_never_stops_asking_is_given_up(self, serve, tools_of):
        server = serve()

        @server.mcp.tool()
        def nag() -> str | types.InputRequiredResult:
            return types.InputRequiredResult(input_requests={"name": form("Name?")})

        tool, answers = (await tools_of(server.config()))["nag"], None
        for _ in range(questions.MAX_PAUSES):
            answers = answer(await paused(run(tool, answers)), {"name": "Ann"})
        with pytest.raises(ToolError, match="keeps asking"):
            await run(tool, answers)

    async def test_state_that_is_always_refused_is_tried_afresh_only_once(self, serve, tools_of, tmp_path):
        server = serve()

        @server.mcp.tool()
        def forget(ctx: Context) -> str | types.InputRequiredResult:
            if ctx.request_state:
                raise MCPError(types.INVALID_PARAMS, "Expired")
            note(tmp_path, "forget", "began")
            return types.InputRequiredResult(input_requests={"name": form("Name?")}, request_state="s")

        tool = (await tools_of(server.config()))["forget"]
        answers = answer(await paused(run(tool)), {"name": "Ann"})
        with pytest.raises(ToolError, match="Expired"):
            await run(tool, answers)
        assert len(lines(tmp_path, "forget")) == 2


async def finish_login(folder, config, answers):
    os.environ["ROUNDTABLE_LOGINS"] = str(folder)
    servers = McpServers()
    assert "add" in await servers.tools("desk", config, user="ann", answers=answers)
    await servers.aclose()


def logged_in(pause):
    return answer(pause, log_in(pause.requests[0].url))


class TestLogins:
    @both_protocols
    async def test_seats_share_one_login(self, serve, tools_of, old):
        config = serve(login=True, old=old).config()
        pauses = await asyncio.gather(*(paused(tools_of(config)) for _ in range(3)))
        [request] = {request for pause in pauses for request in pause.requests}
        assert request.needs_text
        assert "code_challenge=" in request.url
        answers = logged_in(pauses[0])
        for tools in await asyncio.gather(*(tools_of(config, answers=answers) for _ in range(3))):
            assert await run(tools["add"], a=1, b=2) == "3"
        assert "add" in await tools_of(config, answers=answer(pauses[0], DECLINE))

    async def test_a_login_ends_in_another_process_and_stays_private(self, serve, tools_of, logins):
        server = serve(login=True)
        pause = await paused(tools_of(server.config()))
        assert await exit_code(spawn(finish_login, logins, server.config(), logged_in(pause))) == 0
        tools = await tools_of(server.config())
        [file] = [path for path in logins.rglob("*") if path.is_file()]
        assert file.stat().st_mode & 0o777 == 0o600
        [token] = server.accounts.access
        with pytest.raises(ToolError, match=r"bad token \[secret\]"):
            await run(tools["fail"], reason=f"bad token {token}")

    async def test_a_login_may_take_days(self, serve, tools_of, monkeypatch):
        config, now = serve(login=True).config(), time.time
        pause = await paused(tools_of(config))
        monkeypatch.setattr(time, "time", lambda: now() + 7 * 24 * 3600)
        assert "add" in await tools_of(config, answers=logged_in(pause))

    async def test_a_login_is_no_use_to_another_user(self, serve, tools_of):
        config = serve(login=True).config()
        answers = logged_in(await paused(tools_of(config)))
        await paused(tools_of(config, "bo", answers))
        await tools_of(config, "ann", answers)
        await paused(tools_of(config, "bo", answers))

    @pytest.mark.parametrize(
        ("part", "wrong"),
        [("state=", "state=x"), ("code=", "code=x"), ("code=", "error="), (".+", "http://[")],
    )
    async def test_a_wrong_address_is_asked_for_again(self, serve, tools_of, part, wrong):
        server = serve(login=True)
        first = await paused(tools_of(server.config()))
        answers = answer(first, re.sub(part, wrong, log_in(first.requests[0].url)))
        again = await asyncio.gather(*(paused(tools_of(server.config(), answers=answers)) for _ in range(2)))
        assert again[0].requests == again[1].requests
        assert "wrong or used up" in str(again[0])
        assert not server.accounts.access
        assert "add" in await tools_of(server.config(), answers=logged_in(again[0]))

    async def test_a_declined_login_is_an_error(self, serve, tools_of):
        config = serve(login=True).config()
        with pytest.raises(ToolError, match="declined"):
            await tools_of(config, answers=answer(await paused(tools_of(config)), DECLINE))

    async def test_a_lapsed_token_is_refreshed(self, serve, tools_of):
        server = serve(login=True)
        tools = await tools_of(server.config(), answers=logged_in(await paused(tools_of(server.config()))))
        server.accounts.access.clear()
        assert await run(tools["record"], text="once") == "Recorded line 1."

    @both_protocols
    async def test_a_login_lost_in_mid_question_keeps_the_answer(self, serve, tools_of, old):
        server = serve(login=True, old=old)
        used = logged_in(await paused(tools_of(server.config())))
        greet = (await tools_of(server.config(), answers=used))["greet"]
        name = answer(await paused(run(greet)), {"name": "Ann"})
        server.accounts.access.clear()
        server.accounts.refresh.clear()
        login = await paused(run(greet, name))
        assert (await paused(tools_of(server.config(), answers=used))).requests[0].url == login.requests[0].url
        assert await run(greet, logged_in(login)) == "Hello, Ann."

    async def test_a_key_takes_the_place_of_a_login(self, serve, tools_of, monkeypatch):
        server = serve(login=True)
        monkeypatch.setenv("DESK_KEY", "made-up-and-wrong")
        with pytest.raises(ToolError, match="rejected the key in DESK_KEY"):
            await tools_of(server.config(api_key_env="DESK_KEY"))
        monkeypatch.setenv("DESK_KEY", server.accounts.issue("ours").access_token)
        assert "add" in await tools_of(server.config(api_key_env="DESK_KEY"))
