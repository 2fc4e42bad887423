"""The prompts that a table's MCP servers offer."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from roundtable.domain.errors import NotFoundError, RoundtableError, nearest
from roundtable.domain.flow import Definition
from roundtable.domain.offers import McpPrompt
from roundtable.tools.mcp.servers import McpServers, check_server
from roundtable.tools.protocol import InputNeededError, ToolError


def login_name(tenant_id: str, user_id: str) -> str:
    """Whose login a server's connection uses. Equal user ids in two tenants are two people."""
    return json.dumps([tenant_id, user_id])


async def list_prompts(servers: McpServers, table: Definition, user: str) -> list[McpPrompt]:
    prompts = []
    for name, config in table.mcp.items():
        check_server(name, config)
        with server_errors(name):
            prompts += await servers.prompts(name, config, user=user)
    return prompts


async def render_prompt(
    servers: McpServers, table: Definition, user: str, name: str, arguments: Mapping[str, str]
) -> str:
    """A prompt's text. `name` is "server.prompt", or just the prompt's name if only one server has it."""
    known = {f"{prompt.server}.{prompt.name}": prompt for prompt in await list_prompts(servers, table, user)}
    matches = [known[name]] if name in known else [prompt for prompt in known.values() if prompt.name == name]
    if len(matches) != 1:
        raise NotFoundError(f"The table's servers have no single prompt '{name}'. {nearest(name, known)}")
    (prompt,) = matches
    with server_errors(prompt.server):
        return await servers.render_prompt(prompt.server, table.mcp[prompt.server], prompt.name, arguments, user=user)


@contextmanager
def server_errors(server: str) -> Iterator[None]:
    """Raise a server's failures as Roundtable's. So too its questions, since outside a run no pause can open."""
    try:
        yield
    except InputNeededError:
        message = f"The MCP server {server} needs a login or other input. A run that uses it will ask for that."
        raise RoundtableError(message, code="tool_unavailable") from None
    except ToolError as error:
        raise RoundtableError(str(error), code="tool_unavailable") from None
