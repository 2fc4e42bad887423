"""What a run can be launched with: a server's tables and uploads, and the prompts of a table's MCP servers."""

from typing import Literal

from pydantic import BaseModel

from roundtable.domain.table import Mode


class SeatInfo(BaseModel):
    id: str
    description: str
    tools: list[str]


class TableInfo(BaseModel):
    """A table without its instructions, addresses and programs. `models` are the names that a launch may give."""

    name: str
    description: str
    mode: Mode
    # Released clients refuse any other value here, so a newer kind of vote shows only in `vote_kind`.
    vote: Literal["number"] | list[str] | None
    max_rounds: int
    seats: list[SeatInfo]
    model: str
    models: list[str]
    vote_kind: str | None = None
    # Set for a flow, which has no seats, and whose `mode` and `max_rounds` mean nothing.
    flow_version: int | None = None


class Upload(BaseModel):
    """A file to give to launches by its `id`. One that is not `readable` only adds its warning to their results."""

    id: str
    name: str
    readable: bool
    warnings: list[str]


class McpPromptArgument(BaseModel, frozen=True):
    name: str
    description: str = ""
    required: bool = False


class McpPrompt(BaseModel, frozen=True):
    """A template that its server fills in. `server` is the server's name in the table."""

    server: str
    name: str
    description: str = ""
    arguments: list[McpPromptArgument] = []
