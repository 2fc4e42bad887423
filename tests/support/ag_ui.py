"""The official JavaScript client of AG-UI, in a node process. It checks the order of all that it is sent."""

import asyncio
import json
import shutil
import subprocess
import threading
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from uuid import uuid4

import pytest

FOLDER = Path(__file__).parents[1] / "js"


@contextmanager
def node_process():
    if not shutil.which("node") or not (FOLDER / "node_modules/@ag-ui/client").exists():
        pytest.skip("This needs Node.js and npm. Install them, and run scripts/test again.")
    with subprocess.Popen(["node", FOLDER / "ag_ui_client.js"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as node:
        node.listeners = {}
        threading.Thread(target=_pass_on_lines, args=[node], daemon=True).start()
        try:
            yield node
        finally:
            node.stdin.close()  # First, since its output cannot be closed while the thread waits for a line.


def _pass_on_lines(node):
    """Each to its own agent, so that a test that fails halfway does not disturb the next."""
    with suppress(ValueError):  # The pipe has been closed.
        for line in map(json.loads, node.stdout):
            with suppress(RuntimeError):  # That test's loop has been closed.
                node.listeners[line["name"]](line)


class Agent:
    """One `HttpAgent`. After a run it has that run's `events`, and the client's own `messages` and `interrupts`."""

    def __init__(self, node, url, key, thread):
        self._node, self._name = node, str(uuid4())
        self._lines = asyncio.Queue()
        node.listeners[self._name] = partial(asyncio.get_running_loop().call_soon_threadsafe, self._lines.put_nowait)
        self._config = {"url": url, "threadId": thread, "headers": {"Authorization": f"Bearer {key}"}}

    def start(self, text=None, **parameters):
        self.events = []
        message = text and {"id": str(uuid4()), "role": "user", "content": text}
        self._send(name=self._name, config=self._config, message=message, parameters=parameters)

    async def until_started(self):
        assert (await self._line())["event"]["type"] == "RUN_STARTED"

    async def until_text(self, text):
        while text not in "".join(event.get("delta", "") for event in self.events):
            line = await self._line()
            assert "event" in line, line

    async def finish(self):
        while "event" in (line := await self._line()):
            pass
        assert line["warnings"] == []
        self.messages, self.interrupts, self.result = line["messages"], line["interrupts"], line.get("result")
        return line.get("error")

    async def run(self, text=None, **parameters):
        """Gives the last event."""
        self.start(text, **parameters)
        assert await self.finish() is None
        return self.events[-1]

    async def refusal(self, text=None, **parameters):
        self.start(text, **parameters)
        problem = json.loads((await self.finish()).partition(": ")[2])
        return problem["status"], problem["code"]

    async def abort(self):
        self._send(abort=self._name)
        await self.finish()

    @property
    def said(self):
        """The name and the text of each of the assistant's messages."""
        return [(m.get("name"), m["content"]) for m in self.messages if m["role"] == "assistant" and "content" in m]

    @property
    def run_id(self):
        return self.events[0]["metadata"]["roundtable"]["run_id"]

    def _send(self, **command):
        self._node.stdin.write(json.dumps(command).encode() + b"\n")
        self._node.stdin.flush()

    async def _line(self):
        line = await self._lines.get()
        if "event" in line:
            self.events.append(line["event"])
        return line


def resolved(interrupt, payload):
    return {"interruptId": interrupt["id"], "status": "resolved", "payload": payload}


def cancelled(interrupt):
    return {"interruptId": interrupt["id"], "status": "cancelled"}
