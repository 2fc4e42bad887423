"""What the tests give to --app."""

import asyncio
import json
import os
import re
from pathlib import Path

from roundtable import Roundtable, ToolContext, tool
from roundtable.testing import FunctionModel, Reply, ToolCall
from tests.support.panel import ASK, DISPATCH, Panel, prompt, says, using

SHARED = f"{__name__}:shared"
FROM_FILE = f"{__name__}:from_file"
CLERK = f"{__name__}:clerk"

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


def clerk(db):
    """Does as each task says, and logs the calls that it finishes in calls.log."""

    async def reply(request):
        task = re.search(r"<task>\n(.*?)\n</task>", prompt(request), re.DOTALL)[1]
        if request.agent_id == "manager":
            asks = "vague" in task and "<clarification>" not in prompt(request)
            text = json.dumps(ASK if asks else DISPATCH)
        else:
            text = await _clerks_answer(task, prompt(request))
        _log(f"{request.agent_id} {task}")
        return Reply(text, output_tokens=10)

    return Roundtable(db, models={"main": FunctionModel(reply)})


async def _clerks_answer(task, briefing):
    if not _is_mended() and "poison" in task:
        raise RuntimeError("Cannot read it")
    if not _is_mended() and "stuck" in task:
        _log("stuck")
        while not _is_mended():  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return says(1999 if "In 1999" in briefing else len(task))


def _is_mended():
    return Path("mended").exists()


def _log(line):
    with Path("calls.log").open("a") as log:
        log.write(f"{line}\n")


def _playing(reply):
    async def endless(request):
        if request.on_text:
            request.on_text(reply.removeprefix("..."))
        await asyncio.Event().wait()

    if isinstance(reply, dict) and "calls" in reply:
        return using([ToolCall(*call) for call in reply["calls"]])
    return endless if isinstance(reply, str) and reply.startswith("...") else reply
