"""A seat's tools for one turn, with those of its MCP servers, which may first need a login."""

from itertools import count

from roundtable.domain.text import fingerprint
from roundtable.runtime import questions
from roundtable.runtime.mcp_prompts import login_name
from roundtable.runtime.table.context import TableContext
from roundtable.tools.protocol import Answers, InputNeededError, Tool
from roundtable.tools.registry import select_mcp_tools
from roundtable.workflow.turns import PausedError


async def seat_tools(context: TableContext, seat: str, warnings: list[str]) -> dict[str, Tool]:
    """The tools by the names that the model uses. Raises `ToolError` if a server cannot serve."""
    own = context.resolved.tools[seat]
    tools = dict(own.tools)
    warnings += own.warnings
    for server, wanted in own.mcp.items():
        served = await _served(context, seat, server)
        if served is None:
            warnings.append(f"The tools of {server} were left out, since nobody logged in to it.")
        else:
            tools |= select_mcp_tools(server, served, wanted)
    return tools


def tools_by_seat(context: TableContext, key: str) -> dict[str, list[str]]:
    """The names of the tools that the seats have in this run. A replay has none, so it goes by the turn's record."""
    run = context.run
    if run.claim.is_replay and (parent := run.journal.parent):
        recorded = parent.recorded.get(key)
        return dict(recorded.data.get("seat_tools", {})) if recorded else {}
    return {seat: own.names for seat, own in context.resolved.tools.items() if own.names}


async def _served(context: TableContext, seat: str, server: str) -> dict[str, Tool] | None:
    """A server's tools, or None if the person declined to log in."""
    run = context.run
    config = context.snapshot.table.mcp[server]
    # The key names no seat, so all who need this server share one pause.
    place = f"login/{fingerprint([server, config.url])[:8]}"
    latest = None
    for attempt in count(1):
        given = {key: answer for key, answer in run.closed.inputs.items() if key.startswith(f"{place}/{attempt}/")}
        if not given:
            break
        latest = Answers({key.split("/", 3)[3]: answer for key, answer in given.items()})
    if latest and not all(answer.accepted for answer in latest.by_id.values()):
        return None
    user = login_name(run.claim.row.launch.tenant_id, run.claim.row.launch.user_id)
    try:
        return await run.services.tools.servers.tools(server, config, user=user, answers=latest)
    except InputNeededError as needed:
        asked = [questions.elicitation(f"{place}/{attempt}/{request.id}", seat, request) for request in needed.requests]
        raise PausedError(asked) from None
