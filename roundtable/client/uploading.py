"""Sending this machine's files, to be the sources of runs on the server."""

import asyncio
import stat
from itertools import islice
from os import PathLike, fspath
from typing import Any

from roundtable.client.link import Link
from roundtable.client.problems import not_remote, parsed
from roundtable.domain.errors import InvalidInputError, TooLargeError
from roundtable.domain.limits import SOURCE_BYTES, SOURCE_FILES
from roundtable.domain.offers import Upload
from roundtable.domain.source_files import Entry, at_path, cause_of


def one_or_many(field: str, value: Any) -> list[Any]:
    try:
        return [value] if isinstance(value, str | PathLike | dict) else list(value)
    except TypeError:
        raise InvalidInputError(f"{field} must be a list.") from None


async def upload(link: Link, sources: object) -> list[str]:
    """Their ids. The same files give the same ids, so a launch can be repeated."""
    paths = one_or_many("sources", sources)
    if not all(isinstance(path, str | PathLike) and fspath(path) for path in paths):
        raise InvalidInputError("Each source must be a path.")
    if any(fspath(path).lower().startswith(("http://", "https://")) for path in paths):
        raise not_remote("A URL as a source", "Download it, and give the file.")
    ids = []
    for entry in await asyncio.to_thread(_entries, paths):
        content, problem = await asyncio.to_thread(_read, entry)
        form = {"problem": problem} if problem else {}
        response = await link.send("POST", "sources", files={"file": (entry.name, content)}, data=form)
        ids.append(parsed(Upload, response.content).id)
    return ids


def _entries(paths: list[Any]) -> list[Entry]:
    found = list(islice((entry for path in paths for entry in at_path(fspath(path))), SOURCE_FILES + 1))
    if len(found) > SOURCE_FILES:
        raise TooLargeError(f"The sources hold more than {SOURCE_FILES:,} files. Name a smaller folder.")
    return list(dict.fromkeys(found))


def _read(entry: Entry) -> tuple[bytes, str | None]:
    """Its content, or else what the run should warn of."""
    if entry.problem or not entry.path:
        return b"", entry.problem
    try:
        if not stat.S_ISREG((status := entry.path.stat()).st_mode):
            return b"", "it is not a regular file"
        if status.st_size > SOURCE_BYTES:
            return b"", f"it is larger than {SOURCE_BYTES // 1_000_000} MB"
        return entry.path.read_bytes(), None if status.st_size else "it is empty"
    except OSError as error:
        return b"", cause_of(error)
