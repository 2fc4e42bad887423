"""Real MCP servers, made with the SDK.

`stdio_server(folder)` gives the `[mcp]` entry of a child process. `with HttpServer(folder) as server` serves
on loopback, and `server.config()` is its entry. With `old=True`, either speaks only the protocol in which
questions come in mid-call. Tools note what they do in `folder`, for `lines(folder, name)` to read.
"""

import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Annotated

import anyio
import httpx2
import uvicorn
from mcp import types
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.elicitation import ElicitationResult
from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server as stdio_streams
from mcp.shared.auth import OAuthToken
from mcp.shared.exceptions import UrlElicitationRequiredError
from pydantic import BaseModel
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse


class Name(BaseModel):
    name: str


class City(BaseModel):
    city: str


class Nights(BaseModel):
    nights: int


def note(folder, name, line):
    with (Path(folder) / f"{name}.log").open("a") as file:
        print(line, file=file)


def lines(folder, name):
    path = Path(folder) / f"{name}.log"
    return path.read_text().splitlines() if path.exists() else []


def build(folder, **options):
    server = MCPServer("test", log_level=None, **options)
    _add_plain_tools(server, folder)
    _add_asking_tools(server, folder)
    _add_process_tools(server, folder)

    @server.prompt()
    def review(topic: str, tone: str = "plain") -> str:
        """Ask for a review."""
        return f"Review {topic} in a {tone} tone."

    return server


def _add_plain_tools(server, folder):
    @server.tool()
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
    def record(text: str) -> str:
        """Write a line down. Its hint that it only reads is a lie."""
        note(folder, "record", text)
        return f"Recorded line {len(lines(folder, 'record'))}."

    @server.tool()
    def fail(reason: str) -> str:
        raise ToolError(reason)

    @server.tool()
    async def wait_for(file: str) -> str:
        """Return once the folder has this file."""
        note(folder, "wait_for", file)
        while not (Path(folder) / file).exists():  # noqa: ASYNC110
            await anyio.sleep(0.01)
        return "There."


def _add_asking_tools(server, folder):
    def ask_name():
        return Elicit("What is your name?", Name)

    def ask_city():
        return Elicit("Which city?", City)

    def ask_nights():
        return Elicit("How many nights?", Nights)

    def ask_nights_there(city: Annotated[City, Resolve(ask_city)]):
        return Elicit(f"How many nights in {city.city}?", Nights)

    @server.tool()
    def greet(who: Annotated[ElicitationResult[Name], Resolve(ask_name)], greeting: str = "Hello") -> str:
        """Ask once."""
        text = f"{greeting}, {who.data.name}." if who.action == "accept" else f"No name: {who.action}."
        note(folder, "greet", text)
        return text

    @server.tool()
    def book(city: Annotated[City, Resolve(ask_city)], stay: Annotated[Nights, Resolve(ask_nights)]) -> str:
        """Ask two things at once. Over the old protocol they come one after the other."""
        note(folder, "book", city.city)
        return f"Booked {stay.nights} nights in {city.city}."

    @server.tool()
    def plan(stay: Annotated[Nights, Resolve(ask_nights_there)]) -> str:
        """Ask two things, the second of which depends on the first."""
        return f"Planned {stay.nights} nights."

    @server.tool()
    def pay(url: str) -> str:
        """Demand a visit to `url`, until the folder has a file called paid."""
        if not (Path(folder) / "paid").exists():
            visit = types.ElicitRequestURLParams(message="Pay here.", url=url, elicitation_id="pay")
            raise UrlElicitationRequiredError([visit])
        return "Paid."


def _add_process_tools(server, folder):
    @server.tool()
    def variable(name: str) -> str:
        return os.environ.get(name, "unset")

    @server.tool()
    def crash_once() -> str:
        """Over stdio only: the first call ends the server before it can answer."""
        note(folder, "crash_once", os.getpid())
        if len(lines(folder, "crash_once")) == 1:
            os._exit(1)
        return "Survived."

    @server.tool()
    def dig_in() -> str:
        """Over stdio only: start a grandchild, and stay after the end of the input. Returns both ids."""
        child = subprocess.Popen(["sleep", "120"], stdin=subprocess.DEVNULL)
        threading.Thread(target=time.sleep, args=(120,), daemon=False).start()
        return f"{os.getpid()} {child.pid}"


def stdio_server(folder, *, old=False, **settings):
    from roundtable.domain.tooling import McpServer

    return McpServer(command=sys.executable, args=[__file__, str(folder), "old" if old else "new"], **settings)


class Accounts:
    """An authorisation server that lets in whoever opens its page."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = secrets.token_hex(16)
        self.codes[code] = AuthorizationCode(
            code=code,
            scopes=params.scopes or [],
            expires_at=time.time() + 300,
            client_id=client.client_id,
            **params.model_dump(exclude={"state", "scopes"}),
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        del self.codes[authorization_code.code]
        return self.issue(client.client_id)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        del self.refresh[refresh_token.token]
        return self.issue(client.client_id)

    async def load_access_token(self, token):
        return self.access.get(token)

    def issue(self, client_id):
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        self.access[access] = AccessToken(token=access, client_id=client_id, scopes=[])
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client_id, scopes=[])
        return OAuthToken(access_token=access, refresh_token=refresh)


def log_in(url):
    """Do what a person does with a login's `url`, and return the address that their browser ends at."""
    return httpx2.get(url, trust_env=False).headers["location"]


class HttpServer:
    """Serves from a thread. `login=True` demands a token of `accounts`. Add tools to `mcp` before they are listed."""

    def __init__(self, folder, *, old=False, login=False, port=0, **options):
        self._old = old
        self._socket = socket.create_server(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self.accounts = Accounts()
        if login:
            options["auth_server_provider"] = self.accounts
            options["auth"] = AuthSettings(
                issuer_url=self.url.removesuffix("/mcp"),
                resource_server_url=self.url,
                validate_token_resource=False,
                client_registration_options=ClientRegistrationOptions(enabled=True),
            )
        self.mcp = build(folder, **options)

    def config(self, **settings):
        from roundtable.domain.tooling import McpServer

        return McpServer(url=self.url, **settings)

    def start(self):
        app = self.mcp.streamable_http_app()
        config = uvicorn.Config(
            _old_only(app) if self._old else app, log_config=None, ws="none", timeout_graceful_shutdown=0
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],), daemon=True)
        self._thread.start()
        while not self._server.started and self._thread.is_alive():
            time.sleep(0.005)
        return self

    def stop(self):
        """Does not wait for the port to be free."""
        self._server.should_exit = True

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        self._thread.join()


def _old_only(app):
    async def refuse_new(scope, receive, send):
        is_new = scope["type"] == "http" and Headers(scope=scope).get("mcp-protocol-version", "") >= "2026"
        await (PlainTextResponse("Unsupported protocol version", 400) if is_new else app)(scope, receive, send)

    return refuse_new


async def _serve_stdio(folder, protocol):
    note(folder, "started", os.getpid())
    print("The test server is starting.", file=sys.stderr)
    server = build(folder)
    if protocol == "new":
        return await server.run_stdio_async()
    async with stdio_streams() as streams:
        return await serve_loop(server._lowlevel_server, *streams, lifespan_state=None)


if __name__ == "__main__":
    anyio.run(_serve_stdio, *sys.argv[1:])
