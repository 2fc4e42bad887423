"""The parts of a table that say what seats may do: policies, the web, MCP servers and the code program."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from roundtable.domain.fields import Address, Name, Part, Seconds, Text, VariableName

Risk = Literal["read", "write", "high"]
WritePolicy = Literal["read_only", "confirm_all", "confirm_high_risk", "allow"]

# What every provider accepts as a tool's name.
TOOL_NAME = r"[A-Za-z0-9_-]{1,64}"

ServerName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,31}$")]


class WebConfig(Part):
    """`[web]`: how `web_search` searches, and which private addresses `fetch_url` may reach."""

    search: Literal["searxng", "brave", "tavily"] | None = None
    search_url: Address | None = None
    api_key_env: VariableName | None = None
    # Host names, addresses and networks such as "10.0.0.0/8".
    allow_hosts: list[Name] = []

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.search == "searxng" and not self.search_url:
            raise ValueError("searxng needs search_url, the address of your instance")
        if self.search is None and (self.search_url or self.api_key_env):
            raise ValueError('say which service this is for, as in search = "searxng"')
        return self


class McpServer(Part):
    """One entry of `[mcp]`: a program to start, or an address."""

    command: Name | None = None
    args: list[Text] = []
    cwd: Path | None = None
    env: dict[VariableName, Text] = {}
    pass_env: list[VariableName] = []
    url: Address | None = None
    api_key_env: VariableName | None = None
    # The risk of its tools, and of those among them that differ.
    risk: Risk = "high"
    risks: dict[Name, Risk] = {}

    @field_validator("env")
    @classmethod
    def _no_secrets(cls, value: dict[str, str]) -> dict[str, str]:
        for name in value:
            if re.search(r"(?:^|_)(?:API_?KEY|KEY|TOKEN|SECRET|PASSWORD)$", name.upper()):
                raise ValueError(f"'{name}' would store a secret; list it in pass_env")
        return value

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        if self.url and (self.args or self.cwd or self.env or self.pass_env):
            raise ValueError("args, cwd, env and pass_env go with command, not with url")
        if self.command and self.api_key_env:
            raise ValueError("api_key_env goes with url; a command gets its keys through pass_env")
        return self


class CodeProgram(Part):
    """`[code]`: an outside program that takes code tasks. It reads the task on its standard input."""

    command: list[Text] = Field(min_length=1)
    pass_env: list[VariableName] = []
    timeout_seconds: Seconds = 3600
    # The table's, unless it is set here.
    write_policy: WritePolicy | None = None
