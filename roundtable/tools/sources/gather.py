"""Putting a run's files, folders and URLs on the shelf."""

import asyncio
import re
import stat
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from os import PathLike
from pathlib import Path
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from roundtable.domain.errors import TooLargeError
from roundtable.domain.limits import SOURCE_FILES
from roundtable.domain.source_files import Entry, cause_of, citable, list_entries
from roundtable.domain.text import clean_text, excerpt
from roundtable.files.errors import UnreadableError
from roundtable.tools.protocol import ToolError
from roundtable.tools.sources import limits
from roundtable.tools.sources.documents import Shelf
from roundtable.tools.sources.extract import extract
from roundtable.tools.sources.formats import check_size, identify
from roundtable.tools.threads import in_thread

Download = Callable[[str], Awaitable[tuple[bytes, str | None]]]

_AT_ONCE = 4
_REFUSAL_SECONDS = 300
# What follows a colon and is no port is a password, even if it has a slash that should have been escaped.
_LOGIN = re.compile(r"^(https?://)(?:[^/?#:\[]*:(?!\d*[/?#]).*|[^/?#]*)@", re.IGNORECASE | re.DOTALL)

# Launches take turns at a digest, so all but the first find it on the shelf.
_turns: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], asyncio.Lock] = WeakValueDictionary()
# What was refused is not on the shelf. Without this, each run of a batch would wait for the same bad file.
_refusals: dict[str, tuple[float, str]] = {}


@dataclass(frozen=True, slots=True)
class Gathered:
    documents: dict[str, str] = field(default_factory=dict)  # Source id to digest.
    warnings: list[str] = field(default_factory=list)


async def gather(sources: Sequence[str | PathLike[str]], shelf: Shelf, download: Download) -> Gathered:
    """Raises `InvalidInputError` for a path that does not exist. Whatever cannot be read is a warning."""
    if not sources:
        return Gathered()
    entries = await in_thread(lambda: list_entries(sources))
    intake, waiting = _Intake(shelf, download), iter(entries)
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(_AT_ONCE):
                group.create_task(intake.work_through(waiting))
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    warnings = [clean_text(warning) for entry in entries for warning in intake.warnings.get(entry, ())]
    if (more := len(warnings) - limits.WARNINGS) > 1:
        warnings[limits.WARNINGS :] = [f"{more} more sources were left out or only partly read."]
    read = {entry: intake.digests[entry] for entry in entries if entry in intake.digests}
    return Gathered(_by_id(read), warnings)


class _Intake:
    def __init__(self, shelf: Shelf, download: Download) -> None:
        self.digests: dict[Entry, str] = {}
        self.warnings: dict[Entry, list[str]] = {}
        self._shelf, self._download = shelf, download
        self._bytes = 0

    async def work_through(self, entries: Iterator[Entry]) -> None:
        for entry in entries:
            name = excerpt(_LOGIN.sub(r"\1", entry.name), 300)
            try:
                self.digests[entry], faults = await self._take(entry)
                self.warnings[entry] = partly_read(name, faults)
            except (UnreadableError, ToolError) as error:
                self.warnings[entry] = [left_out(name, error)]

    async def _take(self, entry: Entry) -> tuple[str, list[str]]:
        if entry.problem:
            raise UnreadableError(entry.problem)
        if path := entry.path:
            content, media_type = await in_thread(lambda: _read_file(path)), None
        else:
            _check_url(entry.name)
            content, media_type = await self._download(entry.name)
        shelved = await shelve(self._shelf, content, entry.name, media_type)
        self._bytes += len(content)
        if self._bytes > limits.TOTAL_BYTES:
            raise TooLargeError(f"The sources hold more than {limits.TOTAL_BYTES // limits.MB} MB. Name fewer.")
        return shelved


def partly_read(name: str, faults: Sequence[str]) -> list[str]:
    return [f"In the source '{name}', {fault}." for fault in faults]


def left_out(name: str, error: Exception) -> str:
    return f"The source '{name}' was left out: {excerpt(str(error), 300).rstrip('.')}."


def _check_url(url: str) -> None:
    if _LOGIN.match(url):
        raise UnreadableError("a URL with a login in it cannot be fetched")
    try:
        urlsplit(url)
    except ValueError:
        raise UnreadableError("it is not a valid URL") from None


async def shelve(shelf: Shelf, content: bytes, name: str, media_type: str | None) -> tuple[str, list[str]]:
    """The content's digest, and the warnings about it."""
    form, digest = await in_thread(lambda: (found := identify(content, name, media_type), found.digest(content)))
    async with _turns.setdefault((asyncio.get_running_loop(), digest), asyncio.Lock()):
        if await shelf.has([digest]):
            # Only a PDF can be partly read, so the others need not be loaded.
            return digest, (await shelf.get(digest)).warnings if form.kind == "pdf" else []
        until, reason = _refusals.get(digest, (0, ""))
        if reason and time.monotonic() < until:
            raise UnreadableError(reason)
        try:
            document = await extract(content, name, media_type)
        except UnreadableError as error:
            if len(_refusals) >= SOURCE_FILES:
                _refusals.clear()
            _refusals[digest] = time.monotonic() + _REFUSAL_SECONDS, str(error)
            raise
        await shelf.put(document)
        return digest, document.warnings


def _by_id(digests: dict[Entry, str]) -> dict[str, str]:
    names = {entry.name for entry in digests}
    documents, seen = dict[str, str](), set[tuple[str, str]]()
    for entry, digest in digests.items():
        if (entry.name, digest) in seen:
            continue
        seen.add((entry.name, digest))
        source_id = entry.name
        if source_id in documents:
            source_id = next(name for name in _other_names(entry) if name not in names and name not in documents)
        documents[source_id] = digest
    return documents


def _other_names(entry: Entry) -> Iterator[str]:
    """With the folder above it, and failing that with a number."""
    if entry.path:
        yield citable("/".join(entry.path.parts[1:][-entry.name.count("/") - 2 :]))
    yield from (f"{entry.name} ({number})" for number in count(2))


def _read_file(path: Path) -> bytes:
    try:
        # Before it is opened: that alone would wait for ever on a pipe, and may set a device going.
        if not stat.S_ISREG((status := path.stat()).st_mode):
            raise UnreadableError("it is not a regular file")
        check_size(status.st_size)
        with path.open("rb") as file:
            return file.read(status.st_size)
    except OSError as error:
        raise UnreadableError(cause_of(error)) from None
