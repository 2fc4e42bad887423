"""Which files a path from outside may reach."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import BinaryIO

from roundtable.domain.text import excerpt
from roundtable.tools.protocol import Invocation, ToolError
from roundtable.tools.workspace.private import Private

OWN_FOLDER = ".roundtable"


def workspace_of(call: Invocation) -> Path:
    """The call's workspace, with links resolved."""
    if call.workspace is None:
        raise ToolError("This run has no workspace.")
    if not call.workspace.is_dir():
        raise ToolError("The workspace folder does not exist.")
    return call.workspace.resolve()


def locate(root: Path, path: str, off_limits: Sequence[Path], *, writing: bool = False) -> Path:
    """Where `path` really leads, if that is inside `root` and allowed. `root` must be resolved."""
    real = Path(os.path.realpath(root / path))
    # At a loop of links `realpath` gives up and leaves the rest unresolved, which a second pass reveals.
    if not real.is_relative_to(root) or os.path.realpath(real) != str(real):
        raise ToolError(f"{quoted(path)} leads outside the workspace. Give a path inside it.")
    if _is_under(OWN_FOLDER, root, path, real):
        raise ToolError(f"{quoted(path)} is refused: {OWN_FOLDER} holds Roundtable's own records.")
    private, spelt = Private(root, off_limits), root / path
    if real in private or Path(os.path.realpath(spelt.parent), spelt.name) in private:
        raise ToolError(f"{quoted(path)} is refused: it may hold secrets or Roundtable's own records.")
    if writing and _is_under(".git", root, path, real):
        raise ToolError(f"{quoted(path)} is refused: nothing in .git may be written.")
    return real


def _is_under(name: str, root: Path, path: str, real: Path) -> bool:
    """By the path as it is spelt, by where it leads, or by where the folder leads, should it be a link."""
    parts = real.relative_to(root).parts
    if not PurePath(path).is_absolute():
        parts += PurePath(os.path.normpath(path)).parts
    # Some file systems ignore case.
    return name in map(str.casefold, parts) or real.is_relative_to(os.path.realpath(root / name))


def open_regular(file: Path) -> BinaryIO:
    """Raises OSError for anything but a regular file: to open a FIFO or a device could block for good."""
    require_regular(file.stat())
    return file.open("rb")


def require_regular(status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise OSError("It is a folder" if stat.S_ISDIR(status.st_mode) else "It is not a regular file")


@contextmanager
def explained(verb: str, path: str) -> Iterator[None]:
    """Turn the system's errors into ones for the model, without the workspace's own path."""
    try:
        yield
    except (OSError, ValueError) as error:  # A NUL in a path is a ValueError.
        reason = getattr(error, "strerror", None) or error
        raise ToolError(f"Cannot {verb} {quoted(path)}: {reason}.") from None


def quoted(path: str) -> str:
    return repr(excerpt(path, 200))
