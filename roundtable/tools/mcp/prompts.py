"""Listing a server's prompts, and having it fill one in."""

from collections.abc import Mapping

import anyio
from mcp import types

from roundtable.domain.errors import InvalidInputError, NotFoundError, nearest
from roundtable.domain.offers import McpPrompt, McpPromptArgument
from roundtable.tools.mcp.client import ServerClient
from roundtable.tools.mcp.connection import Connection
from roundtable.tools.mcp.tool import block_text
from roundtable.tools.protocol import Answers, ToolError

RENDER_SECONDS = 60.0


async def list_prompts(client: ServerClient, answers: Answers | None) -> list[McpPrompt]:
    return [
        McpPrompt(
            server=client.name,
            name=prompt.name,
            description=prompt.description or "",
            arguments=[
                McpPromptArgument(name=one.name, description=one.description or "", required=bool(one.required))
                for one in prompt.arguments or ()
            ],
        )
        for prompt in await client.send(Connection.prompts, answers, repeatable=True)
    ]


async def render_prompt(client: ServerClient, name: str, arguments: Mapping[str, str], answers: Answers | None) -> str:
    prompts = {prompt.name: prompt for prompt in await list_prompts(client, answers)}
    if name not in prompts:
        raise NotFoundError(f"{client.title} has no prompt '{name}'. {nearest(name, prompts)}".strip())
    _check_arguments(prompts[name], arguments)
    asks = ToolError(f"The prompt '{name}' asks for input beyond its arguments, which only tools may do.")

    def refuse(question: types.ElicitRequestParams) -> None:
        raise asks

    async def get(connection: Connection) -> types.GetPromptResult | types.InputRequiredResult:
        call.is_sent = True
        with anyio.fail_after(RENDER_SECONDS):
            return await connection.session.get_prompt(name, dict(arguments), allow_input_required=True)

    async with client.router.receiving(refuse, alone=True) as call:
        result = await client.send(get, answers, repeatable=True)
    if isinstance(result, types.InputRequiredResult):
        raise asks
    # Who says what matters only in a prompt that is a dialogue.
    is_dialogue = any(message.role != "user" for message in result.messages)
    parts = ((f"{message.role}: " if is_dialogue else "") + block_text(message.content) for message in result.messages)
    return client.secrets.hide_keys("\n\n".join(parts))


def _check_arguments(prompt: McpPrompt, given: Mapping[str, str]) -> None:
    known = [argument.name for argument in prompt.arguments]
    for name in given:
        if name not in known:
            message = f"The prompt '{prompt.name}' has no argument '{name}'. {nearest(name, known)}"
            raise InvalidInputError(message.strip())
    if missing := [one.name for one in prompt.arguments if one.required and one.name not in given]:
        raise InvalidInputError(f"The prompt '{prompt.name}' needs a value for {' and '.join(missing)}.")
