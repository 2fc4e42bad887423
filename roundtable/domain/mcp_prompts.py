"""The prompts that a table's MCP servers offer."""

from pydantic import BaseModel, ConfigDict


class McpPromptArgument(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    description: str = ""
    required: bool = False


class McpPrompt(BaseModel):
    """A template that its server fills in. `server` is the server's name in the table."""

    model_config = ConfigDict(frozen=True)

    server: str
    name: str
    description: str = ""
    arguments: list[McpPromptArgument] = []
