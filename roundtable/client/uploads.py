"""Sending this machine's files, to be the sources or the attachments of runs on the server."""

import asyncio
import stat
from os import PathLike, fspath

from roundtable.client.api import Api
from roundtable.client.problems import not_remote, parsed
from roundtable.domain import inputs
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.limits import SOURCE_BYTES
from roundtable.domain.offers import Upload
from roundtable.domain.source_files import Entry, cannot_be_shown, cause_of, is_url, list_attachments, list_entries


async def upload(api: Api, sources: object) -> list[str]:
    """Upload the files, and return their ids. The same files give the same ids, so a launch can be repeated."""
    paths = inputs.one_or_many("sources", sources)
    if not all(isinstance(path, str | PathLike) and fspath(path) for path in paths):
        raise InvalidInputError("Each source must be a path.")
    if any(is_url(fspath(path)) for path in paths):
        raise not_remote("A URL as a source", "Download it, and give the file.")
    ids = []
    for entry in await asyncio.to_thread(list_entries, paths):
        content, problem = await asyncio.to_thread(_read, entry)
        form = {"problem": problem} if problem else {}
        response = await api.send("POST", "sources", files={"file": (entry.name, content)}, data=form)
        ids.append(parsed(Upload, response.content).id)
    return ids


async def upload_attachments(api: Api, attachments: object) -> list[str]:
    return [await upload_attachment(api, entry) for entry in await asyncio.to_thread(list_attachments, attachments)]


async def upload_attachment(api: Api, entry: Entry) -> str:
    if is_url(entry.name) and not entry.path:
        raise not_remote("A URL as an attachment", "Download it, and give the file.")
    content, problem = await asyncio.to_thread(_read, entry)
    if problem:
        raise cannot_be_shown(entry.name, problem)
    response = await api.send("POST", "attachments", files={"file": (entry.name, content)})
    return parsed(Upload, response.content).id


def _read(entry: Entry) -> tuple[bytes, str | None]:
    """A file's content, or else what the run should warn of."""
    if entry.problem or not entry.path:
        return entry.content or b"", entry.problem
    try:
        if not stat.S_ISREG((status := entry.path.stat()).st_mode):
            return b"", "it is not a regular file"
        if status.st_size > SOURCE_BYTES:
            return b"", f"it is larger than {SOURCE_BYTES // 1_000_000} MB"
        return entry.path.read_bytes(), None if status.st_size else "it is empty"
    except OSError as error:
        return b"", cause_of(error)
