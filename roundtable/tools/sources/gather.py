"""Reading and storing a run's files, folders and URLs."""

import asyncio
import re
import stat
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from os import PathLike
from pathlib import Path
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

import anyio
from cachetools import TTLCache

from roundtable.domain.errors import TooLargeError
from roundtable.domain.limits import SOURCE_FILES
from roundtable.domain.source_files import Entry, cause_of, citable, list_entries
from roundtable.domain.text import clean_text, excerpt
from roundtable.files.errors import UnreadableError
from roundtable.tools.protocol import ToolError
from roundtable.tools.sources import limits, ocr
from roundtable.tools.sources.digests import readings
from roundtable.tools.sources.documents import Document, SourceStore
from roundtable.tools.sources.extract import check_has_text, check_size, identify, read_document
from roundtable.tools.threads import in_thread

Download = Callable[[str], Awaitable[tuple[bytes, str | None]]]

_AT_ONCE = 4
_REFUSAL_SECONDS = 300
# What follows a colon and is no port is a password, even if it has a slash that should have been escaped.
_LOGIN = re.compile(r"^(https?://)(?:[^/?#:\[]*:(?!\d*[/?#]).*|[^/?#]*)@", re.IGNORECASE | re.DOTALL)

# Launches take turns at a digest, so all but the first find it stored.
_locks: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], asyncio.Lock] = WeakValueDictionary()
# Why content was refused, by digest. Without this, each run of a batch would wait for the same bad file.
_refusals: TTLCache[str, str] = TTLCache(SOURCE_FILES, _REFUSAL_SECONDS)
_refusals_lock = threading.Lock()  # Event loops in several threads share it.


@dataclass(frozen=True, slots=True)
class Gathered:
    documents: dict[str, str] = field(default_factory=dict)  # Source id to digest.
    warnings: list[str] = field(default_factory=list)


async def gather(sources: Sequence[str | PathLike[str]], store: SourceStore, download: Download) -> Gathered:
    """Read and store the sources. One that cannot be read is a warning; a path that does not exist is an error."""
    if not sources:
        return Gathered()
    entries = await in_thread(lambda: list_entries(sources))
    waiting = iter(entries)
    digests: dict[Entry, str] = {}
    warned: dict[Entry, list[str]] = {}
    total_bytes = 0

    async def work() -> None:
        nonlocal total_bytes
        for entry in waiting:
            name = excerpt(_LOGIN.sub(r"\1", entry.name), 300)
            try:
                content, media_type = await fetch(entry, download)
                digests[entry], faults = await store_source(store, content, entry.name, media_type)
            except (UnreadableError, ToolError) as error:
                warned[entry] = [left_out(name, error)]
                continue
            warned[entry] = partly_read(name, faults)
            total_bytes += len(content)
            if total_bytes > limits.TOTAL_BYTES:
                raise TooLargeError(f"The sources hold more than {limits.TOTAL_BYTES // limits.MB} MB. Name fewer.")

    try:
        async with anyio.create_task_group() as group:
            for _ in range(_AT_ONCE):
                group.start_soon(work)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    warnings = [clean_text(warning) for entry in entries for warning in warned[entry]]
    if (more := len(warnings) - limits.WARNINGS) > 1:
        warnings[limits.WARNINGS :] = [f"{more} more sources were left out or only partly read."]
    return Gathered(_by_id({entry: digests[entry] for entry in entries if entry in digests}), warnings)


def partly_read(name: str, faults: Sequence[str]) -> list[str]:
    return [f"In the source '{name}', {fault}." for fault in faults]


def left_out(name: str, error: Exception) -> str:
    return f"The source '{name}' was left out: {excerpt(str(error), 300).rstrip('.')}."


async def fetch(entry: Entry, download: Download) -> tuple[bytes, str | None]:
    """The content of a file or a URL, and its media type."""
    if entry.problem:
        raise UnreadableError(entry.problem)
    if path := entry.path:
        return await in_thread(lambda: _read_file(path)), None
    if _LOGIN.match(entry.name):
        raise UnreadableError("a URL with a login in it cannot be fetched")
    try:
        urlsplit(entry.name)
    except ValueError:
        raise UnreadableError("it is not a valid URL") from None
    return await download(entry.name)


async def store_source(store: SourceStore, content: bytes, name: str, media_type: str | None) -> tuple[str, list[str]]:
    """Store the content's text unless it is stored already. Returns its digest, and the warnings about it."""
    form, digest = await in_thread(lambda: (found := identify(content, name, media_type), found.digest(content)))
    async with _locks.setdefault((asyncio.get_running_loop(), digest), asyncio.Lock()):
        # Only these can be partly read, so the others need not be loaded.
        if form.kind in ("pdf", "image", "xlsx"):
            document = await fullest_reading(store, digest)
            if document and not (document.has_unread_scans and ocr.is_installed()):
                return check_has_text(document).digest, document.warnings
        elif await store.has([digest]):
            return digest, []
        with _refusals_lock:
            if reason := _refusals.get(digest):
                raise UnreadableError(reason)
        try:
            document = await read_document(content, name, media_type)
            # That OCR found nothing is stored too, so that no picture is read twice.
            if document.digest == digest:
                check_has_text(document)
        except UnreadableError as error:
            with _refusals_lock:
                _refusals[digest] = str(error)
            raise
        await store.put(document)
        return check_has_text(document).digest, document.warnings


async def fullest_reading(store: SourceStore, digest: str) -> Document | None:
    """The best text that today's readers have stored for the file behind this digest."""
    stored = await store.has(readings(digest))
    return await store.get(min(stored, key=readings(digest).index)) if stored else None


def _by_id(digests: dict[Entry, str]) -> dict[str, str]:
    names = {entry.name for entry in digests}
    documents: dict[str, str] = {}
    seen: set[tuple[str, str]] = set()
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
    """Ids for a source whose name is taken: with the folder above it, and failing that with a number."""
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
