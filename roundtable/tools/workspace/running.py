"""Running one process in the workspace, for no longer than the call may take."""

import os
from collections.abc import Mapping
from contextlib import suppress
from subprocess import DEVNULL, PIPE, STDOUT

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream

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
    """Run a program, and add what it changed to `call.changed_files`.

    Returns the exit status, or None if time ran out. Without `stderr`, both streams go to `stdout`.
    """
    root = workspace_of(call)
    began = anyio.current_time()
    before = await in_thread(lambda: Snapshot.of(root, call.off_limits))
    second_scan = anyio.current_time() - began
    deadline = began + call.seconds - min(_MARGIN_SECONDS, call.seconds / 4) - second_scan
    try:
        process = await anyio.open_process(
            tied_to_us(argv),
            cwd=root,
            env=env,
            stdin=DEVNULL if stdin is None else PIPE,
            stderr=STDOUT if stderr is None else PIPE,
            start_new_session=True,  # With no terminal, nothing can prompt the user for a password.
        )
    except (OSError, ValueError) as error:
        raise ToolError(f"Cannot start the command: {getattr(error, 'strerror', error)}.") from None
    try:
        async with process, anyio.create_task_group() as pipes:
            if process.stdin and stdin is not None:
                pipes.start_soon(_send, stdin, process.stdin)
            for stream, capture in ((process.stdout, stdout), (process.stderr, stderr)):
                if stream and capture:
                    pipes.start_soon(_receive, stream, capture)
            try:
                with anyio.CancelScope(deadline=deadline):
                    await process.wait()
            finally:
                if (status := process.returncode) is None:
                    process.kill()
                pipes.cancel_scope.deadline = anyio.current_time() + _DRAIN_SECONDS
    finally:
        with anyio.CancelScope(shield=True):
            after = await in_thread(lambda: Snapshot.of(root, call.off_limits))
        call.changed_files |= after.changed_since(before)
    return status


async def _send(data: bytes, stream: ByteSendStream) -> None:
    with suppress(anyio.BrokenResourceError):  # A program need not read its input.
        await stream.send(data)
        await stream.aclose()


async def _receive(stream: ByteReceiveStream, capture: Capture) -> None:
    try:
        async for data in stream:
            capture.feed(data)
    finally:
        capture.feed(b"", final=True)
