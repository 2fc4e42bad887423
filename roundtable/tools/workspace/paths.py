"""Which files a path from outside may reach."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path, PurePath

from roundtable.domain.text import excerpt
from roundtable.tools.mcp.environment import logins_folder
from roundtable.tools.protocol import Invocation, ToolError

# The last part of a name such as .env.example, which shows the variables without their values.
_TEMPLATES = frozenset({"example", "examples", "sample", "template", "tmpl", "tpl", "dist"})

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
    private = PrivateFiles(root, off_limits)
    spelt = root / path
    if real in private or Path(os.path.realpath(spelt.parent), spelt.name) in private:
        raise ToolError(f"{quoted(path)} is refused: it may hold secrets or Roundtable's own records.")
    if writing and _is_under(".git", root, path, real):
        raise ToolError(f"{quoted(path)} is refused: nothing in .git may be written.")
    return real


def _is_under(name: str, root: Path, path: str, real: Path) -> bool:
    """Whether the path is in the folder `name`: as it is spelt, where it leads, or where that folder leads."""
    parts = real.relative_to(root).parts
    if not PurePath(path).is_absolute():
        parts += PurePath(os.path.normpath(path)).parts
    # Some file systems ignore case.
    return name in map(str.casefold, parts) or real.is_relative_to(os.path.realpath(root / name))


def open_regular(file: Path) -> BufferedReader:
    """Open a regular file, and raise OSError for anything else. A FIFO or a device could block for good."""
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


def is_env_file(name: str) -> bool:
    name = name.casefold()
    return name == ".env" or (name.startswith(".env.") and name.rpartition(".")[2] not in _TEMPLATES)


class PrivateFiles:
    """The files that no seat may see or change: what is `off_limits`, the MCP logins and `.env` files."""

    def __init__(self, root: Path, off_limits: Sequence[Path]) -> None:
        paths = list(off_limits)
        with suppress(ImportError, RuntimeError):  # Without the extra or a home, there are no logins.
            paths.append(logins_folder())
        # The workspace's own .env may be a link to a file of any name.
        paths += [file for file in root.glob(".env*") if self._holds_variables(file)]
        self._prefixes = tuple(_prefix(os.path.realpath(path)) for path in paths)
        self._inodes = set(map(_inode, paths)) - {None}

    def __contains__(self, path: Path) -> bool:
        """Whether `path`, whose folders must be resolved, is private. Inodes give away hard links."""
        return (
            _prefix(str(path)).startswith(self._prefixes)
            or self._holds_variables(path)
            or (bool(self._inodes) and _inode(path) in self._inodes)
        )

    @staticmethod
    def _holds_variables(path: Path) -> bool:
        # A folder of that name is a virtual environment.
        return is_env_file(path.name) and not os.path.isdir(path)  # noqa: PTH112 (pathlib may raise)


def _prefix(path: str) -> str:
    # Some file systems ignore case.
    return path.casefold().rstrip(os.sep) + os.sep


def _inode(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
