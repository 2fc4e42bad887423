"""A seat's tools for one turn, with those of its MCP servers, which may first need a login."""

from itertools import count

from roundtable.domain.text import fingerprint
from roundtable.runtime import questions
from roundtable.runtime.turns.sitting import Sitting
from roundtable.tools.protocol import Answers, InputNeededError, Tool
from roundtable.tools.toolbox import pick
from roundtable.workflow.turns import PausedError, Turn


async def equip(sitting: Sitting, turn: Turn, notes: list[str]) -> dict[str, Tool]:
    """By the names that the model uses. Raises `ToolError` if a server cannot serve."""
    kit = sitting.cast.kits[turn.agent_id]
    tools = dict(kit.tools)
    notes += kit.notes
    for server, wanted in kit.mcp.items():
        served = await _served(sitting, turn, server)
        if served is None:
            notes.append(f"The tools of {server} were left out, since nobody logged in to it.")
            continue
        tools |= pick(server, served, wanted)
    return tools


async def _served(sitting: Sitting, turn: Turn, server: str) -> dict[str, Tool] | None:
    """None if the person declined to log in."""
    work, config = sitting.work, sitting.cast.place.table.mcp[server]
    # The key names no seat, so all who need this server share one pause.
    place, latest = f"login/{fingerprint([server, config.url])[:8]}", None
    for attempt in count(1):
        given = {
            key: answer for key, answer in work.record.closed.inputs.items() if key.startswith(f"{place}/{attempt}/")
        }
        if not given:
            break
        latest = Answers({key.split("/", 3)[3]: answer for key, answer in given.items()})
    if latest and not all(answer.accepted for answer in latest.by_id.values()):
        return None
    try:
        return await work.services.toolbox.servers.tools(server, config, user=work.login_name, answers=latest)
    except InputNeededError as needed:
        asked = [questions.elicitation(f"{place}/{attempt}/{r.id}", turn.agent_id, r) for r in needed.requests]
        raise PausedError(asked) from None
