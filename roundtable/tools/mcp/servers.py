"""The MCP servers that one Roundtable uses. The SDK loads when the first of them is needed."""

import asyncio
import os
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from roundtable.domain.errors import SetupError, missing_extra
from roundtable.domain.offers import McpPrompt
from roundtable.domain.tooling import McpServer
from roundtable.tools.mcp.environment import find_command
from roundtable.tools.protocol import Answers, Tool, ToolError

if TYPE_CHECKING:
    from roundtable.tools.mcp.client import ServerClient


def check_server(name: str, config: McpServer) -> None:
    """Raise `SetupError` if this process lacks something that the server needs. Start nothing."""
    server = f"The MCP server '{name}'"
    if not (find_spec("mcp") and find_spec("platformdirs")):
        raise missing_extra("mcp", server)
    if config.api_key_env and not os.environ.get(config.api_key_env, "").strip():
        raise SetupError(f"{server} needs a key. Set {config.api_key_env}.", code="missing_key")
    if unset := [variable for variable in config.pass_env if variable not in os.environ]:
        raise SetupError(f"{server} needs {' and '.join(unset)} to be set.", code="missing_key")
    if config.cwd and not config.cwd.is_dir():
        raise SetupError(f"{server} is to run in {config.cwd}, which is no folder.", code="unknown_tool")
    if config.command and not find_command(config):
        raise SetupError(
            f"{server} needs the program '{config.command}'. Install it, or give its path in `command`.",
            code="unknown_tool",
        )


class McpServers:
    """Connections that runs share. Any task may use them, and any may close them.

    Every request raises `ToolError` if the server fails, and `InputNeededError` if `user` must log in.
    `answers` are the latest answers to such a login.
    """

    def __init__(self) -> None:
        self._clients: dict[tuple[str, str, str | None], ServerClient] = {}
        self._loaded = False
        self._closed = False

    async def tools(
        self, name: str, config: McpServer, *, user: str, answers: Answers | None = None
    ) -> dict[str, Tool]:
        """The server's tools, by its own names for them. Every key of `config.risks` must be among them."""
        client = await self._client(name, config, user)
        from roundtable.tools.mcp.tool import list_tools

        return await list_tools(client, config, answers)

    async def prompts(
        self, name: str, config: McpServer, *, user: str, answers: Answers | None = None
    ) -> list[McpPrompt]:
        client = await self._client(name, config, user)
        from roundtable.tools.mcp.prompts import list_prompts

        return await list_prompts(client, answers)

    async def render_prompt(
        self,
        name: str,
        config: McpServer,
        prompt: str,
        arguments: Mapping[str, str],
        *,
        user: str,
        answers: Answers | None = None,
    ) -> str:
        """Fill in a prompt. Raises `NotFoundError` for an unknown one, and `InvalidInputError` for bad arguments."""
        client = await self._client(name, config, user)
        from roundtable.tools.mcp.prompts import render_prompt

        return await render_prompt(client, prompt, arguments, answers)

    async def aclose(self) -> None:
        self._closed = True
        await asyncio.gather(*(client.aclose() for client in self._clients.values()))

    async def _client(self, name: str, config: McpServer, user: str) -> "ServerClient":
        if not self._loaded:
            # The import takes a second, in which other runs would stand still.
            await asyncio.to_thread(import_module, "roundtable.tools.mcp.client")
            self._loaded = True
        from roundtable.tools.mcp.client import ServerClient

        if self._closed:
            raise ToolError(f"The connection to the MCP server '{name}' is closed.")
        # An address without a key may ask for a login at any time, so users never share a connection to it.
        owner = user if config.url and not config.api_key_env else None
        key = (name, config.model_dump_json(exclude={"risk", "risks"}), owner)
        if key not in self._clients:
            self._clients[key] = ServerClient(name, config, owner)
        return self._clients[key]
