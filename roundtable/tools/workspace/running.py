"""Running one process in the workspace, for no longer than the call may take."""

import asyncio
import os
from collections.abc import Mapping
from subprocess import DEVNULL, PIPE, STDOUT
from typing import cast

from roundtable.tools.processes import tied_to_us
from roundtable.tools.protocol import Invocation, ToolError
from roundtable.tools.threads import in_thread
from roundtable.tools.workspace.capture import Capture
from roundtable.tools.workspace.paths import workspace_of
from roundtable.tools.workspace.scan import Snapshot

_INHERITED = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TMPDIR", "TZ")
# A process is stopped this long before the caller would cancel the call, so that its output can be returned.
_MARGIN_SECONDS = 3
# A process that left the group can hold the pipes open for good.
_DRAIN_SECONDS = 0.5


def clean_environment(home: str) -> dict[str, str]:
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return {"PATH": os.defpath, **inherited, "HOME": home, "TERM": "dumb", "NO_COLOR": "1"}


def ending(status: int) -> str:
    return f"exit status {status}" if status >= 0 else f"signal {-status}"


async def run_in_workspace(
    argv: list[str],
    call: Invocation,
    *,
    env: Mapping[str, str],
    stdout: Capture,
    stderr: Capture | None = None,
    stdin: bytes | None = None,
) -> int | None:
    """Returns the exit status, or None if time ran out, and fills in `call.changed_files`.

    Without `stderr`, both streams go to `stdout`.
    """
    loop, root = asyncio.get_running_loop(), workspace_of(call)
    began = loop.time()
    before = await in_thread(lambda: Snapshot.of(root, call.off_limits))
    second_scan = loop.time() - began
    deadline = began + call.seconds - min(_MARGIN_SECONDS, call.seconds / 4) - second_scan
    try:
        _, process = await loop.subprocess_exec(
            lambda: _Process(stdin, stdout, stderr),
            *tied_to_us(argv),
            cwd=root,
            env=env,
            stdin=DEVNULL if stdin is None else PIPE,
            stdout=PIPE,
            stderr=STDOUT if stderr is None else PIPE,
            start_new_session=True,  # With no terminal, nothing can prompt the user for a password.
        )
    except (OSError, ValueError) as error:
        raise ToolError(f"Cannot start the command: {getattr(error, 'strerror', error)}.") from None
    try:
        return await process.status(timeout=deadline - loop.time())
    finally:
        await process.stop()
        after = await in_thread(lambda: Snapshot.of(root, call.off_limits))
        call.changed_files |= after.changed_since(before)


class _Process(asyncio.SubprocessProtocol):
    """Unlike `asyncio.subprocess.Process`, it tells a process's end from the end of its pipes."""

    def __init__(self, stdin: bytes | None, stdout: Capture, stderr: Capture | None) -> None:
        self._stdin, self._captures = stdin, {1: stdout, 2: stderr}
        self._exited = asyncio.get_running_loop().create_future()
        self._drained = asyncio.get_running_loop().create_future()

    async def status(self, timeout: float) -> int | None:
        await asyncio.wait([self._exited], timeout=timeout)
        return self._transport.get_returncode()

    async def stop(self) -> None:
        try:
            if self._transport.get_returncode() is None:
                self._transport.kill()
            await asyncio.wait([self._drained], timeout=_DRAIN_SECONDS)
        finally:
            self._transport.close()
            for capture in filter(None, self._captures.values()):
                capture.feed(b"", final=True)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        if self._stdin is not None:
            pipe = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
            pipe.write(self._stdin)
            pipe.write_eof()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if capture := self._captures[fd]:
            capture.feed(data)

    def process_exited(self) -> None:
        self._exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set_result(None)
