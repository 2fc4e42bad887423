"""The tools that seats work on files with."""

import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Annotated, Any

from pydantic import Field

from roundtable.domain.text import clean_text
from roundtable.tools.function import tool
from roundtable.tools.line_numbers import fitting_chars, is_code, numbered
from roundtable.tools.protocol import Invocation, Tool, ToolError
from roundtable.tools.threads import in_thread
from roundtable.tools.workspace import writing
from roundtable.tools.workspace.capture import Capture
from roundtable.tools.workspace.paths import explained, locate, open_regular, quoted, workspace_of
from roundtable.tools.workspace.running import clean_environment, ending, run_in_workspace
from roundtable.tools.workspace.scan import walk

# What a result keeps free for the line that a tool adds to it.
_NOTE_CHARS = 100
_SNIFFED_BYTES = 8192
_COUNTED_BYTES = 2**20


@tool(risk="read")
def list_files(path: str = ".", *, call: Invocation) -> str:
    """List the files in a folder of the workspace and in the folders below it, with their sizes.

    Folders such as .git and node_modules are opened only if `path` names them.
    """
    root = workspace_of(call)
    lines: list[str] = []
    room = _room(call)
    with explained("list", path):
        folder = locate(root, path, call.off_limits)
        os.scandir(folder).close()  # The walk passes over what it cannot open.
        for name, entry in walk(root, folder, call.off_limits):
            line = _listed(clean_text(name), entry)
            if (room := room - len(line) - 1) < 0:
                return "\n".join([*sorted(lines), "[There is more. List a folder below this one to see it.]"])
            lines.append(line)
    return "\n".join(sorted(lines)) or "The folder is empty."


def _listed(name: str, entry: os.DirEntry[str]) -> str:
    if entry.is_symlink():
        return f"{name} (link)"
    if entry.is_dir():
        return f"{name}/"
    try:
        return f"{name} ({entry.stat().st_size} bytes)"
    except OSError:
        return name


@tool(risk="read")
def read_file(path: str, offset: Annotated[int, Field(ge=0)] = 0, *, call: Invocation) -> str:
    """Read a text file in the workspace. A long file comes in parts, each ending with the next `offset`."""
    root = workspace_of(call)
    with explained("read", path), open_regular(locate(root, path, call.off_limits)) as stream:
        size = os.fstat(stream.fileno()).st_size
        if offset and offset >= size:
            raise ToolError(f"The offset is past the end of {quoted(path)}, which has {size} bytes.")
        start = stream.read(_SNIFFED_BYTES)
        first_line = _line_at(stream, offset) if call.numbers_lines and is_code(path) else None
        stream.seek(offset)
        data = stream.read(4 * _room(call))  # A character takes up to four bytes.
    if b"\0" in start or b"\0" in data:
        raise ToolError(f"{quoted(path)} is a binary file of {size} bytes. Only text can be read.")
    text = data.decode(errors="surrogateescape")
    chars = fitting_chars(text, _room(call)) if first_line else _room(call)
    page = text[:chars].encode(errors="surrogateescape")
    note = ""
    if offset + len(page) < size:
        page = page[: page.rfind(b"\n") + 1] or page
        note = f"\n[The file has {size} bytes. For more, read with offset={offset + len(page)}.]"
    text = page.decode(errors="replace")
    return (numbered(text, first_line) if first_line else text) + note or "[The file is empty.]"


def _line_at(stream: IO[bytes], offset: int) -> int:
    stream.seek(0)
    blocks = (stream.read(min(_COUNTED_BYTES, offset - at)) for at in range(0, offset, _COUNTED_BYTES))
    return 1 + sum(block.count(b"\n") for block in blocks)


@tool(risk="write")
def write_file(path: str, content: str, call: Invocation) -> str:
    """Write a text file in the workspace. `content` is the whole file, and replaces what was there.

    Missing folders are made.
    """
    with explained("write", path):
        file, name = _destination(path, call)
        writing.replace(file, data := content.encode())
    call.changed_files.add(name)
    return f"Wrote {len(data)} bytes to {name}."


async def _preview_write(arguments: Mapping[str, Any], call: Invocation) -> str | None:
    with explained("write", path := arguments["path"]):
        return await in_thread(lambda: writing.diff(*_destination(path, call), arguments["content"])) or None


def _destination(path: str, call: Invocation) -> tuple[Path, str]:
    # A line break or an escape in a name could forge lines of the diff that a person approves.
    if path.endswith("/") or any(character < " " for character in path):
        raise ToolError(f"{path[:200]!r} is not a file name.")
    root = workspace_of(call)
    file = locate(root, path, call.off_limits, writing=True)
    return file, file.relative_to(root).as_posix()


@tool(risk="high")
async def run_command(command: Annotated[str, Field(min_length=1)], call: Invocation) -> str:
    """Run a command with /bin/sh in the workspace, and get its exit status and output.

    It gets no input, and each command starts afresh. What it leaves running in the background is killed.
    """
    output = Capture(_room(call))
    # The real home folder is where programs look for saved logins.
    with TemporaryDirectory(prefix="roundtable-home-", ignore_cleanup_errors=True) as home:
        status = await run_in_workspace(["/bin/sh", "-c", command], call, env=clean_environment(home), stdout=output)
    text = output.text() or "[No output.]"
    if status is None:
        raise ToolError(f"The command timed out: it may take {call.seconds:g} s. Its output so far:\n{text}")
    return f"Ended with {ending(status)}.\n{text}"


async def _preview_command(_arguments: Mapping[str, Any], call: Invocation) -> None:
    workspace_of(call)


def _room(call: Invocation) -> int:
    return max(call.max_chars - _NOTE_CHARS, 1)


write_file.preview = _preview_write
run_command.preview = _preview_command

WORKSPACE_TOOLS: tuple[Tool, ...] = (list_files, read_file, write_file, run_command)
