"""What the tests give to --app."""

import asyncio
import json
import os
from pathlib import Path

from roundtable import Roundtable, ToolContext, tool
from roundtable.testing import ToolCall
from tests.support.panel import Panel, using

SHARED = f"{__name__}:shared"
FROM_FILE = f"{__name__}:from_file"

panel = None


@tool(risk="read")
def whoami(ctx: ToolContext) -> str:
    return ctx.context["name"]


@tool(risk="write")
def die_once() -> str:
    """The first call ends the process, as a crash would."""
    if not Path("died").exists():
        Path("died").touch()
        os._exit(9)
    return "Survived."


def shared(db):
    return Roundtable(db, models={"main": panel}, tools=[whoami, die_once])


def from_file(db):
    """A panel that plays script.json.

    A reply that starts with "..." streams the rest, and never ends. {"calls": [[tool, arguments]]} makes those.
    """
    scripts = json.loads(Path("script.json").read_text())
    playing = Panel(**{agent: _playing(reply) for agent, reply in scripts.items()})
    return Roundtable(db, models={"main": playing}, tools=[die_once])


def _playing(reply):
    async def endless(request):
        if request.on_text:
            request.on_text(reply.removeprefix("..."))
        await asyncio.Event().wait()

    if isinstance(reply, dict) and "calls" in reply:
        return using([ToolCall(*call) for call in reply["calls"]])
    return endless if isinstance(reply, str) and reply.startswith("...") else reply
