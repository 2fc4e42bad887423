"""What the tests give to --app."""

import asyncio
import json
from pathlib import Path

from roundtable import Roundtable
from tests.support.panel import Panel

SHARED = f"{__name__}:shared"
FROM_FILE = f"{__name__}:from_file"

panel = None


def shared(db):
    return Roundtable(db, models={"main": panel})


def from_file(db):
    """A panel that plays script.json. A reply that starts with "..." streams the rest, and never ends."""
    scripts = json.loads(Path("script.json").read_text())
    return Roundtable(
        db, models={"main": Panel(**{agent: _playing(reply) for agent, reply in scripts.items()})}
    )


def _playing(reply):
    async def endless(request):
        if request.on_text:
            request.on_text(reply.removeprefix("..."))
        await asyncio.Event().wait()

    return endless if isinstance(reply, str) and reply.startswith("...") else reply
