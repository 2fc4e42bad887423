"""From the names in a seat's `tools` to the tools of this process."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from roundtable.domain.errors import InvalidInputError, SetupError, how_to_give, nearest
from roundtable.domain.table import Seat, Table, outside_agent_of
from roundtable.tools.asking import request_clarification
from roundtable.tools.function import FunctionTool
from roundtable.tools.mcp.servers import McpServers, check_server
from roundtable.tools.protocol import Tool, ToolError
from roundtable.tools.sources.tools import SOURCE_TOOLS
from roundtable.tools.web.tools import WEB_TOOLS, can_search, check_search
from roundtable.tools.workspace.tools import WORKSPACE_TOOLS

GivenTools = Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]]


def _by_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    return {tool.spec.name: tool for tool in tools}


_SOURCES = _by_name(SOURCE_TOOLS)
_WEB = _by_name(WEB_TOOLS)
_WORKSPACE = _by_name(WORKSPACE_TOOLS)
_BUILT_IN = _SOURCES | _WEB | _WORKSPACE | _by_name([request_clarification])


@dataclass(frozen=True, slots=True)
class RunFeatures:
    """What a run brings, and so which built-in tools make sense in it."""

    sources: bool = False
    workspace: bool = False
    expects_files: bool = False
    code: bool = False
    listed_commands_only: bool = False


@dataclass(slots=True)
class SeatTools:
    """One seat's tools. A server's are known only once it is connected, so `mcp` has their names."""

    tools: dict[str, Tool] = field(default_factory=dict)
    # For each server, the tools wanted. None stands for all of them.
    mcp: dict[str, list[str | None]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        """The names as a table writes them."""
        served = (f"{server}.{tool}" if tool else server for server, wanted in self.mcp.items() for tool in wanted)
        return [*self.tools, *served]


class ToolRegistry:
    def __init__(self, given: GivenTools) -> None:
        self.servers = McpServers()
        self.given: dict[str, Tool] = {}
        if not isinstance(given, Iterable):
            raise InvalidInputError("tools must be a list of functions, or a dict of them by name.")
        named = given.items() if isinstance(given, Mapping) else ((None, fn) for fn in given)
        for name, fn in named:
            tool = _as_tool(fn, name)
            if self.given.setdefault(tool.spec.name, tool) is not tool:
                raise InvalidInputError(f"Two tools have the name '{tool.spec.name}'.")

    def for_seat(self, table: Table, seat: Seat, features: RunFeatures) -> SeatTools:
        """The seat's tools, without those that the run cannot use. Raises `SetupError` if this process lacks one."""
        found = SeatTools()
        for name in tool_names(table, seat, features):
            server, _, tool = name.partition(".")
            if name in self.given:
                found.tools[name] = self.given[name]
            elif server in table.mcp:
                check_server(server, table.mcp[server])
                found.mcp.setdefault(server, []).append(tool or None)
            elif name not in _BUILT_IN:
                advice = nearest(name, [*self.given, *_BUILT_IN, *table.mcp])
                message = f"The seat {seat.id} has the tool '{name}', which was not given to this Roundtable."
                raise SetupError(f"{message} {advice} {how_to_give('tools')}", code="unknown_tool")
            elif _usable(name, table, features, found.warnings):
                found.tools[name] = _BUILT_IN[name]
        return found


def select_mcp_tools(server: str, served: Mapping[str, Tool], wanted: Sequence[str | None]) -> dict[str, Tool]:
    """The wanted tools of a server, by the names that the model uses."""
    for name in filter(None, wanted):
        if name not in served:
            raise ToolError(f"The MCP server {server} has no tool '{name}'. {nearest(name, served)}")
    return _by_name(tool for name, tool in served.items() if name in wanted or None in wanted)


def tool_names(table: Table, seat: Seat, features: RunFeatures) -> list[str]:
    """The names of the seat's tools. With a workspace, file tools are added if the table gives none to any seat."""
    has_own_tools = seat.table or outside_agent_of(seat)
    if not features.workspace or has_own_tools or any(name in _WORKSPACE for s in table.seats for name in s.tools):
        return seat.tools
    added = ["list_files", "read_file"]
    if features.code or features.expects_files:
        added.append("write_file")
    if features.code and not features.listed_commands_only:
        added.append("run_command")
    return [*seat.tools, *added]


def _usable(name: str, table: Table, features: RunFeatures, warnings: list[str]) -> bool:
    if name in _WORKSPACE and not features.workspace:
        warnings.append("The file and command tools were left out, since the run has no workspace.")
        return False
    if name == "web_search":
        if not can_search(table.web):
            if not features.sources:
                warnings.append("web_search was left out, since no search service is set in [web].")
            return False
        check_search(table.web)
    return True


def _as_tool(fn: Callable[..., Any], name: str | None) -> Tool:
    if not isinstance(fn, FunctionTool):
        return FunctionTool(fn, "high", name)
    return fn if name in (None, fn.spec.name) else FunctionTool(fn.__wrapped__, fn.risk, name)
