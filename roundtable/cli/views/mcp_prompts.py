"""The prompts that a table's MCP servers offer."""

from collections.abc import Iterable, Iterator

from rich.console import RenderableType

from roundtable.cli.text import styled
from roundtable.domain.mcp_prompts import McpPrompt


def prompt_list(prompts: Iterable[McpPrompt]) -> Iterator[RenderableType]:
    for prompt in prompts:
        yield styled((f"{prompt.server}.{prompt.name}", "bold cyan"), _about(prompt.description))
        for argument in prompt.arguments:
            need = "" if argument.required else " (optional)"
            yield styled(f"  {argument.name}", (need, "dim"), _about(argument.description))


def _about(description: str) -> str:
    return f": {' '.join(description.split())}" if description.strip() else ""
