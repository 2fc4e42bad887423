"""The files that a cell names: where they are, and for attachments, what is stored of them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from roundtable.domain.errors import InvalidInputError
from roundtable.domain.named_files import caseless, files_named, located, without_wrapping
from roundtable.domain.source_files import citable, list_attachments
from roundtable.domain.text import excerpt
from roundtable.domain.tooling import WebConfig
from roundtable.runtime.attachments import AttachedFile, StoredAttachments
from roundtable.tools.threads import in_thread


def names_in(cell: str, folder: Path) -> list[str]:
    """One on each line, or with ";" between them, unless that is part of the name of a file in the folder."""
    lines = [line.strip() for line in cell.split("\n")]
    return [name.strip() for line in lines for name in _names_on(line, folder) if name.strip()]


def _names_on(line: str, folder: Path) -> list[str]:
    names = re.split(r"\s*[;|]\s+|[;|](?!\S*=)", line)
    return [line] if len(names) > 1 and files_named(line, folder) else names


class AttachmentsOnDisk:
    """Finds what a row names beside the sheet, or else from the current folder. Each name is read once."""

    def __init__(self, stored: StoredAttachments, folder: Path, web: WebConfig) -> None:
        self._stored = stored
        self._folder = folder
        self._web = web
        self._found: dict[str, list[AttachedFile]] = {}

    async def find(self, name: str) -> list[AttachedFile]:
        if name not in self._found:
            entries = await in_thread(lambda: list_attachments(located(name, self._folder)))
            self._found[name] = await self._stored.read(entries, self._web)
        return self._found[name]


class SentAttachments:
    """Finds what a row names among the files that came with its sheet. A server never takes a cell for a path."""

    def __init__(self, files: Sequence[AttachedFile]) -> None:
        self._by_name = defaultdict[str, set[str]](set)
        self._in_any_case = defaultdict[str, set[str]](set)
        for file in files:
            self._by_name[file.name].add(file.digest)
            self._in_any_case[caseless(file.name)].add(file.digest)

    async def find(self, name: str) -> list[AttachedFile]:
        # A browser sends a file's name without its folder.
        short = citable(PureWindowsPath(without_wrapping(name)).name)
        digests = self._by_name.get(citable(name)) or self._by_name.get(short) or self._in_any_case[caseless(short)]
        if len(digests) != 1:
            problem = "was sent more than once, with different content" if digests else "was not sent with the sheet"
            raise InvalidInputError(f"The attachment '{excerpt(name, 300)}' {problem}.")
        return [AttachedFile(short, *digests)]
