"""A bounded look through the workspace, to list it and to see what a command changed."""

import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

from roundtable.domain.text import clean_text
from roundtable.tools.workspace.paths import OWN_FOLDER, PrivateFiles

MAX_ENTRIES = 20_000
_NOT_ENTERED = frozenset(
    {".git", ".hg", ".svn"}
    | {".cache", ".gradle", ".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache", "__pycache__"}
    | {".nox", ".tox", ".venv", "node_modules", "site-packages", "venv"}
)


def walk(root: Path, start: Path, off_limits: Sequence[Path]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """What is below `start`, shallowest first, with POSIX paths from `root`. Links are not followed."""
    folders = deque([start])
    private = PrivateFiles(root, off_limits)
    while folders:
        folder = folders.popleft()
        prefix = "".join(f"{part}/" for part in folder.relative_to(root).parts)
        for entry in _entries(folder):
            if folder / entry.name in private:
                continue
            yield prefix + entry.name, entry
            if entry.is_dir(follow_symlinks=False) and entry.name not in _NOT_ENTERED:
                folders.append(folder / entry.name)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            shown = (entry for entry in entries if entry.name.casefold() != OWN_FOLDER)
            return sorted(islice(shown, MAX_ENTRIES), key=lambda entry: entry.name)
    except OSError:
        return []


class _Stamp(NamedTuple):
    inode: int
    size: int
    changed_ns: int


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The regular files of a workspace at one moment."""

    files: dict[str, _Stamp]
    taken_ns: int
    complete: bool

    @classmethod
    def of(cls, root: Path, off_limits: Sequence[Path]) -> Self:
        entries = list(islice(walk(root, root, off_limits), MAX_ENTRIES))
        files = {}
        for path, entry in entries:
            with suppress(OSError):  # It has gone since.
                if entry.is_file(follow_symlinks=False) and clean_text(path) == path:
                    status = entry.stat(follow_symlinks=False)
                    files[path] = _Stamp(status.st_ino, status.st_size, status.st_ctime_ns)
        return cls(files, time.time_ns(), complete=len(entries) < MAX_ENTRIES)

    def changed_since(self, earlier: Self) -> set[str]:
        return {path for path, stamp in self.files.items() if earlier._differs(path, stamp)}

    def _differs(self, path: str, stamp: _Stamp) -> bool:
        if path in self.files:
            return self.files[path] != stamp
        # A scan that was cut short may have missed a file that was there all along.
        return self.complete or stamp.changed_ns >= self.taken_ns
