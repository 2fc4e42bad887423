"""A server's tool as one of ours."""

import json
import re
from collections.abc import Container, Iterator, Mapping
from typing import Any

from mcp import types

from roundtable.domain.errors import nearest
from roundtable.domain.schemas import check_schema, referenced, violations
from roundtable.domain.text import clean_json, clean_text, excerpt, fingerprint
from roundtable.domain.tooling import TOOL_NAME, McpServer, Risk
from roundtable.models.protocol import ToolSpec
from roundtable.tools.mcp.call import Call
from roundtable.tools.mcp.client import ServerClient
from roundtable.tools.mcp.connection import Connection
from roundtable.tools.protocol import Answers, BadArgumentsError, Invocation, Tool, ToolError

# Anthropic and OpenAI refuse a whole request if a tool has one of these at the top of its schema.
_COMBINATIONS = ("allOf", "anyOf", "oneOf")


class McpTool:
    def __init__(self, client: ServerClient, listed: types.Tool, name: str, risk: Risk) -> None:
        self._client = client
        self._own_name = listed.name
        self.risk = risk
        description, self._schema = _described(listed)
        self.spec = ToolSpec(name, description, _flattened(self._schema))

    async def check(self, arguments: Mapping[str, Any], call: Invocation) -> str | None:
        try:
            problems = violations(self._schema, dict(arguments))
        except Exception:  # Some faults of a schema show only in use. The server checks for itself.
            return None
        if problems:
            raise BadArgumentsError(f"Bad arguments. {'; '.join(problems)}.")
        return None

    async def run(self, arguments: Mapping[str, Any], call: Invocation) -> str:
        repeatable = self.risk == "read"
        result = await Call(self._client, self._own_name, arguments, call.answers, repeatable=repeatable).result()
        text = result_text(result)
        if result.is_error:
            raise ToolError(self._client.secrets.hide_all(text) or "The tool failed, and gave no reason.")
        return self._client.secrets.hide_keys(text)


async def list_tools(client: ServerClient, config: McpServer, answers: Answers | None) -> dict[str, Tool]:
    async def listing(connection: Connection) -> list[types.Tool]:
        return connection.tools

    tools: dict[str, Tool] = {}
    taken: set[str] = set()
    for listed in await client.send(listing, answers, repeatable=True):
        name = tool_name(client.name, listed.name, taken)
        taken.add(name)
        tools.setdefault(listed.name, McpTool(client, listed, name, config.risks.get(listed.name, config.risk)))
    # A mistyped key would leave its tool at the server's general risk, which may ask for no approval.
    if unknown := [f"'{key}'. {nearest(key, tools)}".strip() for key in config.risks if key not in tools]:
        raise ToolError(
            " ".join(f"{client.title} has a `risks` key that is none of its tools: {key}" for key in unknown)
        )
    return tools


def tool_name(server: str, tool: str, taken: Container[str] = ()) -> str:
    """`server__tool`. If that is no valid name, or could be another server's, it ends in a hash."""
    name = f"{server}__{tool}"
    is_plain = re.fullmatch(TOOL_NAME, name) and name.partition("__")[0] == server
    while not is_plain or name in taken:
        stem = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:55]
        name = f"{stem}_{fingerprint([server, name])[:8]}"
        is_plain = True
    return name


def _described(listed: types.Tool) -> tuple[str, dict[str, Any]]:
    """The description of a tool, and the schema of its arguments."""
    description = clean_text(listed.description or listed.title or "")
    try:
        schema = clean_json(listed.input_schema)
        check_schema(schema)
    except Exception:
        # A provider refuses a whole request for one bad schema, but a model can still make sense of it.
        description += f"\nIts arguments: {excerpt(json.dumps(listed.input_schema), 4000)}"
        schema = {"additionalProperties": True}
    if combined := {word: schema[word] for word in _COMBINATIONS if word in schema}:
        description += f"\nIts arguments must also fit: {excerpt(json.dumps(combined), 4000)}"
    return description.strip(), {"type": "object", "properties": {}, **schema}


def _flattened(schema: Mapping[str, Any]) -> dict[str, Any]:
    """The schema as one object with the properties of all its branches. It may allow more than the original."""
    if not any(word in schema for word in _COMBINATIONS):
        return dict(schema)
    flat = {word: value for word, value in schema.items() if word not in _COMBINATIONS}
    forms: dict[str, list[Any]] = {}
    required: list[str] = []
    for branch, always_applies in _branches(schema, schema, always_applies=True, seen=set()):
        for name, form in branch.get("properties", {}).items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
        if always_applies:
            required += [name for name in branch.get("required", ()) if name not in required]
    flat["properties"] = {name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in forms.items()}
    return flat | {"required": required} if required else flat


def _branches(
    node: Any, root: Mapping[str, Any], *, always_applies: bool, seen: set[int]
) -> Iterator[tuple[Mapping[str, Any], bool]]:
    """A schema, and all those that it combines or refers to at its top level."""
    if not isinstance(node, Mapping) or id(node) in seen:
        return
    seen.add(id(node))
    yield node, always_applies
    if "$ref" in node:
        yield from _branches(referenced(root, node["$ref"]), root, always_applies=always_applies, seen=seen)
    for word in _COMBINATIONS:
        for branch in node.get(word, ()):
            yield from _branches(branch, root, always_applies=always_applies and word == "allOf", seen=seen)


def result_text(result: types.CallToolResult) -> str:
    parts = [block_text(block) for block in result.content]
    has_text = any(isinstance(block, types.TextContent) and block.text for block in result.content)
    if not has_text and result.structured_content is not None:
        parts.insert(0, json.dumps(result.structured_content, ensure_ascii=False))
    return "\n".join(filter(None, parts))


def block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.ResourceLink():
            return f"[link to {block.name}: {block.uri}]"
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return resource.text
        case types.EmbeddedResource():
            return f"[file {block.resource.uri} ({block.resource.mime_type or 'binary'}), not shown]"
        case _:
            return f"[{block.type} ({block.mime_type}), not shown]"
