"""Gets a model's weights in a child process.

Unlike a thread, a process can be stopped in mid-download. It also keeps the libraries' output off the
terminal, and gives back the memory that converting takes.
"""

import asyncio
import json
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress

from roundtable.models.protocol import ModelError, Progress


async def fetch(source: str, progress: Progress) -> None:
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "roundtable.models.local.download", source),
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # What Ctrl-C means is for the parent to decide.
    )
    assert child.stdout is not None
    error = None
    try:
        async for line in child.stdout:
            message = json.loads(line)
            if "progress" in message:
                progress(*message["progress"])
            else:
                error = message["error"]
        await child.wait()
    finally:
        await _stop(child)
    if child.returncode != 0:
        error = error or {"message": f"The download and conversion died with status {child.returncode}."}
        raise ModelError(f"Cannot get the model 'local:{source}'. {error.pop('message')}", **error)


async def _stop(child: Process) -> None:
    if child.returncode is not None:
        return
    try:
        with suppress(ProcessLookupError, TimeoutError):
            child.terminate()
            await asyncio.wait_for(child.wait(), 2)
    finally:
        with suppress(ProcessLookupError):
            child.kill()
    await child.wait()
