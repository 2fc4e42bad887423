"""Files that no seat may see or change, wherever in the workspace they lie."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from roundtable.tools.mcp.environment import logins_folder

# The last part of a name such as .env.example, which shows the variables without their values.
_TEMPLATES = frozenset({"example", "examples", "sample", "template", "tmpl", "tpl", "dist"})


def is_env_file(name: str) -> bool:
    name = name.casefold()
    return name == ".env" or (name.startswith(".env.") and name.rpartition(".")[2] not in _TEMPLATES)


class Private:
    """What is `off_limits`, the MCP logins and `.env` files. What a seat reads is stored and sent on."""

    def __init__(self, root: Path, off_limits: Sequence[Path]) -> None:
        paths = list(off_limits)
        with suppress(ImportError, RuntimeError):  # Without the extra or a home, there are no logins.
            paths.append(logins_folder())
        # The workspace's own .env may be a link to a file of any name.
        paths += [file for file in root.glob(".env*") if self._holds_variables(file)]
        self._prefixes = tuple(_prefix(os.path.realpath(path)) for path in paths)
        self._inodes = set(map(_inode, paths)) - {None}

    def __contains__(self, path: Path) -> bool:
        """The folders in `path` must be resolved. Inodes give away hard links."""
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
