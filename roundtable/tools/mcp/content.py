"""What a server returns, as text for a model."""

import json

from mcp import types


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
